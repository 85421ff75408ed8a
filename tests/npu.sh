#!/usr/bin/env bash
# Runs the NPU example's own command: npu.sh PROGRAM DEMO_FOLDER
set -euxo pipefail
npu=$1 model=$2/fashion.onnx samples=$2/calibration.npy
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$npu" explain "$model" --node-mode /classifier/Gemm=int16 >plan.txt
grep -q "int16, symmetric, power of two" plan.txt
"$npu" quantize "$model" --calibration-data "$samples" -o mixed.onnx --min-sqnr 33 2>&1 |
  grep -E "8 of 8 layers quantized \([0-9] int8, [0-9] int16\)"
"$npu" calibrate "$model" --calibration-data "$samples" -o model.stats
"$npu" quantize "$model" --calibration-stats model.stats --calibration-data "$samples" -o npu.onnx \
  --report report.json
grep -q '"target": "npu"' report.json
grep -q '"quantized_layers": 8' report.json
grep -Eq '"sqnr_db": [2-9][0-9]\.' report.json
