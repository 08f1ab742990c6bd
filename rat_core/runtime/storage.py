"""Saving a network as ONNX plus safetensors. Nothing is pickled."""

import json
import logging
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx
import torch
from safetensors.torch import save

from rat_core.files import atomic_path
from rat_core.models.network import Network
from rat_core.runtime.model_file import METADATA_KEY, MODEL_FORMAT, weights_path

OPSET = 18  # TensorRT 10.3 reads up to 20, and ONNX Runtime 1.17 up to 20
IR_VERSION = 9  # the newest that ONNX Runtime 1.17 reads


def save_model(network: Network, path: Path, recipe: dict[str, Any]) -> None:
    """Write the ONNX file `path`, and the weights beside it. `recipe` says how it was trained."""
    about = json.dumps(
        {
            "format": MODEL_FORMAT,
            "kind": network.kind,
            "layout": network.layout,
            "architecture": asdict(network.architecture),
            "recipe": recipe,
        }
    )
    graph = export_graph(network)
    onnx.helper.set_model_props(graph, {METADATA_KEY: about})
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with atomic_path(path) as graph_file, atomic_path(weights_path(path)) as weights_file:
        graph_file.write_bytes(graph.SerializeToString())
        weights_file.write_bytes(save(weights, {METADATA_KEY: about}))


def export_graph(network: Network) -> onnx.ModelProto:
    """The network as an ONNX graph whose inputs have a free first dimension."""
    samples = network.sample_inputs()
    dimensions = {name: torch.export.Dim(name) for name, _ in samples.values()}
    device = next(network.parameters()).device
    was_training = network.training
    graph = export_module(
        network.eval(),
        {name: sample.to(device) for name, (_, sample) in samples.items()},
        list(network.outputs),
        tuple({0: dimensions[name]} for name, _ in samples.values()),
    )
    network.train(was_training)
    return graph


def export_module(
    module: torch.nn.Module, inputs: dict[str, torch.Tensor], outputs: list[str], free: Any
) -> onnx.ModelProto:
    """Any module as an ONNX graph. `free` holds each input's free dimensions, by axis."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's notes on its own internals
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=free,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return _without_notes(program.model_proto)


def _without_notes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Drop the exporter's stack traces, which hold the paths of the machine that trained it."""
    graph = model.graph
    parts: Any = (graph.node, graph.input, graph.output, graph.value_info, graph.initializer)
    for item in (graph, *(item for part in parts for item in part)):
        del item.metadata_props[:]
    model.ir_version = IR_VERSION
    return model
