"""A stored model as a PyTorch network. It needs PyTorch alone, as the `cuda` back end does."""

import json

import torch
from torch import Tensor

from rat_core.errors import InputError
from rat_core.models.associator import Associator3DNetwork, AssociatorNetwork
from rat_core.models.network import Network
from rat_core.models.ram import RamNetwork
from rat_core.models.reid import Reid
from rat_core.models.ueanet.association import AssociationBranch
from rat_core.models.ueanet.detector import Ueanet
from rat_core.runtime.model_file import ModelFile

NETWORKS: dict[str | None, type[Network]] = {
    each.kind: each
    for each in (
        AssociatorNetwork,
        Associator3DNetwork,
        RamNetwork,
        Reid,
        Ueanet,
        AssociationBranch,
    )
}
_DTYPES = {"F32": torch.float32, "F16": torch.float16, "I64": torch.int64, "BOOL": torch.bool}


def load_network(model: ModelFile) -> Network:
    """The model in PyTorch, built from the architecture and layout that its file lists."""
    weights = model.with_weights().weights
    try:
        network_class = NETWORKS[model.kind]
        architecture = network_class.Architecture(**model.about["architecture"])
        network = network_class(architecture, model.about["layout"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{model.path} describes an unknown network: {error!r}") from error
    try:
        network.load_state_dict(read_tensors(weights or b""))
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"cannot load the weights beside {model.path}: {error}") from error
    return network.eval()


def read_tensors(content: bytes) -> dict[str, Tensor]:
    """A safetensors file's tensors. It holds a header's length, that header, and their bytes."""
    start = 8 + int.from_bytes(content[:8], "little")
    header, tensors = json.loads(content[8:start]), {}
    header.pop("__metadata__", None)
    for name, about in header.items():
        (first, stop), dtype = about["data_offsets"], _DTYPES[about["dtype"]]
        own = bytearray(content[start + first : start + stop])
        values = torch.frombuffer(own, dtype=dtype) if own else torch.empty(0, dtype=dtype)
        tensors[name] = values.reshape(about["shape"])
    return tensors
