PYTHON ?= python3
BIN := .venv/bin
# The torch of the demo. For another build: TORCH="torch --index-url URL".
TORCH ?= torch==2.13.0
# Tests and benchmarks run the encoders too, whose torchvision is built for one torch.
TORCH_AND_VISION ?= torch==2.14.1 torchvision==0.29.1

# On Linux without a display, windows open on a virtual one.
HEADLESS := $(and $(filter Linux,$(shell uname -s)),$(if $(DISPLAY)$(WAYLAND_DISPLAY),,yes))
XVFB := xvfb-run -a -s "-screen 0 1920x1080x24"
# Tests move the mouse and take the focus, so they get a screen of their own where there is one.
OWN_SCREEN = $(if $(shell command -v xvfb-run),env -u WAYLAND_DISPLAY $(XVFB))

# The tests import a small part of what they install, and compiling the rest takes minutes.
# So they install with uv, which compiles nothing, and Python must keep what it compiles on the way.
unexport PYTHONDONTWRITEBYTECODE
INSTALL = $(BIN)/pip install

.PHONY: demo quick test lowest gpu test-quick test-windows test-rest kernels lint benchmark system-packages browser

demo: system-packages .venv/.with-all
ifeq ($(HEADLESS),yes)
	$(XVFB) $(BIN)/napari-ttis demo --screenshot demo.png --overwrite
	@echo "There is no display, so the demo was saved as $(CURDIR)/demo.png"
else
	$(BIN)/napari-ttis demo
endif

# The linters, beside the tests that need no window, browser, download, real slide or worker process.
quick: system-packages .venv/.with-test
	$(MAKE) --jobs=2 --keep-going --output-sync test-quick lint

# The demo, the encoders, commands and studies take seconds a test, so they are left to `make test`.
BROAD := tests/demo tests/encoding tests/cli tests/cohort tests/manual tests/test_docs.py
test-quick:
	env -u TTIS_TEST_DATA OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile -m "not slow" \
		@tests/quick.txt $(BROAD:%=--ignore=%)

# Two halves at once, each on its own screen and with one thread, or they would starve each other.
test:
	$(MAKE) --jobs=2 .venv/.with-test browser
	OMP_NUM_THREADS=1 $(MAKE) --jobs=2 --keep-going lint test-windows test-rest

# The same tests on the oldest versions that pyproject.toml allows, in an environment of their own.
LOWEST := .venv/lowest
lowest: browser | $(BIN)/pip
	$(BIN)/pip install uv
	$(BIN)/uv venv --clear --seed --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --python $(LOWEST) --resolution lowest-direct -r pyproject.toml \
		--extra all --extra cluster --extra encoders
	$(BIN)/uv pip install --python $(LOWEST) -e ".[test]"
	OMP_NUM_THREADS=1 $(MAKE) --jobs=2 --keep-going BIN=$(LOWEST)/bin test-windows test-rest

# numba keeps what it compiles. Without this step, both halves would compile the same kernels.
kernels:
	$(BIN)/python -c "from napari_ttis.workspace.explore.warm_up import start_warm_up; start_warm_up().join()"

# The halves are about equally long. The tests that share the demo, or the encoders' imports, stay together.
WITH_WINDOWS := tests/gui tests/cli/test_commands.py tests/demo tests/manual tests/review tests/encoding
test-windows: kernels
	$(OWN_SCREEN) $(BIN)/pytest $(WITH_WINDOWS)

test-rest: kernels
	$(OWN_SCREEN) $(BIN)/pytest $(WITH_WINDOWS:%=--ignore=%)

lint: .venv/.with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/npe2 validate src/napari_ttis/napari.yaml --imports

benchmark: system-packages .venv/.with-benchmark
	$(OWN_SCREEN) $(BIN)/python -m benchmarks $(PARTS)

# It installs nothing, and takes the Python at hand if there is no .venv. It needs no napari.
GPU_PYTHON = PYTHONPATH=src $(or $(wildcard $(BIN)/python),$(PYTHON))
gpu:
	@$(GPU_PYTHON) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch finds no CUDA GPU.')"
	$(GPU_PYTHON) -m pytest -q tests/core tests/models -k cuda
	$(GPU_PYTHON) -m benchmarks cuda cuda-peer models evidence

system-packages:
	@sh .ci/system-packages $(PYTHON)

# The report's tests drive Chromium. Ubuntu has it only as a snap, so there it is left to you.
browser: system-packages
	@if grep -qsx ID=debian /etc/os-release; then sh .ci/system-packages $(PYTHON) "chromium fonts-liberation poppler-utils"; fi

# Python's packages are installed beside the system's, unless venv itself is one of those.
$(BIN)/pip: | $(shell $(PYTHON) -c "import ensurepip" 2>/dev/null || echo system-packages)
	$(PYTHON) -m venv .venv

.venv/.torch: | $(BIN)/pip
	$(BIN)/pip install $(TORCH)
	@touch $@

# It stands for .torch too, so that a later demo leaves the pair as it is.
.venv/.torchvision: | $(BIN)/pip
	$(INSTALL) $(TORCH_AND_VISION)
	@touch $@ .venv/.torch

.venv/.with-all: .venv/.torch
.venv/.with-test .venv/.with-benchmark: .venv/.torchvision
.venv/.with-test: INSTALL = sh .ci/uv-install $(BIN)
.venv/.with-%: pyproject.toml
	$(INSTALL) -e ".[$*]"
	@touch $@
