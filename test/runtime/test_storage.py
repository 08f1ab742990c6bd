from dataclasses import replace

import numpy as np
import pytest
import torch

from rat_core import InputError
from rat_core.models.associator import Architecture, AssociatorNetwork
from rat_core.runtime.backend import CpuBackend
from rat_core.runtime.model_file import open_model
from rat_core.runtime.networks import load_network, read_tensors
from rat_core.runtime.storage import save_model


def test_an_associator_with_other_columns_loads_in_pytorch(default, samples_of, tmp_path):
    layout = default.about["layout"] | {"tokens": ["a", "b"], "relations": ["c"], "pairs": ["d"]}
    save_model(AssociatorNetwork(Architecture(width=8), layout), tmp_path / "other.onnx", {})
    model = open_model(tmp_path / "other.onnx")
    network, inputs = load_network(model), samples_of(model)[0]
    assert network.layout == layout and inputs[0].shape[1] == 2
    results = network(*map(torch.from_numpy, inputs))
    for got, expected in zip(results, CpuBackend(model).run(inputs), strict=True):
        np.testing.assert_allclose(got.detach(), expected, atol=1e-5)


@pytest.mark.parametrize("change", [{"kind": "other"}, {"architecture": {"depth": 2}}])
def test_an_unknown_network_is_a_clear_error(default, change):
    with pytest.raises(InputError, match="describes an unknown network"):
        load_network(replace(default, about=default.about | change))


def test_missing_or_damaged_weights_are_a_clear_error(default, tmp_path):
    with pytest.raises(InputError, match=r"cannot read the weights .*gone\.safetensors"):
        load_network(replace(default, path=tmp_path / "gone.onnx"))
    with pytest.raises(InputError, match="cannot load the weights"):
        load_network(replace(default, weights=b"damaged"))


def test_weights_are_read_as_safetensors_reads_them():
    from safetensors.torch import load, save

    tensors = {"none": torch.zeros(0, 3), "count": torch.tensor(7), "flags": torch.eye(3) > 0}
    content = save(tensors | {"half": torch.rand(3).half(), "w": torch.rand(2, 5)}, {"a": "b"})
    torch.testing.assert_close(read_tensors(content), load(content), rtol=0, atol=0)
    for end in (0, 5, 30, len(content) - 1):
        with pytest.raises((RuntimeError, ValueError)):
            read_tensors(content[:end])
