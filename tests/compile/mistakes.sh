#!/usr/bin/env bash
# Checks that each mistake in mistakes.cpp gives its own sentence, and no other error: mistakes.sh CXX FLAGS...
set -euo pipefail
source=$(dirname "$0")/mistakes.cpp
"$@" -std=c++20 -fsyntax-only "$source"
said=$(! LC_ALL=C "$@" -std=c++20 -fsyntax-only -DMISTAKES "$source" 2>&1)
mapfile -t sentences < <(sed -n 's|^ *// says: ||p' "$source")
for sentence in "${sentences[@]}"; do
  grep -qF -- "$sentence" <<<"$said" || { echo "$said"; echo "missing: $sentence"; exit 1; }
done
errors=$(grep -c ' error: ' <<<"$said")
[ "$errors" -eq "${#sentences[@]}" ] || { echo "$said"; echo "$errors errors for ${#sentences[@]} mistakes"; exit 1; }
