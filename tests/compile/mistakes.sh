#!/usr/bin/env bash
# Checks that each mistake in mistakes.cpp gives its own sentence, and no other error: mistakes.sh CXX FLAGS...
set -euo pipefail
source=$(dirname "$0")/mistakes.cpp
"$@" -std=c++20 -fsyntax-only "$source"
# clang adds errors that follow from the first, so only g++'s are counted.
clang=$("$1" --version | grep -c 'clang version' || true)
[ "$clang" = 0 ] || set -- "$@" -ferror-limit=0
said=$(! LC_ALL=C "$@" -std=c++20 -fsyntax-only -DMISTAKES "$source" 2>&1)
mapfile -t sentences < <("$@" -std=c++20 -E -C -DMISTAKES "$source" | sed -n 's|^ *// says: ||p')
[ "${#sentences[@]}" -gt 0 ] || { echo "no sentences found"; exit 1; }
for sentence in "${sentences[@]}"; do
  grep -qF -- "$sentence" <<<"$said" || { echo "$said"; echo "missing: $sentence"; exit 1; }
done
# g++ finds this one only as it makes code.
fell=$(! LC_ALL=C "$@" -std=c++20 -c -o /dev/null -DMISTAKES -DQFUSE_SEPARATE_COMPILATION "${source%/*}/falls_off.cpp" 2>&1)
grep -q 'error: .*return-type' <<<"$fell" || { echo "$fell"; echo "an action may fall off its end"; exit 1; }
[ "$clang" = 0 ] || exit 0
longest=$(awk '{ ++lines } / error: / { if (lines > most) most = lines; lines = 0 } END { print most }' <<<"$said")
[ "$longest" -le 24 ] || { echo "$said"; echo "a mistake takes $longest lines"; exit 1; }
errors=$(grep -c ' error: ' <<<"$said")
[ "$errors" -eq "${#sentences[@]}" ] || { echo "$said"; echo "$errors errors for ${#sentences[@]} mistakes"; exit 1; }
