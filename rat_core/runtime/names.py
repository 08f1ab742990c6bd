"""The back ends' names. This imports nothing slow, so that `--help` can list them."""

from contextvars import ContextVar

from rat_core.errors import InputError

BACKENDS = ("auto", "cpu", "tensorrt", "cuda", "auto-fp16", "tensorrt-fp16")
# While a job runs in one of many processes, "auto" is the CPU: a CUDA context for each would
# fill the GPU's memory.
IN_WORKER = ContextVar("in_worker", default=False)


def parse_backend(name: str) -> tuple[str, str]:
    """The runtime and the precision that a name stands for in this process."""
    if name not in BACKENDS:
        raise InputError(f"there is no back end {name!r}; choose from {', '.join(BACKENDS)}")
    runtime, _, precision = name.partition("-")
    if runtime == "auto" and IN_WORKER.get():
        return "cpu", "fp32"
    return runtime, precision or "fp32"


def is_gpu(name: str) -> bool:
    """Whether a name asks for a GPU, as "auto" does not."""
    return parse_backend(name)[0] not in ("auto", "cpu")
