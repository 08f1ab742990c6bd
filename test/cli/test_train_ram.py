import shutil

import numpy as np
import pytest

from rat_core import InputError, Ram, Tracker
from rat_core.runtime.model_file import open_model

pytest.importorskip("torch")

QUICK = ("--epochs", 1, "--batches", 3, "--width", 16)


def test_a_model_from_annotations_tracks(rat, mot_folder, tmp_path):
    model = tmp_path / "tram.onnx"
    assert rat("train", "tram", mot_folder, "-o", model, "--seed", 4, *QUICK).code == 0
    about = open_model(model).about
    assert (about["architecture"]["width"], about["recipe"]["seed"]) == (16, 4)
    assert about["recipe"]["data"] == "annotations"
    results = tmp_path / "results"
    rat("track", mot_folder, "-o", results, "--preset", "ocsort-tram", "--model", model, "-j", 1)
    assert rat("evaluate", mot_folder, results, "--json", "-j", 1).json["combined"]["IDF1"] > 90


def test_a_model_on_embeddings_needs_no_labels(rat, pictured, tmp_path):
    shutil.rmtree(pictured / "gt")
    model = tmp_path / "embeddings.onnx"
    training = ("train", "stram", pictured, "-o", model, "--embeddings", "colour", *QUICK)
    assert "--unsupervised needs none" in rat(*training).err
    assert rat(*training, "--unsupervised").code == 0

    ram = Ram(model, "cpu")
    embeddings = np.random.default_rng(0).normal(size=(3, ram.embedding_size))
    fused = ram.fuse(
        embeddings, [*embeddings[::-1], 0 * embeddings[0]], np.full((3, 4), 0.5), weight=1.0
    )
    assert fused[:, :3].argmax(axis=1).tolist() == [2, 1, 0]
    assert (fused[:, 3] == 0.5).all()

    tracker = Tracker("iou-stram", model=model, ram_weight=0.8)
    boxes, scores = [[0, 0, 50, 100], [12, 0, 62, 100]], [0.9, 0.9]
    seen = [embeddings[:2], None, embeddings[1::-1]]
    rows = [tracker.update(boxes, scores, n / 30, embeddings=seen[n]) for n in range(3)]
    assert [each.detection_indices.tolist() for each in rows] == [[0, 1], [0, 1], [1, 0]]
    with pytest.raises(InputError, match=f"size {ram.embedding_size}, not of size 2"):
        tracker.update(boxes, scores, 0.1, embeddings=np.eye(2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--unsupervised"], "--unsupervised needs DATA"),
        (["--temperature", "0"], "temperature must be a positive number"),
        (["--width", "9999"], "width must be from 1"),
        (["DATA", "--iou-threshold", "90"], "iou_threshold must be from 0 to below 1"),
        (["DATA", "--embeddings", "colour"], "embeddings need images"),
        (["DATA", "--clips", "3"], "--clips is for the simulator"),
    ],
)
def test_mistakes_are_named_and_write_nothing(rat, mot_folder, tmp_path, arguments, message):
    arguments = [mot_folder if each == "DATA" else each for each in arguments]
    ran = rat("train", "sram", "-o", tmp_path / "m.onnx", *arguments)
    assert ran.code == 2 and message in ran.err
    assert not list(tmp_path.glob("m.*"))
