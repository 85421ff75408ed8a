#!/usr/bin/env bash
# Prints a folder for PYTHONPATH with Qualcomm's compiler and emulator, which it installs if need
# be. Their licence does not let them be passed on: install.sh PYTHON
set -euo pipefail
packages=(onnxruntime-qnn==2.7.0 onnxruntime==1.32.0 onnx==1.24.0)
key=$({ "$1" --version && echo "${packages[@]}"; } | cksum | cut -d' ' -f1)
folder=${XDG_CACHE_HOME:-$HOME/.cache}/qfuse/qnn-$key
if [ ! -d "$folder" ]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  "$1" -m venv "$work/venv"
  "$work/venv/bin/pip" install --quiet --only-binary :all: --target "$work/packages" "${packages[@]}" >&2
  mkdir -p "$(dirname "$folder")"
  mv -T "$work/packages" "$folder.$$"
  # Another test may have been first.
  mv -T "$folder.$$" "$folder" 2>/dev/null || rm -r "$folder.$$"
fi
echo "$folder"
