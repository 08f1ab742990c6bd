"""A trained UEANet as a detector, as an appearance network, and as the preset's model."""

import pickle
import shutil

import numpy as np
import pytest

from rat_core import InputError, Tracker
from rat_core.cli.main import main
from rat_core.papers.ueanet.scenes import rendered_scene
from rat_core.vision.appearance.embedder import open_appearance
from rat_core.vision.detector import open_detector


@pytest.fixture(scope="module")
def detector(ueanet_model):
    return open_detector(ueanet_model)


@pytest.fixture(scope="module")
def pictures():
    return list(rendered_scene(0).images(range(12)))


def test_boxes_are_in_the_pixels_of_the_image_given(detector, pictures):
    small = detector.detect(pictures[0], 0.3)
    large = detector.detect(pictures[0].repeat(4, 0).repeat(4, 1), 0.1)
    assert len(small.boxes) and set(small.classes) == {"person"}
    assert np.abs(large.boxes / 4 - small.boxes[0]).max(axis=1).min() < 8
    assert np.linalg.norm(small.embeddings, axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (50, 70, 1), (3000, 2, 3), (40, 40, 4)])
def test_any_picture_will_do(detector, shape):
    found = detector.detect(np.zeros(shape, np.uint8), 0)
    assert np.isfinite(found.boxes).all() and len(found.embeddings) == len(found.boxes)
    assert detector.detect(np.zeros(shape, np.uint8), 1).embeddings.shape == (0, 32)


def test_as_an_appearance_network_it_gives_the_detectors_embeddings(
    ueanet_model, detector, pictures
):
    found, unseen = detector.detect(pictures[0]), [[-9, -9, -1, -1], [np.nan, 0, 5, 5]]
    appearance = pickle.loads(pickle.dumps(open_appearance(ueanet_model)))
    embeddings = appearance(pictures[0], np.r_[found.boxes, unseen])
    np.testing.assert_allclose(embeddings[:-2], found.embeddings, atol=1e-6)
    assert len(found.boxes) and not embeddings[-2:].any()


def test_as_an_appearance_network_its_gpu_fault_is_reported(ueanet_model, monkeypatch):
    def fail(*_):
        raise RuntimeError("no GPU")

    monkeypatch.setattr("rat_core.runtime.backend.absence", lambda runtime: None)
    monkeypatch.setattr("rat_core.runtime.backend._gpu_class", fail)
    assert "no GPU" in Tracker("bytetrack", appearance=str(ueanet_model)).fallback


def test_the_preset_takes_embeddings_from_images_with_its_own_model(
    ueanet_model, detector, pictures
):
    settings = {
        "model": ueanet_model,
        "rescue_overlap": 1,
        "camera_motion": False,
        "birth_score": 0,
    }
    given, from_images = Tracker("ueanet", **settings), Tracker("ueanet", **settings)
    for frame, image in enumerate(pictures):
        boxes, scores, _, embeddings = detector.detect(image)
        a = given.update(boxes, scores, frame / 8, embeddings=embeddings)
        b = from_images.update(boxes, scores, frame / 8, image=image)
        assert a.ids.tolist() == b.ids.tolist()
    assert len(a)


def test_other_embeddings_are_refused_before_anything_changes(ueanet_model):
    tracker = Tracker("ueanet", model=ueanet_model)
    with pytest.raises(InputError, match="of size 32, not of size 5"):
        tracker.update([[0, 0, 5, 9]], [0.9], 0, embeddings=np.ones((1, 5)))
    assert tracker.update([[0, 0, 5, 9]], [0.9], 0).ids.tolist() == [1]


def test_the_branch_goes_with_an_exported_model_and_no_other_will_do(ueanet_model, tmp_path):
    from rat_core.tracking.staged.ueanet import SHIPPED_BRANCH

    copy, branch = tmp_path / "copy.onnx", tmp_path / "copy.association.onnx"
    assert main(["export", "--model", str(ueanet_model), "-o", str(copy)]) == 0
    Tracker("ueanet", model=copy)
    shutil.copy(SHIPPED_BRANCH, branch)
    with pytest.raises(InputError, match="not trained together"):
        Tracker("ueanet", model=copy)
    branch.unlink()
    with pytest.raises(InputError, match=r"cannot read the model .*copy\.association\.onnx"):
        Tracker("ueanet", model=copy)


def test_the_graph_is_what_its_weights_compute(ueanet_model, detector):
    import torch

    from rat_core.runtime.model_file import open_model
    from rat_core.runtime.networks import load_network

    images = torch.rand(3, 3, 96, 160, generator=torch.Generator().manual_seed(0))
    expected = load_network(open_model(ueanet_model))(images)
    for output, maps in zip(detector.backend.run([images.numpy()]), expected, strict=True):
        np.testing.assert_allclose(output, maps.detach(), atol=1e-3, rtol=1e-3)
