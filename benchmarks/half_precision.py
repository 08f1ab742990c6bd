"""What FP16 does to the default tracker's HOTA.

    python benchmarks/half_precision.py $RAT_DATA

ONNX Runtime's CPU kernels keep FP32 from one operator to the next, so the exported FP16 graph is
also run with every result rounded. TensorRT gets its columns where it is installed.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import onnx
from cases import CASES
from onnx import TensorProto, helper, numpy_helper
from tables import heading, row

from rat_core import Tracker
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.runtime.backend import Backend, CpuBackend, absence, open_backend
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.precision import to_half
from rat_core.tracking.learned.associator import LearnedAssociator, open_associator_model

SHOWN = ("MOT17-val", "MOT20-01", "DanceTrack-val", "KITTI cars")


def rounding_every_result(model: ModelFile) -> bytes:
    """The FP32 graph with its weights, inputs and each operator's result rounded to FP16."""
    whole = onnx.shape_inference.infer_shapes(onnx.load_from_string(model.graph))
    graph = whole.graph
    for weights in graph.initializer:
        if weights.data_type == TensorProto.FLOAT:
            rounded = numpy_helper.to_array(weights).astype("f2").astype("f4")
            weights.CopyFrom(numpy_helper.from_array(rounded, weights.name))
    values = [*graph.input, *graph.value_info]
    floats = {each.name for each in values if each.type.tensor_type.elem_type == TensorProto.FLOAT}
    nodes = []
    for node in graph.node:
        for place, name in enumerate(node.input):
            if name in floats:
                half, node.input[place] = (f"{name}/{len(nodes)}/{step}" for step in (16, 32))
                nodes += [
                    helper.make_node("Cast", [name], [half], to=TensorProto.FLOAT16),
                    helper.make_node("Cast", [half], [node.input[place]], to=TensorProto.FLOAT),
                ]
        nodes.append(node)
    whole.graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    return whole.SerializeToString()


def backends(model: ModelFile) -> dict[str, Backend]:
    graphs = {
        "FP32": model.graph,
        "FP16 graph": to_half(model.graph),
        "Every result rounded": rounding_every_result(model),
    }
    found: dict[str, Backend] = {
        name: CpuBackend(replace(model, graph=graph)) for name, graph in graphs.items()
    }
    if not absence("tensorrt"):
        found |= {name: open_backend(name, model) for name in ("tensorrt", "tensorrt-fp16")}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of benchmark data")
    parser.add_argument("--model", type=Path, help="instead of the shipped model")
    args = parser.parse_args()
    model = open_associator_model(args.model)
    compared = backends(model)
    heading("HOTA", *compared)
    for case in SHOWN:
        sequences = CASES[case].open(args.data)
        figures = []
        for backend in compared.values():
            associator = LearnedAssociator(backend, model)
            runs = [(each, track_sequence(Tracker(associator), each)) for each in sequences]
            figures.append("failed" if backend.fallback else f"{score(runs).combined['HOTA']:.2f}")
        row(case, *figures)


if __name__ == "__main__":
    main()
