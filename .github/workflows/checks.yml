name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_call: # a release runs these checks first
  schedule:
    - cron: "17 5 * * 1" # dependencies change even when scrrr does not

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.check }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        check: [tests, lint, install, docs]
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the install check clones this checkout
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: bash .ci/run ${{ matrix.check }}
      - if: matrix.check == 'docs'
        uses: actions/upload-artifact@v7
        with:
          name: manual
          path: docs/_build/html

  platform:
    name: tests on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    env:
      MPLBACKEND: agg
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - run: python -m pip install -e ".[test]"
      - run: python -m pytest -q -n auto
