"""The product's build code on NVIDIA's real parser and builder, which need no GPU in this form."""

import pytest

from rat_core.errors import GpuError
from rat_core.runtime.engine_builder import build_engine
from rat_core.runtime.model_file import open_model
from rat_core.runtime.signature import exact_signature, read_signature
from rat_core.vision.detector import open_detector


def assert_builds_in_both_precisions(rtx, model):
    from rat_core.runtime.precision import to_half

    for graph in (model.graph, to_half(model.graph)):
        assert len(build_engine(rtx, graph, read_signature(model))) > len(graph) / 2  # its weights


def test_every_shipped_graph_builds(rtx, shipped):
    assert_builds_in_both_precisions(rtx, shipped)


def test_tensorrt_is_given_no_layer_normalization(rtx, default, monkeypatch):
    parsed, parse = [], rtx.OnnxParser.parse
    monkeypatch.setattr(
        rtx.OnnxParser, "parse", lambda parser, graph: parsed.append(graph) or parse(parser, graph)
    )
    build_engine(rtx, default.graph, read_signature(default))
    assert b"LayerNormalization" in default.graph and b"LayerNormalization" not in parsed[0]


def test_a_trained_detector_builds_for_one_image(rtx, ueanet_model):
    detector = open_model(ueanet_model)
    assert read_signature(detector).sizes == (1,)
    assert_builds_in_both_precisions(rtx, detector)


def test_an_appearance_network_builds(rtx, tmp_path):
    pytest.importorskip("timm")
    from rat_core.models.reid import Reid, ReidArchitecture
    from rat_core.runtime.storage import save_model

    save_model(Reid(ReidArchitecture("test_resnet")), tmp_path / "looks.onnx", {})
    assert_builds_in_both_precisions(rtx, open_model(tmp_path / "looks.onnx"))


def test_a_users_image_network_builds(rtx, reid, graph_from):
    model, example = reid
    assert build_engine(rtx, model.graph, read_signature(model, example))
    fixed = graph_from("(float[1, 3, 8, 8] x) => (float[1, 3, 1, 1] y) { y = GlobalMaxPool(x) }")
    assert build_engine(rtx, fixed.graph, read_signature(fixed))


def test_an_operator_that_tensorrt_lacks_is_named(rtx, graph_from, capfd, caplog):
    model = graph_from("(float[N, 2, 2] x) => (float[N] y) { y = Det(x) }")
    with pytest.raises(GpuError, match=r"cannot read the graph: .*Det"):
        build_engine(rtx, model.graph, read_signature(model))
    assert "TensorRT: " in caplog.text and not capfd.readouterr().out


@pytest.mark.parametrize("layout", ["yolov8", "detr", "rt-detr-official"])
def test_a_detector_builds_for_the_size_of_its_images(rtx, red_finder, red_patch, layout):
    detector = open_detector(red_finder(layout, free=layout == "detr"), "cpu")
    detector.detect(red_patch([0, 0, 9, 9]))
    model = detector._model
    assert build_engine(rtx, model.graph, exact_signature(model, detector._inputs))
