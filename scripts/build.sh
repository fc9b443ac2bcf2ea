#!/usr/bin/env bash
# Makes a virtual environment and installs sotguard in it, editable, with the GoogleTest binary.
# Running it again rebuilds only what has changed. Arguments go to `pip install`.
#
#   PYTHON     the interpreter (python3)
#   VENV       the environment (.venv)
#   BUILD_DIR  CMake's directory (build/dev)
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}

[[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
source "$venv/bin/activate"
pip install --quiet "pip>=25.1"
pip install --quiet --group build --group test

# Where this cannot provide GoogleTest, CMake downloads it.
if [[ $EUID == 0 && ! -e /usr/include/gtest/gtest.h ]] && command -v apt-get >/dev/null; then
  apt-get update -qq && apt-get install -qq --no-install-recommends libgtest-dev || true
fi

echo "Building sotguard"
pip install --quiet --no-build-isolation --editable . \
  -C build-dir="${BUILD_DIR:-build/dev}" -C cmake.define.SOTGUARD_BUILD_TESTS=ON "$@"
