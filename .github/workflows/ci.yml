name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: Linux, runner: ubuntu-24.04, command: .ci/run}
          - {name: macOS, runner: macos-15, command: make test}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/quark-tidy
          key: ${{ matrix.runner }}-${{ github.sha }}
          restore-keys: ${{ matrix.runner }}-
      - run: CCACHE_DIR=~/.cache/ccache ${{ matrix.command }}
      # Tests of a GPU skip where there is none, so say whether there was.
      - run: build/bin/quark info
      - name: Compile the kernels with Apple's compiler
        if: runner.os == 'macOS'
        run: |
          build/bin/quark compile --target metal --emit msl -o kernels
          for kernel in kernels/*.metal; do
            xcrun metal -std=metal3.1 -fno-fast-math -c "$kernel" -o kernel.air
          done
