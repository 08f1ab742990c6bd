from dataclasses import replace

import numpy as np
import onnx
import pytest

from rat_core.errors import GpuError
from rat_core.runtime.backend import CpuBackend
from rat_core.runtime.guard import disagreement
from rat_core.runtime.layer_norm import without_layer_norm
from rat_core.runtime.precision import to_half

X = np.random.default_rng(0).normal(1000, 300, (4, 2, 3)).astype(np.float32)


def difference(model, inputs):
    plain = replace(model, graph=without_layer_norm(model.graph))
    onnx.checker.check_model(plain.graph, full_check=True)
    assert b"LayerNormalization" not in plain.graph
    return disagreement(CpuBackend(plain).run(inputs), CpuBackend(model).run(inputs))


def test_a_shipped_graph_gives_the_same_results(shipped, samples_of):
    inputs = samples_of(shipped)[0]
    assert difference(shipped, inputs) < 1e-5
    assert difference(replace(shipped, graph=to_half(shipped.graph)), inputs) < 1e-2


@pytest.mark.parametrize("opset", [17, 18])
@pytest.mark.parametrize(
    "body",
    [
        "y = LayerNormalization(x, row, row)",
        "y = LayerNormalization<axis = 1, epsilon = 5000.0>(x, block)",
        "y = LayerNormalization<axis = -2>(x, block, block)",
        """yes = Constant<value = bool {1}>()
        y = If(yes) <then_branch = a () => (float[N, 2, 3] z) { z = LayerNormalization(x, row) },
                     else_branch = b () => (float[N, 2, 3] w) { w = Identity(x) }>""",
    ],
    ids=["last axis", "no bias", "two axes", "in a branch"],
)
def test_every_form_gives_the_same_results(graph_from, body, opset):
    model = graph_from(f"""(float[N, 2, 3] x) => (float[N, 2, 3] y)
        <float[3] row = {{1, 2, 3}}, float[2, 3] block = {{1, 2, 3, 4, 5, 6}}> {{ {body} }}""")
    graph = onnx.load_from_string(model.graph)
    graph.opset_import[0].version = opset
    assert difference(replace(model, graph=graph.SerializeToString()), [X]) < 1e-5


def test_a_graph_that_reads_the_statistics_is_refused(graph_from):
    model = graph_from("""(float[N, 1] x) => (float[N, 1] y, float[N, 1] mean)
        <float[1] scale = {1}> { y, mean = LayerNormalization(x, scale) }""")
    with pytest.raises(GpuError, match="cannot be rewritten"):
        without_layer_norm(model.graph)
