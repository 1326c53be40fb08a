# A thin layer over CMakePresets.json. `make test PRESET=sanitize` tests under the sanitizers.
PRESET ?= release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

# tools/setup puts what it takes from PyPI here.
export PATH := $(PATH):$(CURDIR)/.venv/bin

.PHONY: build demo test lint configure

build: configure
	cmake --build --preset $(PRESET) --parallel $(JOBS) --target quark

demo:
	tools/setup
	$(MAKE) build PRESET=release
	build/bin/quark generate --controls models/demo/tour.json -o demo.mp4

test:
	tools/setup test
	$(MAKE) configure
	cmake --build --preset $(PRESET) --parallel $(JOBS)
	ctest --preset $(PRESET) --parallel $(JOBS)

lint:
	tools/setup lint
	$(MAKE) configure PRESET=release
	tools/lint

configure:
	cmake --preset $(PRESET) $(CMAKE_FLAGS)
