# Each target first sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
OUT ?= out

SHELL := bash
RUN := . $(VENV)/bin/activate &&

# Nothing here talks to another machine. Humble knows only the second variable.
export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
ifeq ($(ROS_DISTRO),humble)
export ROS_LOCALHOST_ONLY := 1
endif

.PHONY: demo test test-bounds test-quickstart test-gpu lint benchmark stress

demo: $(VENV)/.demo
	@$(RUN) if python -c "import rclpy, vision_msgs" 2>/dev/null; then \
		rat demo --ros -o $(OUT)/demo; \
	else \
		echo "There is no ROS 2 here, so the demo runs offline."; \
		rat demo -o $(OUT)/demo; \
	fi

test: $(VENV)/.develop
	$(RUN) pytest $(TESTS)

# The tests that reach every kernel, again with an index out of range raising an error.
test-bounds: $(VENV)/.develop
	$(RUN) NUMBA_BOUNDSCHECK=1 pytest test/geometry test/tracking test/vision test/formats/test_cdr*.py

# docs/quickstart.md on Debian's own Python. It needs the packages in tools/debian-packages.txt.
test-quickstart: $(VENV)/.develop
	$(RUN) RAT_QUICKSTART=1 pytest test/node/test_quickstart.py

# In the Python that is active, since a Jetson's TensorRT and PyTorch come with its system. It needs
# only NumPy, Numba, ONNX Runtime, PyTorch, cuda-bindings and pytest, and not this package installed.
# RAT_GPU=stand-in puts the CPU in the GPU's place.
RAT_GPU ?= required
test-gpu: export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
test-gpu: export NUMBA_CACHE_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rat_tracker_ros
test-gpu:
	RAT_GPU=$(RAT_GPU) $(PYTHON) -m pytest --confcutdir=test/runtime test/runtime/test_hardware.py; \
		tested=$$?; $(PYTHON) benchmarks/gpu_speed.py && exit $$tested

lint: $(VENV)/.develop
	$(RUN) ruff check && ruff format --check && mypy && lint-imports

benchmark: $(VENV)/.develop $(PEERS)/.installed
	$(if $(RAT_DATA),,$(error Set RAT_DATA to the folder of benchmark data))
	$(RUN) python benchmarks/accuracy.py "$(RAT_DATA)" $(PEERS)
	$(RUN) python benchmarks/speed.py "$(RAT_DATA)" $(PEERS)
	$(RUN) python benchmarks/metres.py "$(RAT_DATA)" $(PEERS)
	$(RUN) python benchmarks/offline.py "$(RAT_DATA)" --minutes 6 60
	$(RUN) python benchmarks/node_latency.py $(PEERS)
	$(RUN) python benchmarks/assignment.py "$(RAT_DATA)"
	$(RUN) python benchmarks/features.py
	$(RUN) python benchmarks/node_features.py
	$(RUN) python benchmarks/node_fusion.py
	$(RUN) python benchmarks/ground_error.py "$(RAT_DATA)/KITTI"
	$(RUN) python benchmarks/camera.py "$(RAT_DATA)" --repeats 2
	$(RUN) python benchmarks/detectors.py
	$(RUN) python benchmarks/half_precision.py "$(RAT_DATA)"
	$(RUN) python benchmarks/gpu_speed.py

stress: $(VENV)/.develop
	$(RUN) pip install --quiet atheris
	$(RUN) python benchmarks/stress.py

$(VENV)/.created:
	PYTHON=$(PYTHON) tools/create_venv.sh $(VENV)
	touch $@

$(VENV)/.demo: setup.py | $(VENV)/.created
	$(RUN) pip install --quiet --editable ".[eval]"
	touch $@

# PyTorch comes first, so that TORCH can name a build smaller than the default one. PyPI's
# torchvision, which timm imports, cannot load its operators beside a CPU-only build. timm needs
# none of them, and 0.16 is a release that imports without them.
TORCH ?= torch==2.13.0
$(VENV)/.develop: setup.py tools/requirements-dev.txt | $(VENV)/.created
	$(RUN) pip install --quiet $(TORCH)
	$(RUN) pip install --quiet $(TORCH) --editable ".[all,test]" --requirement tools/requirements-dev.txt
	$(RUN) python -c "import torchvision" 2>/dev/null || \
		{ pip install --quiet requests && pip install --quiet --no-deps torchvision==0.16.2; }
	$(RUN) python -c "import cv_bridge" 2>/dev/null || pip install --quiet cv-bridge==1.13.0.post0
	touch $@ $(VENV)/.demo

$(PEERS)/.installed: benchmarks/requirements-peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --no-compile $(TORCH) --requirement $<
	$(PEERS)/bin/pip install --quiet --no-compile --no-deps boxmot==25.0.0
	touch $@
