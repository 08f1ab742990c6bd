"""Other frameworks' exports. tools/check_decoders.py compares them with the real ones."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rat_core import InputError
from rat_core.vision.detection.decoding import suppressed
from rat_core.vision.detection.detected import Detected
from rat_core.vision.detection.fitting import Fitting
from rat_core.vision.detector import chosen_classes, open_detector

onnx = pytest.importorskip("onnx")

BOX = [120, 60, 220, 200]
FAMILIES = {
    "yolov5": "YOLOv5",
    "yolov8": "YOLOv8",
    "yolo-nms": "YOLO with NMS",
    "yolox": "YOLOX",
    "yolox-decoded": "YOLOX",
    "detr": "DETR",
    **{f"rt-detr{end}": "RT-DETR" for end in ("", "-scores", "-ranked", "-official")},
}
NAMES = {"names": str({0: "it's", 1: "no", 2: "fußgänger"})}  # as Ultralytics writes them


@pytest.mark.parametrize("options", [{}, {"batch": 2, "half": True}, {"metadata": NAMES}])
@pytest.mark.parametrize(("layout", "family"), FAMILIES.items())
def test_each_layout_finds_the_box_once(red_finder, red_patch, layout, family, options):
    detector = open_detector(red_finder(layout, **options))
    assert detector.layout.family == family
    for size in ((400, 240), (240, 400), (400, 240)):
        boxes, scores, classes, _ = detector.detect(red_patch(BOX, size))
        np.testing.assert_allclose(boxes, [BOX], atol=3.5)
        assert scores == pytest.approx([0.8], abs=1e-3)
        assert classes.tolist() == ["fußgänger" if "metadata" in options else "2"]
    assert detector.detect(red_patch(BOX), min_score=0.9).boxes.shape == (0, 4)
    assert detector.detect(np.zeros((1, 900), np.uint8)).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("layout", "metadata", "shape"),
    [
        ("yolo-nms", {"imgsz": "[320, 320]", "stride": "32"}, (192, 320)),
        ("yolo-nms", {}, (384, 640)),
        ("detr", {}, (800, 1333)),
        ("detr", {"preprocessor_config": '{"size": {"shortest_edge": 120}}'}, (120, 200)),
        ("rt-detr", {}, (640, 640)),
    ],
)
def test_a_graph_of_any_size_gets_its_frameworks(red_finder, red_patch, layout, metadata, shape):
    detector = open_detector(red_finder(layout, metadata=metadata, free=True))
    np.testing.assert_allclose(detector.detect(red_patch(BOX)).boxes, [BOX], atol=2.5)
    assert detector._planes.shape[1:] == shape


def test_other_scalings_come_from_the_caller_or_a_hugging_face_config(red_finder, red_patch):
    path = red_finder("detr")
    assert not len(open_detector(path, scaling="unit").detect(red_patch(BOX)).boxes)
    graph = shutil.copy(path, path.with_name("model.onnx"))
    path.with_name("config.json").write_text(json.dumps({"id2label": dict(enumerate("abc"))}))
    assert open_detector(graph).detect(red_patch(BOX)).classes.tolist() == ["c"]
    path.with_name("preprocessor_config.json").write_text('{"do_normalize": false}')
    assert not len(open_detector(graph).detect(red_patch(BOX)).boxes)


def test_names_may_lie_beside_the_file_and_must_fit_it(red_finder):
    path = red_finder("yolox")
    path.with_suffix(".names").write_bytes("\ufeffcat\r\ndog \r\nFox\r\n\r\n".encode())
    detector = open_detector(path)
    assert chosen_classes(detector, ["FOX", "1"]) == ["Fox", "dog"]
    with pytest.raises(InputError, match="no class 'cow'; its classes are cat, dog, Fox"):
        chosen_classes(detector, ["cow"])
    path.with_suffix(".names").write_text("cat")
    with pytest.raises(InputError, match="3 classes, but 1 names"):
        open_detector(path)


def test_weights_in_a_second_file_are_found(red_finder, red_patch):
    path = red_finder("yolov8")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location=f"{path.name}.data")
    assert len(open_detector(path).detect(red_patch(BOX)).boxes) == 1


def constant_graph(path, takes, *gives, value=0.0):
    outputs = ", ".join(f"float{list(shape)} y{n}" for n, shape in enumerate(gives))
    body = "\n".join(
        f"s{n} = Constant <value_ints = {list(shape)}> ()\n y{n} = Expand(value, s{n})"
        for n, shape in enumerate(gives)
    )
    body = f"value = Constant <value_float = {value}> ()\n{body}"
    text = f'<ir_version: 9, opset_import: ["" : 18]> g (float{takes} x) => ({outputs}) {{{body}}}'
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.mark.parametrize(
    ("takes", "gives"),
    [
        ([1, 3, 224, 224], [(1, 1000)]),
        ([1, 3, 64, 64], [(1, 21, 64, 64)]),
        ([1, 3, 64, 64], [(1, 50, 11)]),
        ([1, 3, 64, 64], [(1, 255, 8, 8), (1, 255, 4, 4)]),
        ([1, 3, 64, 64], [(100, 7)]),
        ([1, 64, 64, 3], [(1, 84, 84)]),
        ([1, 10], [(1, 30, 6)]),
    ],
)
def test_an_unknown_layout_is_refused_with_both_shapes(tmp_path, takes, gives):
    with pytest.raises(InputError) as refusal:
        open_detector(constant_graph(tmp_path / "m.onnx", takes, *gives))
    for part in (tuple(takes), *gives, "(1, 4 + classes, anchors)"):
        assert str(part) in str(refusal.value)


@pytest.mark.parametrize(
    ("shape", "value", "cause"),
    [
        ((1, 56, 84), 30.0, "not a known layout"),  # keypoints where scores should be
        ((1, 20, 84), 0.5, "not a known layout"),  # boxes in fractions
        ((1, 84, 85), "nan", "gives NaN"),
    ],
)
def test_a_known_shape_with_other_values_is_refused(tmp_path, shape, value, cause):
    with pytest.raises(InputError, match=cause):
        open_detector(constant_graph(tmp_path / "m.onnx", [1, 3, 64, 64], shape, value=value))


def test_a_transposed_yolov8_is_not_taken_for_yolox(tmp_path):
    for columns, family in ((84, "YOLOv8"), (85, "YOLOX")):
        graph = constant_graph(tmp_path / "m.onnx", [1, 3, 640, 640], (1, 8400, columns))
        assert open_detector(graph).layout.family == family


def test_eighty_unnamed_classes_are_cocos(tmp_path):
    names = open_detector(constant_graph(tmp_path / "m.onnx", [1, 3, 64, 64], (1, 252, 85))).classes
    assert [names[n] for n in (0, 2, 11, 79)] == ["person", "car", "stop sign", "toothbrush"]


def test_rotated_boxes_and_checkpoints_are_refused(red_finder):
    with pytest.raises(InputError, match="upright boxes"):
        open_detector(red_finder("yolov8", metadata={"task": "obb"}))
    with pytest.raises(InputError, match="export it to ONNX"):
        open_detector("yolo11n.pt")


def test_suppression_keeps_overlapping_objects_of_other_classes():
    boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [0, 0, 10, 10], [-50, 0, -40, 10]], float)
    found = suppressed(Detected(boxes, np.array([0.5, 0.9, 0.4, 0.3]), np.array([0, 0, 1, 1])), 0.7)
    assert found.scores.tolist() == [0.9, 0.4, 0.3]


@settings(max_examples=40)
@given(
    st.sampled_from(["centre", "corner", "stretch", "shortest"]),
    st.sampled_from([0, 32]),
    st.integers(1, 3000),
    st.integers(1, 3000),
)
def test_the_whole_image_fits_the_input_and_maps_back(mode, stride, width, height):
    placement = Fitting(mode, (320, 416), stride).place(width, height)
    placed = np.r_[placement.offset, np.add(placement.offset, placement.size)]
    assert placed.min() >= 0 and (placed[2:] <= placement.canvas).all()
    assert placement.in_image(placed, (width, height)) == pytest.approx([0, 0, width, height])
