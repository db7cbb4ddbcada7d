# Builds and tests one abi3 wheel a platform. A tag such as v0.1.0 also publishes them, once PyPI trusts this workflow.
name: Release

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test -f "dist/percepfuse-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v6
        with:
          name: dist-sdist
          path: dist/*.tar.gz

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # Homebrew's runtime is built for the runner's macOS, and conda-forge's for older ones too.
      - name: Install OpenMP's runtime
        if: runner.os == 'macOS'
        run: |
          brew install micromamba
          micromamba create --yes --prefix /tmp/openmp --channel conda-forge llvm-openmp=18
      - run: python -m pip install "cibuildwheel>=4.4,<5"
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.os }}
          path: dist/*.whl

  publish:
    if: github.ref_type == 'tag'
    needs: [sdist, wheels]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
