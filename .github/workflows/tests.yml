name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    name: ${{ matrix.command }} on ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.13", command: test }
          - { os: windows-latest, python: "3.12", command: test }
          - { os: macos-latest, python: "3.12", command: test }
          - { os: ubuntu-latest, python: "3.11", command: lowest }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Make room for PyTorch's CUDA libraries
        if: runner.os == 'Linux'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Install OpenGL in software
        if: runner.os == 'Windows'
        uses: pyvista/setup-headless-display-action@v4
      - name: Install OpenMP for the tree libraries
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: python scripts/dev.py ${{ matrix.command }}
