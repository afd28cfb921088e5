name: Benchmark comparison

on:
  pull_request:
    paths:
      - .ci/compare
      - .github/workflows/benchmark-compare.yml
      - asv_benchmarks/**
      - fastboost/**
      - meson.*
      - pyproject.toml
      - src_cython/**

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "asv~=0.6.6" virtualenv
      - run: asv machine --yes
        working-directory: asv_benchmarks
      # HEAD is the pull request merged into its base, so its first parent is that base.
      # asv looks up the branch in its configuration, which this checkout lacks.
      - run: git branch --force main origin/main
      - run: .ci/compare HEAD^ HEAD
