#!/usr/bin/env bash
# Runs a program, which must succeed and print a match: prints.sh REGEX PROGRAM [ARGUMENT...]
set -euo pipefail
output=$("${@:2}" 2>&1) || {
  echo "$output"
  exit 1
}
echo "$output"
[[ $output =~ $1 ]]
