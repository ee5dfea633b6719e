name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install -c requirements/constraints.txt -e ".[dev]"
      - if: runner.os == 'Linux'
        run: ruff check . && ruff format --check . && .ci/typecheck
      - if: runner.os == 'Linux'
        run: |
          .ci/javascript "$RUNNER_TEMP/javascript"
          .ci/browser "$RUNNER_TEMP/packages"
          printf '%s\n' "ZOO_WEB_PACKAGES=$RUNNER_TEMP/packages" ZOO_TEST_BROWSER=required >> "$GITHUB_ENV"
      - run: pytest
      - if: runner.os == 'Linux'
        run: pytest -m matrix --dist load tests/architectures/test_conformance.py
      - if: runner.os == 'Linux'
        run: python -m tests.counts --quick && python -m benchmarks --quick

  environments:
    strategy:
      fail-fast: false
      matrix:
        script: [lowest, installs]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/${{ matrix.script }}
