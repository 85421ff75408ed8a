#!/usr/bin/env bash
# Runs the command as a user would: command.sh PROGRAM DEMO_FOLDER HAS_RUNTIME
set -uo pipefail
qfuse=$1 demo=$2 has_runtime=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" && cp "$demo/fashion.onnx" "$demo/ranges.cache" . || exit 1
failures=0

fail() {
  echo "FAILED: $*"
  failures=$((failures + 1))
}

# expect EXIT_CODE TEXT WORDS...
expect() {
  local code=$1 text=$2 said
  shift 2
  said=$("$qfuse" "$@" 2>&1)
  [[ $? == "$code" && $said == *"$text"* ]] || fail "qfuse $* said: $said"
}

cache=(--calibration-cache ranges.cache)
expect 0 "8 of 8 layers" quantize fashion.onnx "${cache[@]}"
expect 0 "" quantize fashion.onnx "${cache[@]}" -o again.onnx --quiet
cmp -s fashion.quant.onnx again.onnx || fail "two runs give different bytes"
expect 0 "no layer is quantized" quantize fashion.onnx "${cache[@]}" -o none.onnx --op-types-to-quantize Relu
expect 0 "" lower again.onnx -o lowered.onnx --channels-last
expect 0 "" simplify fashion.onnx -o simple.onnx
expect 0 '"rule": "residual"' explain fashion.onnx --target tensorrt --json --dot plan.dot
grep -q "subgraph cluster" plan.dot || fail "the picture has no partition"
expect 0 "op-types-to-exclude" explain fashion.onnx --calibration-shapes image:1x1x28x28 --op-types-to-exclude Relu

# ModelOpt's command lines.
expect 0 "for tensorrt" --onnx_path=fashion.onnx --quantize_mode int8 --calibration_cache_path ranges.cache \
  --output_path trt.onnx --op_types_to_quantize Conv Gemm
expect 0 "every-operator" explain --onnx_path fashion.onnx --target_dla
expect 2 "--high_precision_dtype" --onnx_path fashion.onnx "${cache[@]}" --high_precision_dtype fp16
expect 2 "int8 only" --onnx_path fashion.onnx --quantize_mode fp8

expect 2 "" frobnicate
expect 2 "--target" explain fashion.onnx --target gpu
expect 2 "image:1y2" explain fashion.onnx --calibration-shapes image:1y2
expect 1 "missing.onnx" explain missing.onnx
expect 1 "'typo'" explain fashion.onnx --nodes-to-exclude typo
ln -s fashion.onnx link.onnx
expect 1 "it is the input" quantize fashion.onnx "${cache[@]}" -o link.onnx
expect 1 "it is the input" simplify fashion.onnx -o ./fashion.onnx
expect 1 "it is the input" explain fashion.onnx --dot fashion.onnx
# The cache fits under this limit on the size of a file, and the model does not.
echo earlier >kept.cache
(ulimit -f 64 && "$qfuse" quantize fashion.onnx "${cache[@]}" -o big.onnx --write-calibration-cache kept.cache) \
  2>/dev/null && fail "a model was written past the limit"
[ "$(cat kept.cache)" = earlier ] || fail "a failed save replaced the cache"
cmp -s fashion.onnx "$demo/fashion.onnx" || fail "the input was changed"

samples=(--calibration-data "$demo/calibration.npy")
if [ "$has_runtime" = 1 ]; then
  expect 0 "" calibrate fashion.onnx "${samples[@]}" -o fashion.stats
  expect 0 "8 of 8 layers" quantize fashion.onnx --calibration-stats fashion.stats -o stats.onnx
  expect 0 "8 layers run on integers" quantize fashion.onnx "${samples[@]}" -o checked.onnx --report report.json
  grep -q '"integer_layers": 8' report.json || fail "the report has no count of integer layers"
  expect 0 "has not been run" quantize fashion.onnx "${samples[@]}" -o unchecked.onnx --no-check
  cmp -s checked.onnx unchecked.onnx || fail "the check changed a sound model"
  expect 0 "Checked on 4 feeds" quantize fashion.onnx "${cache[@]}" "${samples[@]}" -o cached.onnx
  expect 1 "would both go" quantize fashion.onnx "${samples[@]}" -o same.onnx --report same.onnx
  expect 0 "logits" compare fashion.onnx stats.onnx --data "$demo/calibration.npy"
else
  expect 1 "ONNX Runtime" quantize fashion.onnx "${samples[@]}"
fi
exit $((failures > 0))
