name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # PyPI's torch for Linux brings several gigabytes of CUDA libraries.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        targets: [lint test-core, test-parity, test-pure, test-cuda, test-clang, test-install]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: matrix.targets == 'test-cuda'
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends nvidia-cuda-toolkit g++-12
      - run: make ${{ matrix.targets }}
        env:
          # That release of nvcc takes no later g++.
          CXX: ${{ matrix.targets == 'test-cuda' && 'g++-12' || 'g++' }}

  wheels:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-14]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Its settings are in pyproject.toml.
      - run: pipx run "cibuildwheel>=3,<4" --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist

  pure-wheel:
    runs-on: windows-latest
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pipx run build
      - run: python -m pip install dist/*.whl pytest expecttest
      - run: python -m pytest -q tests/ops/test_values.py tests/bad_input
      - uses: actions/upload-artifact@v4
        with:
          name: sdist-and-pure-wheel
          path: dist
