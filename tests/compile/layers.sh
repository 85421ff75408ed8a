#!/usr/bin/env bash
# Checks that a folder includes only itself and the folders listed before it, and that only
# units/ includes definitions: layers.sh include/qfuse
set -euo pipefail
cd "$1"
# ONNX Runtime's workarounds stand apart from the rest of its folder, since every exact rewrite has
# to leave a model that the runtime gets right.
order="support graph pattern rewrite ops model evaluate shapes targets/onnxruntime/workarounds
       simplify fusions plan emit targets runtime verify calibrate measure pipeline steps quantize page autotune
       units adapters verbs command"

grep -rHno '^#include ["<]qfuse/[^">]*' -- */ | awk -F: -v order="${order//$'\n'/}" '
  function fail(why) { print $1 ":" $2 ": " why; failed = 1 }
  function folder(path,  found) {
    for (name in level) if (index(path, name "/") == 1 && length(name) > length(found)) found = name
    return found
  }
  BEGIN { for (i = split(order, names, " "); i > 0; --i) level[names[i]] = i }
  {
    header = substr($3, length("#include \"qfuse/") + 1)
    from = folder($1)
    # qfuse.hpp holds all folders up to units, so the opt-in ones may include it.
    to = header == "qfuse.hpp" ? "units" : folder(header)
    if (from == "") fail("its folder has no place in the order of layers.sh")
    else if ($1 == "rewrite/rewrite.hpp" && header == "units/engine.hpp") next
    else if (to == "" || level[to] > level[from] || (header == "qfuse.hpp" && from == to))
      fail(from "/ must not include " header)
    else if (header ~ /-inl\.hpp$/ && level[from] < level["units"])
      fail("only units/ may include " header)
  }
  END { if (!failed) print NR " includes follow the order of the folders"; exit failed }'
