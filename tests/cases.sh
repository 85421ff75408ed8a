#!/usr/bin/env bash
# Counts the test cases that a build has compiled out: cases.sh QFUSE-TESTS HAS-RUNTIME
# With ONNX Runtime there must be none. Without it, ctest lists this test as skipped.
set -euo pipefail
written=$(cat "$(dirname "$0")"/*/*_test.cpp | grep -c '^TEST_CASE')
built=$("$1" --count | grep -oE '[0-9]+$')
[ "$built" -lt "$written" ] || exit 0
echo "NOT CHECKED: $((written - built)) of $written test cases need ONNX Runtime"
[ "$2" = 1 ] && exit 1 || exit 77
