# `demo` and `test` make their own environment. `gpu-check` uses the current one, and no network.
PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
BIN := $(VENV)/bin
OUT ?= benchmarks/results/gpu

.PHONY: demo test lint build gpu-check gpu-build gpu-test gpu-sanitise gpu-bench

demo: build
	$(BIN)/python -m examples.demo

# OpenMP's idle threads would otherwise spin on the cores that the other process needs.
test: lint
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile \
		--no-loadscope-reorder

lint: build $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror csrc/*/*.h csrc/*/*.c* tests/builds/emulator/*

build: $(VENV)/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade "pip>=25.1" "setuptools>=77" "$(TORCH)"
	$(BIN)/pip install --quiet --no-build-isolation --editable ".[mol]"
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --group dev
	touch $@

SANITISE = PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 \
	--kernel-name kernel_substring=graphattn
SMALL_CASES = $(PYTHON) -m pytest -q tests/kernels --ignore tests/kernels/test_fuzz.py -k

gpu-check: gpu-test gpu-bench gpu-sanitise

gpu-build:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	FORCE_CUDA=1 $(PYTHON) setup.py --quiet build_ext --inplace

gpu-test: gpu-build
	$(PYTHON) -m pyg_graphattn doctor
	$(PYTHON) -m pytest -q tests/kernels tests/ops tests/nn tests/models -k "cuda or captured"

gpu-sanitise: gpu-build
	$(SANITISE) --tool memcheck $(SMALL_CASES) "cuda and not float64 and not bfloat16"
	$(SANITISE) --tool racecheck $(SMALL_CASES) "cuda and (batches or scipys) and not scatter"

gpu-bench: gpu-build
	$(PYTHON) -m benchmarks gat graphormer bandwidth --device cuda --peers pyg compiled \
		--seconds 1 --out $(OUT)
