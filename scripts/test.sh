#!/usr/bin/env bash
# Builds sotguard (see build.sh), then runs the GoogleTest binary and pytest, which gets the
# arguments. Tests that need Paddle, torch or JAX are skipped unless the environment has them.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/build.sh
source "${VENV:-.venv}/bin/activate"
ctest --test-dir "${BUILD_DIR:-build/dev}" --output-on-failure --no-tests=error
python -m pytest "$@"
