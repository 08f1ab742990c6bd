"""The `cuda` back end: the PyTorch network itself, with a CUDA graph for each size."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from rat_core.errors import GpuError
from rat_core.runtime.capture import Start, captured_if_possible
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.networks import load_network
from rat_core.runtime.padding import Launcher, Region
from rat_core.runtime.signature import Signature

WARM_UP_RUNS = 3  # libraries choose kernels and allocate in these, which cannot be captured


class TorchGpu:
    """A `padding.Gpu` in PyTorch. With `device="cpu"`, for tests, it pins and captures nothing."""

    def __init__(
        self, model: ModelFile, signature: Signature, precision: str, device: str = "cuda"
    ) -> None:
        self._device = torch.device(device)
        self._is_gpu = self._device.type == "cuda"
        if self._is_gpu and not torch.cuda.is_available():
            raise GpuError(f"PyTorch {torch.__version__} finds no CUDA GPU")
        self._network = load_network(model).requires_grad_(False).to(self._device)

    def prepare(self, inputs: Sequence[Region], outputs: Sequence[Region]) -> Launcher:
        host_in, host_out = (
            torch.zeros(regions[-1].stop, dtype=torch.uint8, pin_memory=self._is_gpu)
            for regions in (inputs, outputs)
        )
        device_in, device_out = (each.to(self._device, copy=True) for each in (host_in, host_out))
        arguments = [_within(device_in, region) for region in inputs]
        targets = [_within(device_out, region) for region in outputs]

        def enqueue() -> None:
            device_in.copy_(host_in, non_blocking=True)
            # Convolutions use TF32 by default, which would not agree with the CPU.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                results = self._network(*arguments)
            results = [results] if isinstance(results, Tensor) else results
            for target, result in zip(targets, results, strict=True):
                target.copy_(result)
            host_out.copy_(device_out, non_blocking=True)

        launch, is_captured = _launch_on_gpu(enqueue) if self._is_gpu else (enqueue, False)
        return Launcher(host_in.numpy(), host_out.numpy(), launch, is_captured)


def _within(buffer: Tensor, region: Region) -> Tensor:
    dtype = torch.from_numpy(np.empty(0, region.dtype)).dtype
    return buffer[region.start : region.stop].view(dtype).view(region.shape)


def _launch_on_gpu(enqueue: Callable[[], None]) -> tuple[Callable[[], None], bool]:
    """A call that runs `enqueue` and waits for it, and whether it does so by a CUDA graph."""
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()  # the weights and buffers came by another stream
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            enqueue()
    stream.synchronize()

    def capture(work: Start) -> Start:
        graph = torch.cuda.CUDAGraph()
        # The outer block restores the current stream, which a failed capture does not.
        with (
            torch.cuda.stream(stream),
            torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
        ):
            work()
        return graph.replay

    replay, is_captured = captured_if_possible(enqueue, capture)

    def launch() -> None:
        (replay if is_captured else enqueue)()  # naming `enqueue` keeps its tensors alive
        torch.cuda.current_stream().synchronize()

    return launch, is_captured
