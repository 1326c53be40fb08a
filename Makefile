# A thin layer over CMakePresets.json. `make test PRESET=sanitize` tests under the sanitizers.
PRESET ?= release
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

# tools/setup puts what it takes from PyPI here.
export PATH := $(PATH):$(CURDIR)/.venv/bin

# A sanitized module would need a sanitized interpreter.
WITH_PYTHON = -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python -DQUARK_BUILD_PYTHON=$(if $(filter release,$(PRESET)),ON,OFF)

.PHONY: build install play demo test lint

build:
	cmake --preset $(PRESET) $(CMAKE_FLAGS)
	cmake --build --preset $(PRESET) --parallel $(JOBS) --target quark

install:
	cmake --preset release $(CMAKE_FLAGS)
	cmake --build --preset release --parallel $(JOBS) --target quark quark_library
	cmake --install build --prefix $(PREFIX)

play:
	tools/setup
	$(MAKE) build PRESET=release
	build/bin/quark play

demo:
	tools/setup
	$(MAKE) build PRESET=release
	build/bin/quark generate --controls models/demo/tour.json -o demo.mp4

test:
	tools/setup test
	cmake --preset $(PRESET) $(WITH_PYTHON) $(CMAKE_FLAGS)
	cmake --build --preset $(PRESET) --parallel $(JOBS)
	ctest --preset $(PRESET) --parallel $(JOBS)

lint:
	tools/setup lint
	cmake --preset release $(WITH_PYTHON) $(CMAKE_FLAGS)
	tools/lint
