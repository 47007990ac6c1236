name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash -el {0} # a login shell, so that the conda environment is active
    steps:
      - uses: actions/checkout@v4

      - uses: actions/setup-python@v5
        if: runner.os == 'Linux'
        with:
          python-version: "3.11"

      # The tests need OpenCL with double precision. On Linux, the extra `pocl` brings it.
      # conda-forge's drivers come with a PyOpenCL that is built to find them.
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os != 'Linux'
        with:
          environment-name: prp
          init-shell: bash
          create-args: >-
            python=3.11 pip pyopencl
            ${{ runner.os == 'Windows' && 'intel-opencl-rt' || 'pocl' }}

      - name: Install
        run: python -m pip install -e ".[pocl,test,lint]"

      - name: Test
        run: pytest -n 2

      - name: Lint
        if: runner.os == 'Linux'
        run: pre-commit run --all-files
