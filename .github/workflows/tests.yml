name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checkout:
    name: Everything, on Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    # Other vendors' drivers are tried only on Debian, from whose packages they come.
    container:
      image: python:${{ matrix.python }}-bookworm
      options: --init
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12"]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  alone:
    name: ${{ matrix.package }}, with only its own dependencies
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        package: [numba-vulkan, nv-autotune, nv-compiler, nv-runtime]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: ./dev alone ${{ matrix.package }}

  elsewhere:
    # These runners have no GPU, so they install the packages and test what needs no device.
    name: Without a device, on ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    defaults:
      run:
        shell: bash
    env:
      NV_RUNTIME_VALIDATE: "0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ./packages/* mpmath pytest pytest-timeout
      - run: python -m pytest packages/nv-autotune packages/nv-compiler/tests/test_passes.py
