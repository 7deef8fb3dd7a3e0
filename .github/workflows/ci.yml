name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # The formatter's and the linter's verdicts depend on their versions, so this is the Debian release that they are
    # pinned by. It has no CUDA toolkit, so the stage that installs with pip compiles the kernels with NVIDIA's wheels.
    container: debian:12
    env:
      RNNTLAB_CUDA: pip
    timeout-minutes: 60
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && .ci/run
