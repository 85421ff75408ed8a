#!/usr/bin/env bash
# Runs the command as a user would: command.sh PROGRAM DEMO_FOLDER HAS_RUNTIME EXTENDED_PROGRAM
set -uo pipefail
qfuse=$1 demo=$2 has_runtime=$3 extended=$4
tests=$(cd "$(dirname "$0")" && pwd)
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

expect 0 "" quantize fashion.onnx --size 1MiB -o roomy.onnx
expect 1 "is out of reach: the least is" quantize fashion.onnx --size 1kB -o tiny.onnx
expect 2 "is no size" quantize fashion.onnx --size 3parsecs
expect 1 "is given as state" quantize fashion.onnx --state nothing=image
expect 1 "is given as state" calibrate fashion.onnx --data any.npz -o any.stats --state nothing=image
expect 1 "is given as state" compare fashion.onnx simple.onnx --data any.npz --state nothing=image

# A folder keeps its names and its other files, but not the float data. It appears whole or not at all.
mkdir -p folder/onnx folder/.git && echo words >folder/tokenizer.json && echo old >folder/.git/HEAD
expect 1 "there is no .onnx file" quantize folder
expect 0 "" simplify fashion.onnx -o folder/first.onnx
expect 0 "" quantize fashion.onnx -o folder/onnx/second.onnx --quantize-mode float --use-external-data-format
expect 0 "onnx/second.onnx for onnxruntime" quantize folder/ --report folder.json
[ "$(cd folder.quant && find . -type f | sort | xargs)" = "./first.onnx ./onnx/second.onnx ./tokenizer.json" ] ||
  fail "the folder holds $(find folder.quant -type f)"
grep -q '"file": "first.onnx"' folder.json || fail "the report does not name the folder's models"
expect 1 "is no empty folder" quantize folder
expect 1 "lies within" quantize folder -o folder/inner
expect 1 "is one of the inputs" quantize folder -o other --report folder/tokenizer.json
expect 1 "out of reach" quantize folder -o other --size 1kB
[ -z "$(find . -name other -o -name '.qfuse-*')" ] || fail "a refused folder left files behind"

# ModelOpt's command lines.
expect 0 "for tensorrt" --onnx_path=fashion.onnx --quantize_mode int8 --calibration_cache_path ranges.cache \
  --output_path trt.onnx --op_types_to_quantize Conv Gemm
expect 0 "every-operator" explain --onnx_path fashion.onnx --target_dla
expect 2 "--direct_io_types" --onnx_path fashion.onnx "${cache[@]}" --direct_io_types
expect 1 "has no mode 'dynamic'" --onnx_path fashion.onnx --quantize_mode dynamic

# The modes that need no samples.
expect 2 "dynamic, int8-weights, int4" quantize fashion.onnx --quantize-mode int8
expect 2 "--calibration-data" quantize fashion.onnx --target tensorrt
expect 0 "int8-weights" quantize fashion.onnx -o plain.onnx
grep -aq "qfuse [0-9.]* for onnxruntime, auto" plain.onnx || fail "the metadata does not name qfuse"
expect 2 "neither 'none' nor a number" quantize fashion.onnx --min-sqnr 2O
expect 0 "1 dynamic" quantize fashion.onnx --quantize-mode dynamic -o dynamic.onnx --report dynamic.json
tr -d ' \n' <dynamic.json | grep -q '"layers_by_mode":{"dynamic":1' || fail "the report has no count by mode"
expect 0 '"mode": "int4"' explain fashion.onnx --json --quantize-mode int4 --block-size 16
expect 0 "node-mode" explain fashion.onnx --node-mode /stem=float
expect 1 "blocks of 48" quantize fashion.onnx --quantize-mode int4 --block-size 48
expect 2 "no mode 'int3'" quantize fashion.onnx --quantize-mode int3
expect 2 "NODES=MODE" quantize fashion.onnx --node-mode int4
expect 2 "--calibration-data" quantize fashion.onnx --quantize-mode int4 --effort best

expect 2 "" frobnicate
expect 2 "--target" explain fashion.onnx --target gpu
expect 2 "image:1y2" explain fashion.onnx --calibration-shapes image:1y2
expect 1 "missing.onnx" explain missing.onnx
expect 1 "'typo'" explain fashion.onnx --nodes-to-exclude typo
expect 1 "'[typo,x]'" explain fashion.onnx --nodes-to-exclude '[typo,x]'
expect 1 "'{}'" explain fashion.onnx '--nodes-to-exclude={}'
expect 1 "at most 25" quantize fashion.onnx "${cache[@]}" --opset 26
printf 'TRT-8601-EntropyCalibration2\nimage: 3c010204\n' >gaps.cache
expect 1 "" quantize fashion.onnx --calibration-cache gaps.cache -o gaps.onnx
expect 0 "its range is unknown" quantize fashion.onnx --calibration-cache gaps.cache -o gaps.onnx --allow-cache-gaps
ln -s fashion.onnx link.onnx
expect 1 "it is the input" quantize fashion.onnx "${cache[@]}" -o link.onnx
expect 1 "it is the input" simplify fashion.onnx -o ./fashion.onnx
expect 1 "it is the input" explain fashion.onnx --dot fashion.onnx
cp "$demo/calibration.npy" mine.npy
mine=(--calibration-data mine.npy)
expect 1 "one of the inputs" explain fashion.onnx "${mine[@]}" --dot mine.npy
expect 1 "one of the inputs" simplify fashion.onnx "${mine[@]}" -o mine.npy
expect 1 "one of the inputs" lower again.onnx "${mine[@]}" -o mine.npy
expect 1 "one of the inputs" quantize fashion.onnx "${mine[@]}" --quantize-mode int4 --calibration-method rtn_dq \
  --report mine.npy
cmp -s mine.npy "$demo/calibration.npy" || fail "the samples were changed"
# The cache fits under this limit on the size of a file, and the model does not.
echo earlier >kept.cache
(ulimit -f 64 && "$qfuse" quantize fashion.onnx "${cache[@]}" -o big.onnx --write-calibration-cache kept.cache) \
  2>/dev/null && fail "a model was written past the limit"
[ "$(cat kept.cache)" = earlier ] || fail "a failed save replaced the cache"
cmp -s fashion.onnx "$demo/fashion.onnx" || fail "the input was changed"

samples=(--calibration-data "$demo/calibration.npy")
if [ "$has_runtime" = 1 ]; then
  expect 0 "Checked on 4 drawn feeds" quantize fashion.onnx --quantize-mode int4 -o drawn.onnx
  expect 0 "Checked on 4 drawn feeds" quantize fashion.onnx "${cache[@]}" -o drawn.onnx
  expect 0 "Checked on 4 drawn feeds" simplify fashion.onnx -o drawn.onnx --passes all
  expect 0 "Checked on 4 feeds" lower again.onnx -o drawn.onnx "${samples[@]}"
  expect 0 "has not been run" lower again.onnx -o drawn.onnx --no-check
  expect 0 "" calibrate fashion.onnx "${samples[@]}" -o fashion.stats
  expect 0 "8 of 8 layers" quantize fashion.onnx --calibration-stats fashion.stats -o stats.onnx
  expect 0 "held-out feeds: SQNR" quantize fashion.onnx "${samples[@]}" -o one.onnx --threads 1
  expect 0 "(floor 20), top-1 agreement" quantize fashion.onnx "${samples[@]}" -o two.onnx --threads 2
  cmp -s one.onnx two.onnx || fail "the threads changed the model"
  expect 0 "Checked on 128 held-out" quantize fashion.onnx "${samples[@]}" --validation-data "${samples[1]}" --cpu avx2
  expect 1 "the model's outputs are" quantize fashion.onnx "${samples[@]}" --judged-outputs nothing
  int8=("${samples[@]}" --quantize-mode int8)
  expect 0 "8 layers run on integers" quantize fashion.onnx "${int8[@]}" -o checked.onnx --report report.json
  grep -q '"integer_layers": 8' report.json || fail "the report has no count of integer layers"
  expect 0 "has not been run" quantize fashion.onnx "${int8[@]}" -o unchecked.onnx --no-check
  cmp -s checked.onnx unchecked.onnx || fail "the check changed a sound model"
  expect 0 "held-out feeds" quantize fashion.onnx "${cache[@]}" "${samples[@]}" -o cached.onnx
  expect 0 "held-out feeds" quantize fashion.onnx --quantize-mode dynamic "${samples[@]}" -o seen.onnx
  [ "$(wc -c <seen.onnx)" = "$(wc -c <dynamic.onnx)" ] || fail "samples changed more than the rounding"
  expect 0 "8 layers run on integers" quantize fashion.onnx "${int8[@]}" -o vnni.onnx --cpu vnni
  cmp -s vnni.onnx checked.onnx && fail "--cpu vnni changed no weight"
  expect 2 "--effort best" quantize fashion.onnx "${samples[@]}" --float-budget 5
  expect 1 "or another output" quantize fashion.onnx "${samples[@]}" -o same.onnx --report same.onnx
  expect 0 "logits" compare fashion.onnx stats.onnx --data "$demo/calibration.npy"
else
  expect 1 "ONNX Runtime" quantize fashion.onnx "${samples[@]}"
fi

# The released command wrote these states. A search that resumes one finds every trial in it.
brief=(-o tuned.onnx --schemes-per-region 2 --timing-runs 4 --warmup-runs 1)
trtexec=(--trtexec "$tests/command/trtexec")
cp "$tests"/data/released_state_*.yaml .
expect 0 "new measurements: 0" autotune fashion.onnx "${cache[@]}" "${brief[@]}" "${trtexec[@]}" \
  --target tensorrt --state-file released_state_tensorrt.yaml
[ ! -e trtexec.log ] || fail "a resumed search ran trtexec"
expect 1 "cannot resume from 'released_state_tensorrt.yaml'" autotune fashion.onnx "${cache[@]}" "${brief[@]}" \
  "${trtexec[@]}" --target tensorrt --float-weights --state-file released_state_tensorrt.yaml
cmp -s {.,"$tests/data"}/released_state_tensorrt.yaml || fail "resuming changed the state for tensorrt"
# That command raised this model's opset with other nodes, so its schemes are measured again.
expect 0 "Wrote" autotune "$tests/data/opset11.onnx" "${brief[@]}" "${trtexec[@]}" \
  --calibration-cache "$tests/data/opset11.cache" --target tensorrt --state-file released_state_opset11.yaml
if [ "$has_runtime" = 1 ]; then
  expect 0 "new measurements: 0" autotune fashion.onnx "${samples[@]}" "${brief[@]}" \
    --state-file released_state_onnxruntime.yaml
  mv tuned.onnx resumed.onnx
  expect 0 "new measurements: 0" autotune fashion.onnx "${samples[@]}" "${brief[@]}" \
    --state-file released_state_onnxruntime.yaml --calibration-stats fashion.stats
  cmp -s tuned.onnx resumed.onnx || fail "statistics and samples give different tuned models"
  # That command neither folded this model's weight, inlined its function, nor rewrote its Einsum.
  expect 0 "Wrote" autotune "$tests/data/prepared_anew.onnx" "${samples[@]}" "${brief[@]}" \
    --state-file released_state_prepared_anew.yaml
  # It did not take this model's sparse weight for a constant.
  expect 0 "Wrote" autotune "$tests/data/sparse_weight.onnx" "${samples[@]}" "${brief[@]}" \
    --state-file released_state_sparse_weight.yaml
  cmp -s {.,"$tests/data"}/released_state_onnxruntime.yaml || fail "resuming changed the state for onnxruntime"
fi
printf '\xef\xbb\xbf# Only a comment.\r\n \r\n' >filter.txt
filtered=(autotune fashion.onnx "${cache[@]}" "${brief[@]}" "${trtexec[@]}" --target tensorrt --node-filter-list filter.txt)
expect 1 "'filter.txt' lists no names" "${filtered[@]}"
printf ' /stem/* \r\n' >>filter.txt
expect 0 "for tensorrt" "${filtered[@]}"
rm trtexec.log

# A user's own main.
qfuse=$extended
expect 0 "own-conv" explain fashion.onnx
expect 0 "own-conv" explain --onnx_path fashion.onnx
expect 0 "residual" explain fashion.onnx --target tensorrt
expect 2 "npu: --target: gpu not in {onnxruntime,tensorrt,qnn,small,dla}; see npu --help" explain fashion.onnx --target gpu
expect 1 "npu: error: " explain missing.onnx
expect 0 "npu, on qfuse" --version
expect 0 "for small: 7 of 8 layers" quantize fashion.onnx "${cache[@]}" -o small.onnx
expect 0 "for small: 7 of 8 layers" quantize fashion.onnx "${cache[@]}" -o flagged.onnx --float-weights
expect 0 "for dla: 7 of 8 layers" quantize fashion.onnx "${cache[@]}" -o own.onnx --target dla
# They differ only in the target's name, in the metadata.
[ $(($(wc -c <flagged.onnx) - $(wc -c <own.onnx))) = 2 ] || fail "a target's own float_weights was dropped"
expect 0 "own-fusion" simplify fashion.onnx -o fused.onnx --passes fold-batch-norm,own-pass,drop-no-ops
grep -q FusedConv fused.onnx || fail "the user's pass left no trace"
expect 0 "" simplify fashion.onnx -o plain.onnx
cmp -s plain.onnx simple.onnx || fail "the user's pass ran unasked"
timeout --preserve-status -s INT -k 20 1 "$qfuse" simplify fashion.onnx -o late.onnx --passes stuck 2>/dev/null
[[ $? == 130 && ! -e late.onnx ]] || fail "Ctrl-C did not stop a pass that never returns"
expect 2 "own-pass" simplify fashion.onnx -o fused.onnx --passes typo
expect 0 "for small" autotune fashion.onnx "${cache[@]}" "${brief[@]}" "${trtexec[@]}"
[ -s trtexec.log ] || fail "trtexec did not time the user's target"
if [ "$has_runtime" = 1 ]; then
  expect 0 "the check left out 'drop-relu'" simplify fashion.onnx -o mended.onnx --passes wrong-pass
  grep -q Relu mended.onnx || fail "the wrong pass was kept"
  expect 0 "" calibrate fashion.onnx "${samples[@]}" -o small.stats --target small
  expect 0 "for small: 7 of 8 layers" quantize fashion.onnx --calibration-stats small.stats -o small.onnx
  expect 0 "Checked on" quantize fashion.onnx "${samples[@]}" -o small.onnx --min-sqnr 10
  expect 0 '"name": "logits"' compare fashion.onnx small.onnx "${samples[@]}" --target small --json
  expect 0 "npu: warning: the times are ONNX Runtime's" autotune fashion.onnx "${samples[@]}" "${brief[@]}" -q
fi
exit $((failures > 0))
