"""Rewriting LayerNormalization as plain operators, for TensorRT.

TensorRT 10's parser sets a precision on that operator, which a strongly typed network rejects.
Model files keep it, because ONNX Runtime runs it as one kernel.
"""

import onnx
from onnx import GraphProto, NodeProto, TensorProto
from onnx.helper import get_attribute_value, make_node

from rat_core.errors import GpuError


def without_layer_norm(graph: bytes) -> bytes:
    """An ONNX graph with the same results, and no LayerNormalization."""
    if b"LayerNormalization" not in graph:
        return graph
    model = onnx.load_from_string(graph)
    model.graph.ClearField("value_info")  # after a conversion to FP16, some of its types are stale
    model = onnx.shape_inference.infer_shapes(model)
    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    _rewrite(model.graph, opset)
    return model.SerializeToString()


def _rewrite(graph: GraphProto, opset: int) -> None:
    values = (*graph.input, *graph.value_info, *graph.output)
    ranks = {each.name: len(each.type.tensor_type.shape.dim) for each in values}
    nodes: list[NodeProto] = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):  # the body of an If or a Loop
                _rewrite(attribute.g, opset)
        is_norm = node.op_type == "LayerNormalization"
        nodes += _expanded(node, ranks.get(node.input[0], 0), opset) if is_norm else [node]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _expanded(norm: NodeProto, rank: int, opset: int) -> list[NodeProto]:
    """The nodes that stand for `norm`, whose input has `rank` axes (0 if that is unknown)."""
    given = {each.name: get_attribute_value(each) for each in norm.attribute}
    axis, (result, *statistics) = given.get("axis", -1), norm.output
    axes = list(range(axis, rank if axis >= 0 else 0))
    if not axes or any(statistics):
        raise GpuError(f"the LayerNormalization that gives {result!r} cannot be rewritten")
    nodes: list[NodeProto] = []

    def add(operator: str, *inputs: str, **attributes: float | list[int]) -> str:
        nodes.append(make_node(operator, inputs, [f"{result}/{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return nodes[-1].output[0]

    def mean(values: str) -> str:
        if opset < 18:
            return add("ReduceMean", values, axes=axes)
        return add("ReduceMean", values, add("Constant", value_ints=axes))

    values, scale, *bias = filter(None, norm.input)
    values = add("Cast", values, to=TensorProto.FLOAT)  # squares can overflow in FP16
    centred = add("Sub", values, mean(values))
    epsilon = add("Constant", value_float=given.get("epsilon", 1e-5))
    deviation = add("Sqrt", add("Add", mean(add("Mul", centred, centred)), epsilon))
    scaled = add("Mul", add("CastLike", add("Div", centred, deviation), scale), scale)
    if bias:
        add("Add", scaled, *bias)
    nodes[-1].output[0] = result
    return nodes
