# A thin layer over CMakePresets.json. `make test PRESET=sanitize` tests under the sanitizers.
PRESET ?= release
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 120
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

# tools/setup puts what it takes from PyPI here.
export PATH := $(PATH):$(CURDIR)/.venv/bin

# Configures a preset from what is installed now, so that it does not matter which target ran before.
# Only `release` gets the Python package: a sanitized module would need a sanitized interpreter.
define configure
if .venv/bin/python -c 'import nanobind' 2>/dev/null; then \
  set -- "-DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python" -DQUARK_BUILD_PYTHON=$(if $(filter release,$(1)),ON,OFF); \
else \
  set -- -UPython_EXECUTABLE -DQUARK_BUILD_PYTHON=OFF; \
fi; cmake --preset $(1) --no-warn-unused-cli "$$@" $(CMAKE_FLAGS)
endef

# Configures, builds and tests a preset.
define check
@$(call configure,$(1))
cmake --build --preset $(1) --parallel $(JOBS)
ctest --preset $(1) --parallel $(JOBS)
endef

.PHONY: build install play demo test test-sanitized test-threads test-windows \
  test-windows-platform fuzz lint lint-windows dist

build:
	tools/setup
	@$(call configure,$(PRESET))
	cmake --build --preset $(PRESET) --parallel $(JOBS) --target quark

install:
	tools/setup
	@$(call configure,release)
	cmake --build --preset release --parallel $(JOBS) --target quark quark_library
	cmake --install build --prefix $(PREFIX)

play:
	$(MAKE) build PRESET=release
	build/bin/quark play

demo:
	$(MAKE) build PRESET=release
	build/bin/quark generate --controls models/demo/tour.json -o demo.mp4

test:
	tools/setup test
	$(call check,$(PRESET))

test-sanitized:
	tools/setup
	$(call check,sanitize-core)

# It leaves out the tests that take many steps, or the demo's.
test-threads: test
	$(MAKE) build PRESET=threads
	QUARK_PROGRAM=$(CURDIR)/build-threads/bin/quark PYTHONPATH=build/python TSAN_OPTIONS=halt_on_error=1 \
	  .venv/bin/python -m pytest tests/server/play_test.py tests/server/guards_test.py \
	  -k 'not (stalled or newcomer or stays_behind or turning_right or more_players)'

fuzz:
	tools/setup fuzz
	@$(call configure,fuzz)
	cmake --build --preset fuzz --parallel $(JOBS)
	cd build-fuzz && for target in safetensors config controls snapshot messages request picture; do \
	  bin/fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=10 corpus/$$target || exit; done

test-windows:
	tools/setup windows
	tools/windows/libraries
	$(call check,mingw)

test-windows-platform:
	tools/setup windows
	tools/windows/libraries platform
	$(call check,mingw-platform)

dist:
	tools/setup windows
	tools/windows/libraries
	$(MAKE) build PRESET=release
	$(MAKE) build PRESET=mingw
	tools/dist

lint:
	tools/setup lint
	@$(call configure,release)
	tools/lint

lint-windows:
	tools/setup windows
	tools/windows/libraries platform
	@$(call configure,mingw-platform)
	python3 tools/tidy.py --build build-windows-platform src/platform/windows src/platform/hash tests/platform_child
