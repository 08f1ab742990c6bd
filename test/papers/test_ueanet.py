"""Training UEANet: it learns, resumes, and runs in several processes."""

import os
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("timm", reason="the train extra is not installed")

import torch

from rat_core import InputError, Tracker
from rat_core.cli.main import main
from rat_core.evaluation.scoring import score
from rat_core.formats.table import BoxTable
from rat_core.models.ueanet.architecture import Architecture
from rat_core.papers.ueanet import trainer
from rat_core.papers.ueanet.dataset import FrameDataset
from rat_core.papers.ueanet.identities import pseudo_identities, true_identities
from rat_core.papers.ueanet.recipe import Recipe
from rat_core.papers.ueanet.samples import draw_pair
from rat_core.papers.ueanet.scenes import rendered_scene
from rat_core.runtime.model_file import open_model
from rat_core.vision.detection.detected import Detected
from rat_core.vision.detection.ueanet import ImageMaps
from rat_core.vision.detector import open_detector

TINY = Architecture("test_resnet", size=(64, 32), strides=(8, 8), channels=16, embedding_size=8)
QUICK = Recipe(TINY, epochs=3, batch_size=8, pretrained=False)
OPTIONS = "--backbone test_resnet --no-pretrained --size 64 32 --strides 8 8 --channels 16"


@pytest.fixture
def dataset(tmp_path):
    with open(tmp_path / "scratch", "w+b") as scratch:
        yield FrameDataset([rendered_scene(0), rendered_scene(1)], (160, 96), (), scratch)


@pytest.fixture
def weights_after(monkeypatch, tmp_path):
    """Train, and return the weights that would have been exported."""

    def run(recipe, sequences):
        saved = []
        monkeypatch.setattr(trainer, "save_model", lambda network, *_: saved.append(network))
        trainer.train(recipe, sequences, tmp_path / "model.onnx")
        return torch.cat([v.flatten() for each in saved for v in each.state_dict().values()])

    return run


def test_it_learns_to_detect_tell_apart_and_track_in_scenes_it_never_saw(ueanet_model):
    detector, results, hits, chances = open_detector(ueanet_model), [], [], []
    for scene in map(rendered_scene, range(100, 108)):
        tracker = Tracker("ueanet", model=ueanet_model, rescue_overlap=1)  # the branch alone
        truths, frames, embeddings = scene.truth.split(scene.length), [], []
        for index, image in enumerate(scene.images(range(scene.length))):
            found = detector.detect(image)
            frames.append(
                tracker.update(*found[:2], scene.times[index], embeddings=found.embeddings)
            )
            embeddings.append(detector.embed(image, truths[index].boxes))
            if index >= 8 and len(earlier := truths[index - 8].ids):
                nearest = earlier[(embeddings[index] @ embeddings[index - 8].T).argmax(axis=1)]
                known = np.isin(truths[index].ids, earlier)
                hits += list((nearest == truths[index].ids)[known])
                chances += [1 / len(earlier)] * known.sum()
        columns = ([getattr(each, name) for each in frames] for name in ("boxes", "scores", "ids"))
        results.append((scene, BoxTable.from_frames(*columns)))
    scores = score(results).combined
    assert scores["DetA"] > 20 and scores["IDF1"] > 20
    assert np.mean(hits) > 1.7 * np.mean(chances)


def test_targets_decode_to_the_boxes_that_are_drawn(dataset):
    shape = replace(TINY, size=(160, 96), strides=(4, 8), classes=dataset.classes)
    identities, decoded, shown = true_identities(dataset), 0, 0
    for seed in range(30):
        for sample in draw_pair(dataset, identities, shape, (seed,)):
            maps = ImageMaps(
                sample.heatmap, sample.shapes, np.ones_like(sample.heatmap), 1, (40, 24)
            )
            for box in maps.detections(0.99).boxes:
                assert np.abs(sample.boxes - box).max(axis=1).min() < 1e-3
                decoded += 1
            shown += len(sample.boxes)
            rows, columns = sample.identity_cells.T
            assert (sample.heatmap[0, rows, columns] == 1).all()
    assert decoded > 0.9 * shown > 0


def test_pseudo_identities_are_bytetracks_and_leave_out_false_alarms(dataset):
    detected = []
    for index, _ in enumerate(dataset.frames):
        boxes = np.array(
            [[10.0, 10, 30, 50], [90, 10, 110, 50], [50 * index, 60, 50 * index + 9, 90]]
        )
        detected.append(Detected(boxes, np.full(3, 0.9), np.zeros(3), np.eye(3, dtype="f4")))
    identities = pseudo_identities(dataset, detected)
    assert [identities.labels[index].tolist() for index in (0, -1)] == [[0, 1], [2, 3]]
    assert identities.centroids.tolist() == np.eye(3)[[0, 1, 0, 1]].tolist()


@pytest.mark.parametrize("identities", ["pseudo", "true"])
def test_only_true_identities_read_the_labelled_ones(weights_after, identities):
    scene, recipe = rendered_scene(0), replace(QUICK, epochs=2, identities=identities)
    unnamed = replace(scene, truth=replace(scene.truth, ids=np.arange(len(scene.truth))))
    is_same = torch.equal(weights_after(recipe, [scene]), weights_after(recipe, [unnamed]))
    assert is_same == (identities == "pseudo")


@pytest.mark.parametrize("identities", ["pseudo", "true"])
def test_an_interrupted_run_ends_the_same(weights_after, monkeypatch, tmp_path, identities):
    recipe, scenes = replace(QUICK, identities=identities), [rendered_scene(0)]
    whole, run_epoch, started = weights_after(recipe, scenes), trainer.Trainer.run_epoch, []

    def interrupted_once(self, epoch):
        started.append(epoch)
        if started == [0, 1, 2]:
            raise KeyboardInterrupt
        run_epoch(self, epoch)

    monkeypatch.setattr(trainer.Trainer, "run_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        weights_after(recipe, scenes)
    assert torch.equal(weights_after(recipe, scenes), whole)
    assert started == [0, 1, 2, 2] and not list(tmp_path.iterdir())


def test_frames_without_objects_do_no_harm(weights_after):
    scene = rendered_scene(0)
    scene = replace(scene, truth=scene.truth[:1])
    assert weights_after(replace(QUICK, epochs=2, bfloat16=True), [scene]).isfinite().all()


WORKER = """
import os, sys, numpy, torch
from rat_core.cli.main import main
from rat_core.papers.ueanet import trainer

def draw_pair(*arguments, draw=trainer.draw_pair):
    seeds.append(arguments[-1])
    return draw(*arguments)

def run_epoch(self, epoch, run=trainer.Trainer.run_epoch):
    run(self, epoch)
    weights = torch.cat([each.flatten() for each in self.model.state_dict().values()])
    numpy.savez(os.environ["RANK"], weights=weights, seeds=[s for s in seeds if len(s) == 4])

seeds, trainer.draw_pair, trainer.Trainer.run_epoch = [], draw_pair, run_epoch
sys.exit(main())
"""


def test_two_processes_share_the_batches_and_agree_on_the_weights(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    train = f"worker.py train ueanet --simulate 1 --epochs 2 --batch-size 8 {OPTIONS}"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, *torchrun.split(), *train.split()]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=900)
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in (0, 1))
    np.testing.assert_array_equal(first["weights"], second["weights"])
    assert [set(each["seeds"][:, 3]) for each in (first, second)] == [{0, 2}, {1, 3}]
    assert open_model(tmp_path / "model.onnx").about["recipe"]["epochs"] == 2
    assert not list(tmp_path.glob("*training*"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name the videos"),
        ("--simulate 1 --batch-size 3", "in pairs"),
        ("--simulate 1 --share 0", "--share must be"),
        ("--simulate 1 --classes cat", "no class 'cat'; it has person"),
        ("--simulate 1 --freeze 4", "cannot be frozen"),
        ("--simulate 1 --device cuda:99", "cannot train on the device"),
        ("--simulate 1 --learning-rate 1e30", "diverged"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_model(tmp_path, capsys, arguments, cause):
    output = ["-o", str(tmp_path / "model.onnx")]
    assert main(["train", *output, "ueanet", *OPTIONS.split(), *arguments.split()]) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.glob("*.onnx"))


def test_boxes_without_pictures_are_refused(weights_after):
    with pytest.raises(InputError, match="scene-0: training UEANet needs images"):
        weights_after(QUICK, [replace(rendered_scene(0), images=None)])


def test_the_branch_for_any_embeddings_can_be_trained_again(tmp_path):
    model = tmp_path / "branch.onnx"
    assert main(["train", "ueanet-association", "-o", str(model), "--clips=6", "--steps=150"]) == 0
    pairs = np.array([[[1, 1], [1, 30], [0, 0]]], np.float32)  # as near as usual, and far
    (((near, far, _),),) = open_model(model).session.run(None, {"pairs": pairs})
    assert near > 0 > far
