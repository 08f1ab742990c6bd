"""The `cuda` back end for graphs that have no PyTorch form: ONNX Runtime's CUDA provider."""

from collections.abc import Sequence

import numpy as np
import onnxruntime

from rat_core.errors import GpuError
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.padding import Launcher, Region
from rat_core.runtime.signature import Signature

PROVIDER = "CUDAExecutionProvider"


class OnnxGpu:
    """A `padding.Gpu` in ONNX Runtime, which makes its own copies to and from the device."""

    def __init__(self, model: ModelFile, signature: Signature, precision: str) -> None:
        if PROVIDER not in onnxruntime.get_available_providers():
            raise GpuError(f"{model.path} was not made by `rat`, so it needs onnxruntime-gpu")
        exact = {"use_tf32": "0"}  # TF32 would not agree with the CPU
        self._session = onnxruntime.InferenceSession(model.graph, providers=[(PROVIDER, exact)])
        if PROVIDER not in self._session.get_providers():  # it would fall back in silence
            raise GpuError("ONNX Runtime finds no CUDA GPU")

    def prepare(self, inputs: Sequence[Region], outputs: Sequence[Region]) -> Launcher:
        host_in, host_out = (np.zeros(each[-1].stop, np.uint8) for each in (inputs, outputs))
        feed = {region.name: region.within(host_in) for region in inputs}

        def launch() -> None:
            for region, values in zip(outputs, self._session.run(None, feed), strict=True):
                region.within(host_out)[...] = values

        return Launcher(host_in, host_out, launch, is_captured=False)
