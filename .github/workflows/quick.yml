# The tests that need no window, on the systems that .ci/run does not cover.
name: quick

on: [push, pull_request]

permissions:
  contents: read

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -e ".[test]"
      - run: pytest -q -n auto --dist loadfile -m "not slow" @tests/quick.txt
        shell: bash
        env:
          OMP_NUM_THREADS: "1"
          PYTHONUTF8: "1"
