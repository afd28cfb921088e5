name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths:
      - .ci/check_wheel.py
      - .ci/macos_openmp
      - .github/workflows/wheels.yml
      - meson.*
      - pyproject.toml
      - src_cython/**
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - run: pipx run twine check --strict dist/*
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/fastboost_trees-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v6
        with:
          name: dist-sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  # From the sdist, which proves that it is complete.
  wheels:
    name: ${{ matrix.platform }}
    needs: sdist
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: manylinux_x86_64, os: ubuntu-24.04 }
          - { platform: manylinux_aarch64, os: ubuntu-24.04-arm }
          - { platform: macosx_arm64, os: macos-15 }
          - { platform: macosx_x86_64, os: macos-15-intel }
          - { platform: win_amd64, os: windows-2025 }
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist-sdist
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'macOS'
      - run: python -m pip install "cibuildwheel~=4.4.0"
      - run: python -m cibuildwheel --output-dir wheelhouse ./*.tar.gz
        shell: bash
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.platform }}
          path: wheelhouse/*.whl
          if-no-files-found: error

  # The only job that may ask for a token, and it runs none of the project's code.
  publish:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: [sdist, wheels]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
