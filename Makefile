# Each target sets up what it needs in .venv.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
SANITIZED := build/sanitized
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test standin gpu-check lint bench sweep example sanitize stress check-dist build clean
.SECONDARY:

demo: build
	$(BIN)/python docs/examples/demo.py

test: build standin $(VENV)/.group-test
	TENSORMOVE_TEST_GPU=standin $(BIN)/pytest $(ARGS)

# A CUDA driver that runs the kernels on the CPU, and PyCUDA on top of it.
standin: $(VENV)/.group-build $(VENV)/.group-cuda-tools
	$(MAKE) -s -j2 -f tests/standin/Makefile PYTHON=$(BIN)/python

# For a machine with a GPU and perhaps no network, so it uses $(PYTHON)'s own packages. WHEELS is a
# folder with any that are missing there.
GPU_CHECK := PYTHONPATH=$(CURDIR)/pkg:$(CURDIR)/build/gpu-site:$$PYTHONPATH TENSORMOVE_TEST_GPU=real
GPU_TESTS := $(wildcard tests/test_gpu_*.py) \
	$(patsubst %,tests/test_%.py,aliasing conversions elementwise indexing joins padding sparse trees)
gpu-check: PATH := $(subst $(CURDIR)/$(BIN):,,$(PATH))
gpu-check:
	$(if $(WHEELS),$(PYTHON) -m pip install -qU --no-index --no-deps -t build/gpu-site $(WHEELS)/*.whl)
	$(GPU_CHECK) $(PYTHON) setup.py -q build_ext --inplace
	$(GPU_CHECK) $(PYTHON) -m pytest -m gpu $(GPU_TESTS)
	for tool in memcheck racecheck; do \
	  $(GPU_CHECK) compute-sanitizer --tool $$tool --error-exitcode 1 --report-api-errors no \
	    $(PYTHON) -m pytest tests/test_gpu_operators.py || exit 1; \
	done
	$(GPU_CHECK) $(PYTHON) -m asv_benchmarks.compare 'gpu.*'

lint: $(VENV)/.group-build $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(find pyx -name '*.pyx' -o -name '*.pxd')
	$(BIN)/mypy

# ARGS picks groups or cases: make bench ARGS=dense
bench: build $(VENV)/.group-bench
	$(BIN)/python -m asv_benchmarks.compare $(ARGS)

sweep: build $(VENV)/.group-bench
	$(BIN)/python -m asv_benchmarks.sweep $(ARGS)

example: build $(VENV)/.group-examples
	$(BIN)/python docs/examples/pretrained_weights.py

# The tests under AddressSanitizer and UBSan. Cython's bounds checks are on in every build.
# Paddle mismatches new[] and delete at exit.
sanitize: standin $(VENV)/.group-test
	TENSORMOVE_SANITIZE=1 $(BIN)/python setup.py -q build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib
	PYTHONPATH=$(SANITIZED)/lib ASAN_OPTIONS=detect_leaks=0:alloc_dealloc_mismatch=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	$(BIN)/pytest --capture=sys -m 'not measures_memory' $(ARGS)

# A million mixed calls, a minute of races, and under the sanitizers a million fuzzed inputs.
stress:
	HYPOTHESIS_PROFILE=long $(MAKE) test ARGS='tests/test_stress.py -m measures_memory'
	HYPOTHESIS_PROFILE=long $(MAKE) sanitize ARGS=tests/test_stress.py

# Builds a wheel from the sdist, and runs the demo on it in a clean environment.
check-dist: $(VENV)/.group-dist
	rm -rf dist build/dist-venv
	$(BIN)/python -m build -q
	$(PYTHON) -m venv build/dist-venv
	build/dist-venv/bin/pip install -q dist/*.whl
	cd build && dist-venv/bin/python -I ../docs/examples/demo.py
	build/dist-venv/bin/python -Im tensormove
	diff -r cuda build/dist-venv/lib/*/site-packages/tensormove/cuda/kernels

build: $(VENV)/.group-build
	$(BIN)/python setup.py -q build_ext --inplace

$(VENV)/.group-%: pyproject.toml | $(VENV)/.created
	$(BIN)/pip install -q --group $*
	touch $@

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'pip>=25.1'
	echo $(CURDIR)/pkg > $$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/checkout.pth
	touch $@

clean:
	rm -rf build dist $$(find pkg -name '*.so')
