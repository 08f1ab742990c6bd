"""One package for both pip and colcon. Its name, version and description are in package.xml."""

from glob import glob
from xml.etree import ElementTree

from setuptools import find_namespace_packages, setup

MANIFEST = ElementTree.parse("package.xml")
NAME = MANIFEST.findtext("name")

# Nothing here may need NumPy 2, which breaks Humble's cv_bridge. That rules out OpenCV's recent
# wheels, so a robot uses the OpenCV that comes with ROS.
REQUIRED = [
    "backports.zstd; python_version < '3.14'",
    "coverage>=7.6.1",  # unused, but Numba fails to import beside the older one that apt installs
    "lz4",
    "numba>=0.59,<0.69",  # rat_core/kernels uses its internals
    "numpy>=1.23",
    "onnxruntime>=1.17",
    # Later ones abort on a Jetson whose power mode switches cores off. 1.20 ends at Python 3.13.
    "onnxruntime<1.21; 'tegra' in platform_release and python_version < '3.14'",
    "platformdirs>=2.5",
    "pyyaml>=5.4",
    "rosbags>=0.11.9",
    "rosbags-image>=0.10.4",
    "scipy>=1.13",
    "tqdm>=4.60",
]
EXTRAS = {
    "train": [
        "onnx>=1.16",
        "onnxscript>=0.2",
        "safetensors>=0.4",
        "timm>=1.0.9",
        "torch>=2.9",
    ],
    "eval": [
        "jinja2>=3.0",
        "opencv-python>=4.5,<5",  # trackeval's choice; two OpenCV builds overwrite each other
        "optuna>=3.6",
        "trackeval>=1.3,<2",
    ],
    "cluster": [
        "distributed>=2024.1",
    ],
    # JetPack brings its own TensorRT, and PyPI has none for it. JetPack 6's driver is CUDA 12.
    "tensorrt": [
        "cuda-bindings>=12.8",
        "cuda-bindings<13; platform_machine == 'aarch64' and python_version == '3.10'",
        "onnx>=1.16",
        "tensorrt>=10.3,<12; platform_machine == 'x86_64'",
    ],
}
EXTRAS["paper"] = EXTRAS["train"] + EXTRAS["eval"] + ["matplotlib>=3.6", "scikit-learn>=1.3"]
EXTRAS["pretrained"] = [*EXTRAS["train"], "transformers>=4.51"]
EXTRAS["all"] = EXTRAS["paper"] + EXTRAS["cluster"] + EXTRAS["pretrained"]
TEST = ["hypothesis", "lap", "pandas", "pycocotools", "pytest>=8.4", "supervision"]

setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10",
    packages=find_namespace_packages(include=["rat_core*", f"{NAME}*"]),
    package_data={
        "rat_core.weights": ["*.onnx", "*.safetensors"],
        "": ["*.html", "*.css", "*.j2", "py.typed"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=REQUIRED,
    extras_require={**EXTRAS, "test": TEST},
    entry_points={
        "console_scripts": [
            "rat = rat_core.cli.main:main",
            "detector_node = rat_tracker_ros.detector_node:main",
            "fusion_node = rat_tracker_ros.fusion_node:main",
            "replay_node = rat_tracker_ros.replay_node:main",
            "tracker_node = rat_tracker_ros.tracker_node:main",
        ]
    },
    zip_safe=False,
)
