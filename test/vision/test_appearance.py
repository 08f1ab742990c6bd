"""The built-in descriptor, and ONNX networks as people export them."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from onnx import TensorProto, helper

from rat_core import InputError
from rat_core.formats.datasets import open_sequences
from rat_core.runtime.model_file import SHIPPED
from rat_core.vision.appearance.embedder import open_appearance

RED, BLUE, GREY = (40, 40, 200), (200, 60, 40), (110, 110, 110)
PICTURE = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
BOXES = [[5, 5, 30, 55], [40, -20, 100, 30]]
describe = open_appearance("colour")


def person(top, bottom, height=100, light=1.0):
    image = np.full((height, height // 2, 3), GREY, float)
    body = image[:, height // 10 : -height // 10]
    body[: height // 2], body[height // 2 :] = top, bottom
    return describe((image * light).astype(np.uint8), [[0, 0, height // 2, height]])[0]


def test_colours_and_their_order_matter_but_size_and_shade_do_little():
    look = person(RED, BLUE)
    assert look @ person(RED, BLUE, height=300) > 0.99
    assert look @ person(RED, BLUE, light=0.9) > 0.9
    assert look @ person(BLUE, RED) < 0.5 and look @ person(GREY, GREY) < 0.3


@given(arrays(float, (5, 4)))
def test_any_box_gives_a_unit_row_or_zeros(boxes):
    for length in np.linalg.norm(describe(PICTURE, boxes), axis=1):
        assert length == 0 or length == pytest.approx(1, abs=1e-5)


def test_boxes_out_of_view_give_zeros():
    boxes = [[90, 0, 99, 50], [10, 10, 5, 50], [0, 0, np.inf, 50], [np.nan] * 4, [3, 3, 4, 4]]
    assert not describe(PICTURE, boxes).any() and describe(PICTURE, BOXES).any(axis=1).all()


@pytest.mark.parametrize(
    "image",
    [
        PICTURE / 255,
        PICTURE.astype(np.float32),
        PICTURE.astype(np.uint16) * 257,
        PICTURE.tolist(),
        np.asfortranarray(PICTURE),
        np.dstack([PICTURE, PICTURE[:, :, 0]]),
    ],
    ids=["fractions", "floats", "16 bits", "lists", "strided", "alpha"],
)
def test_every_form_of_an_image_gives_the_same_rows(image):
    np.testing.assert_array_equal(describe(image, BOXES), describe(PICTURE, BOXES))


def test_mono_is_grey_and_the_callers_image_stays_writeable():
    mono = PICTURE[:, :, 0].copy()
    np.testing.assert_array_equal(describe(mono, BOXES), describe(np.dstack([mono] * 3), BOXES))
    assert mono.flags.writeable


def test_real_people_are_told_apart_half_a_second_later(data):
    (video,) = open_sequences(data / "MOT15" / "TUD-Campus")
    frames = zip(video.frames(images=True), video.truth.split(video.length), strict=True)
    embedded = [(truth.ids, describe(frame.image, truth.boxes)) for frame, truth in frames]
    right = [
        later_ids[(later @ row).argmax()] == identity
        for (ids, rows), (later_ids, later) in zip(embedded, embedded[12:], strict=False)
        for identity, row in zip(ids, rows, strict=True)
        if identity in later_ids
    ]
    assert np.mean(right) > 0.6  # a third of the labelled boxes are of hidden people


def mean_colour_network(path, shape, kind=TensorProto.FLOAT, axes=None):
    """A network whose embedding is the mean of each channel that it is given."""
    axes = axes or ([2, 3] if shape[1] == 3 else [1, 2])
    nodes = [
        helper.make_node("Cast", ["input"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["output"], axes=axes, keepdims=len(axes) < 4),
    ]
    given = helper.make_tensor_value_info("input", kind, shape)
    made = helper.make_tensor_value_info("output", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "means", [given], [made])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    return path


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        (["N", 3, 32, 16], TensorProto.FLOAT),
        (["N", 3, "H", "W"], TensorProto.FLOAT),
        ([1, 3, 32, 16], TensorProto.FLOAT16),
        ([16, 3, 32, 16], TensorProto.FLOAT),
        (["N", 32, 16, 3], TensorProto.UINT8),
    ],
)
def test_a_users_network_gets_each_crop_as_rgb(tmp_path, shape, kind):
    colours = np.random.default_rng(0).integers(1, 256, (1, 40, 3), np.uint8)
    image = colours.repeat(10, axis=0).repeat(5, axis=1)
    boxes = [[5 * index, 0, 5 * index + 5, 10] for index in range(41)]  # the last is out of view
    network = mean_colour_network(tmp_path / "reid.onnx", shape, kind)
    rows = open_appearance(network, "cpu", "unit")(image, boxes)
    rgb = colours[0, :, ::-1].astype(float)
    np.testing.assert_allclose(rows[:40], rgb / np.linalg.norm(rgb, axis=1)[:, None], atol=1e-3)
    assert not rows[40].any()


def test_crops_are_scaled_as_for_imagenet_unless_told_otherwise(tmp_path):
    network = mean_colour_network(tmp_path / "reid.onnx", ["N", 3, 32, 16])
    (row,) = open_appearance(network, "cpu")(np.full((9, 9), 51, np.uint8), [[0, 0, 9, 9]])
    expected = (0.2 - np.array([0.485, 0.456, 0.406])) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(row, expected / np.linalg.norm(expected), atol=1e-5)


def test_a_file_that_gives_no_embeddings_is_refused_with_the_reason(tmp_path):
    (tmp_path / "text.onnx").write_text("no network")
    cases = {
        "export-appearance": "resnet18",
        "not an ONNX model": tmp_path / "text.onnx",
        "'associator' model": SHIPPED / "default.onnx",
        "must take one input": mean_colour_network(tmp_path / "mono.onnx", ["N", 1, 32, 16]),
        "a row for each crop": mean_colour_network(
            tmp_path / "one.onnx", ["N", 3, 32, 16], axes=[0, 1, 2, 3]
        ),
    }
    for reason, source in cases.items():
        with pytest.raises(InputError, match=reason):
            open_appearance(source, "cpu")
