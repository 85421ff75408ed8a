#!/usr/bin/env bash
# Compiles and runs results for Qualcomm's NPU: run.sh QFUSE RANDOM_GRAPHS DEMO_FOLDER
set -euo pipefail
here=$(dirname "$0")
if ! packages=$(bash "$here/install.sh" python3); then
  echo "NOT CHECKED: onnxruntime-qnn cannot be installed here, so nothing was compiled for the NPU"
  exit 77
fi
ORT_DISABLE_TELEMETRY=1 PYTHONPATH=$packages python3 -B "$here/emulate.py" "$@"
