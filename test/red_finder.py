"""A detector of red patches, as an ONNX graph in each layout that frameworks export."""

import numpy as np
import pytest


@pytest.fixture(scope="session")
def red_finder(tmp_path_factory):
    """Exports, in any layout, a detector of the one red patch in an image: class 2, scoring 0.8.

    It sees red only in its family's own channel order and scaling. `size` is width and height.
    """
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("cv2")
    from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
    from onnx.numpy_helper import from_array

    def export(layout, size=(160, 128), *, metadata=None, free=False, batch=1, half=False):
        nodes, constants = [], []

        def op(kind, *inputs, **attributes):
            names = [each if isinstance(each, str) else constant(each) for each in inputs]
            nodes.append(make_node(kind, names, [f"n{len(nodes)}"], **attributes))
            return nodes[-1].output[0]

        def constant(values):
            values = np.asarray(values, None if np.asarray(values).dtype.kind == "i" else "f4")
            constants.append(from_array(values, f"c{len(constants)}"))
            return constants[-1].name

        (red, span), outputs = _red_finders(size)[layout]
        pixels = op("Slice", op("Cast", "images", to=1), [0], [1], [0])
        errors = op("Abs", op("Div", op("Sub", pixels, np.reshape(red, (3, 1, 1))), span))
        errors = op("ReduceMax", errors, [1])
        is_red, ones = op("Less", errors, 0.3), op("Add", op("Sub", errors, errors), 1.0)
        places = [op("CumSum", ones, axis) for axis in (3, 2)]
        starts = [op("Sub", op("ReduceMin", op("Where", is_red, p, 1e3)), 1.0) for p in places]
        ends = [op("ReduceMax", op("Where", is_red, p, 0.0)) for p in places]
        corners = op("Concat", *starts, *ends, axis=3)
        fractions = op(
            "Div", corners, op("Concat", *[op("ReduceMax", p) for p in places * 2], axis=3)
        )
        logs = [
            op("Log", op("Max", op("Sub", *pair), 1.0)) for pair in zip(ends, starts, strict=True)
        ]
        terms = op("Concat", corners, fractions, *logs, np.ones((1, 1, 1, 1)), axis=3)
        terms = op("Mul", op("Squeeze", terms, [0, 1]), op("ReduceMax", op("Cast", is_red, to=1)))
        for name, (blank, rows, weights, shape) in outputs.items():
            table = op("Add", op("MatMul", rows[:, None], op("MatMul", terms, weights)), blank)
            table = op("Transpose", table, perm=[0, 1, 3, 2]) if shape == "T" else table
            table = op("Squeeze", table, [0, 3] if shape == "flat" else [0])
            nodes.append(make_node("Concat", [table] * batch, [name], axis=0))
        shape = [batch, 3, *(["height", "width"] if free else size[::-1])]
        inputs = [make_tensor_value_info("images", 10 if half else 1, shape)]
        if "labels" in outputs:
            inputs.append(make_tensor_value_info("orig_target_sizes", 7, [batch, 2]))
        results = [make_tensor_value_info(name, 1, None) for name in outputs]
        graph = make_graph(nodes, layout, inputs, results, constants)
        model = make_model(graph, ir_version=9, opset_imports=[make_opsetid("", 18)])
        onnx.helper.set_model_props(model, metadata or {})
        path = tmp_path_factory.mktemp("detector") / "red finder.onnx"
        onnx.save(model, path)
        return path

    return export


def _red_finders(size):
    """By layout: red as its input, with that input's range; and how each output is made.

    An output is `blank`, plus `weights` of the patch's terms in each of `rows`. The terms are its
    corners in pixels and in fractions, the logarithms of its sides, and 1.
    """
    x1, y1, x2, y2, *fractions, log_width, log_height, one = np.eye(11)

    def centred(x1, y1, x2, y2):
        return [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]

    def output(count, columns, *, copies=1, blank=0.0, shape="rows"):
        rows = (np.arange(count) >= 3) & (np.arange(count) < 3 + copies)
        return np.asarray(blank, float), rows.astype(float), np.array(columns).T, shape

    cells = sum(size[0] * size[1] // stride**2 for stride in (8, 16, 32))
    box, part, scores = centred(x1, y1, x2, y2), centred(*fractions), [0 * one, one / 5, 0.8 * one]
    cell_box = [
        box[0] / 8 - 3 * one,
        box[1] / 8,
        log_width - np.log(8) * one,
        log_height - np.log(8) * one,
    ]
    mean, deviation = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    unit, bgr = ([1.0, 0, 0], 1.0), ([0, 0, 255.0], 255.0)
    imagenet, queries = (((1, 0, 0) - mean) / deviation, 4.4), {"pred_boxes": output(10, part)}
    softmax = output(
        10, [0 * one, 0 * one, (20 + np.log(4)) * one, 0 * one], blank=[-9, -9, -9, 11]
    )
    sigmoid = output(10, [0 * one, 0 * one, (9 + np.log(4)) * one], blank=-9)
    return {
        "yolov5": (unit, {"output0": output(3 * cells, [*box, one, *scores], copies=5)}),
        "yolov8": (unit, {"output0": output(cells, [*box, *scores], copies=5, shape="T")}),
        "yolo-nms": (unit, {"output0": output(30, [x1, y1, x2, y2, 0.8 * one, 2 * one])}),
        "yolox": (bgr, {"output": output(cells, [*cell_box, one, *scores])}),
        "yolox-decoded": (
            bgr,
            {
                "output": output(
                    cells,
                    [*box, one, *scores],
                    blank=np.outer(np.arange(cells) == 9, [99, 99, 9, 9, 0, 0, 0, 0]),
                )
            },
        ),
        "detr": (imagenet, {"logits": softmax, **queries}),
        "rt-detr": (unit, {"logits": sigmoid, **queries}),
        "rt-detr-scores": (unit, {"output0": output(10, [*part, *scores], blank=1e-6)}),
        "rt-detr-ranked": (
            unit,
            {"output0": output(10, [*part, 0.8 * one, 2 * one], copies=2, blank=[1e-6] * 5 + [0])},
        ),
        "rt-detr-official": (
            unit,
            {
                "labels": output(10, [2 * one], copies=2, shape="flat"),
                "boxes": output(10, [x1, y1, x2, y2], copies=2),
                "scores": output(10, [0.8 * one], copies=2, shape="flat"),
            },
        ),
    }


@pytest.fixture(scope="session")
def red_patch():
    """Makes a grey picture of a (width, height), with a red box."""

    def paint(box, size=(400, 240)):
        picture = np.full((size[1], size[0], 3), 90, np.uint8)
        picture[box[1] : box[3], box[0] : box[2]] = (0, 0, 255)
        return picture

    return paint
