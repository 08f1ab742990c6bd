"""Optional packages: whether one is installed, and how to install it."""

from importlib.util import find_spec

# The extra in setup.py that brings each top-level package.
EXTRA_OF_PACKAGE = {
    **dict.fromkeys(("cv2", "jinja2", "optuna", "trackeval"), "eval"),
    **dict.fromkeys(("dask", "distributed"), "cluster"),
    **dict.fromkeys(("onnx", "onnxscript", "safetensors", "timm", "torch"), "train"),
    **dict.fromkeys(("huggingface_hub", "transformers"), "pretrained"),
    **dict.fromkeys(("matplotlib", "sklearn"), "paper"),
    **dict.fromkeys(("cuda", "tensorrt"), "tensorrt"),
}
_EXTRAS_THAT_NEED_NUMPY_2 = ("eval", "paper")


def is_installed(package: str) -> bool:
    """Whether a package, such as "torch" or "cuda.bindings", can be found. It is not imported."""
    return bool(find_spec(package.partition(".")[0]) and find_spec(package))


def install_command(package: str) -> str:
    """Return the command that installs a package of `EXTRA_OF_PACKAGE`.

    It never replaces NumPy 1, which a distribution's OpenCV and cv_bridge are built against.
    """
    import numpy as np  # too slow to load for `rat --help`

    extra = EXTRA_OF_PACKAGE[package.partition(".")[0]]
    if not np.__version__.startswith("1."):
        return f"pip install 'rat_tracker_ros[{extra}]'"
    if package == "cv2":
        return "pip install 'numpy<2' 'opencv-python<4.12'"
    if extra in _EXTRAS_THAT_NEED_NUMPY_2:
        return f"pip install '.[{extra}]' from the sources, in a separate venv, as it needs NumPy 2"
    return f"pip install 'numpy<2' 'rat_tracker_ros[{extra}]'"
