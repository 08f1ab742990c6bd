"""The base class of every network that can be saved, exported and loaded."""

from typing import Any, ClassVar

from torch import Tensor, nn

Layout = dict[str, Any]


class Network(nn.Module):
    """A PyTorch module that can be rebuilt from what its model file lists.

    Args:
        architecture: Its sizes, as an instance of the subclass's `Architecture` dataclass.
        layout: What its inputs and outputs mean, such as their column names, as JSON data.
    """

    kind: ClassVar[str]  # one of `kinds`
    outputs: ClassVar[tuple[str, ...]]  # their names in the ONNX graph
    Architecture: ClassVar[Any]

    def __init__(self, architecture: Any, layout: Layout) -> None:
        super().__init__()
        self.architecture, self.layout = architecture, layout

    def sample_inputs(self) -> dict[str, tuple[str, Tensor]]:
        """For each argument of `forward`, the name of its free first dimension and an example."""
        raise NotImplementedError
