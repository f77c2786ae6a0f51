#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The Python package, as `make python` built it.
set -euo pipefail

PYTHONPATH=$(realpath "${BUILD:-build}/python")
export PYTHONPATH PYTHONDONTWRITEBYTECODE=1 PEER=${BUILD:-build}/selftests/python-peer
exec /usr/bin/python3 -X faulthandler selftests/python/cases/tap.py
