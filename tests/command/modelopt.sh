#!/usr/bin/env bash
# Runs ModelOpt's command lines: modelopt.sh PROGRAM DEMO_FOLDER HAS_RUNTIME
set -uo pipefail
qfuse=$1 demo=$2 has_runtime=$3
trtexec=$(cd "$(dirname "$0")" && pwd)/trtexec
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" && cp "$demo"/{fashion.onnx,ranges.cache,calibration.npy} . || exit 1
failures=0

fail() {
  echo "FAILED: $*"
  failures=$((failures + 1))
}

# expect EXIT_CODE TEXT WORDS...
expect() {
  local code=$1 text=$2 said
  shift 2
  said=$("$qfuse" --onnx_path fashion.onnx "$@" 2>&1)
  [[ $? == "$code" && $said == *"$text"* ]] || fail "qfuse $* said: $said"
}

cache=(--calibration_cache_path ranges.cache --high_precision_dtype fp32)
expect 0 "7 of 8 layers" "${cache[@]}" --output_path plain.onnx
expect 0 "is not written" "${cache[@]}" --output_path harmless.onnx --calibration_eps cpu cuda:0 trt \
  --calibrate_per_node --dq_only --keep_intermediate_files --log_level=ERROR --log_file log.txt \
  --passes concat_elimination --trt_rtx_backend abi --mha_accumulation_dtype fp32 --disable_mha_qdq \
  --use_zero_point True --model_id name --trust_remote_code --input_shapes_profile '[{}]' \
  --autotune_timing_runs 3 --trt_plugins a.so b.so
cmp -s plain.onnx harmless.onnx || fail "a harmless flag changed the model"
expect 2 "--direct_io_types: the model's inputs" "${cache[@]}" --direct_io_types
expect 2 "--trt_plugins_precision" "${cache[@]}" --trt_plugins_precision Op:fp16
expect 2 "concat_elimination" "${cache[@]}" --passes other
expect 2 "int4" "${cache[@]}" --calibration_method rtn_dq
expect 2 "--calibration-data" --quantize_mode int8

# The rules leave the Gemm float, since it has one row.
expect 0 "8 of 8 layers" "${cache[@]}" --op_types_to_quantize Conv Gemm
grep -v '^image:' ranges.cache >gaps.cache
expect 0 "6 of 8 layers" --calibration_cache_path gaps.cache --high_precision_dtype fp32
"$qfuse" quantize fashion.onnx --target tensorrt --calibration-cache gaps.cache 2>/dev/null &&
  fail "a gap in a cache passed without --allow-cache-gaps"

expect 0 "7 of 8 layers" "${cache[@]}" --simplify --opset 17 --override_shapes image:1x1x28x28 \
  --use_external_data_format --output_path outside.onnx
compgen -G 'outside.onnx?*' >/dev/null || fail "the weights have no file of their own"
expect 1 "does not fit input 'image'" "${cache[@]}" --override_shapes image:1x3x28x28
expect 1 "'picture'" "${cache[@]}" --override_shapes picture:1x1x28x28

mkdir bin && ln -s "$trtexec" bin/trtexec
tuning=(--autotune quick --autotune_use_trtexec --autotune_schemes_per_region 0 --autotune_output_dir tuning)
rm -f fashion.quant.onnx
PATH=$work/bin:$PATH TRTEXEC_WARNING="no clocks" expect 0 "warning: trtexec: no clocks" "${cache[@]}" \
  "${tuning[@]}" --autotune_trtexec_args "--iterations=5 --noDataTransfers"
[ -s fashion.quant.onnx ] && [ -s tuning/autotuner_state.yaml ] || fail "--autotune left no model or state"

if [ "$has_runtime" = 1 ]; then
  expect 0 "Checked on" --quantize_mode=int8 --calibration_data=calibration.npy \
    --calibration_method=entropy --output_path=half.onnx
  grep -q /float16 half.onnx || fail "the rest is not float16 by default"
  expect 0 "drawn feeds" --calibration_cache_path ranges.cache --output_path cached.onnx
  grep -q /float16 cached.onnx || fail "nothing is float16 with a cache"
  expect 0 "Checked on" --quantize_mode fp8 --calibration_data_path calibration.npy \
    --op_types_to_exclude_fp16 Gemm
  expect 1 "'Gem'" --calibration_data_path calibration.npy --op_types_to_exclude_fp16 Gem
  expect 0 "for tensorrt" --quantize_mode int4 --calibration_method rtn_dq
fi
exit $((failures > 0))
