#!/usr/bin/env bash
# Checks that a folder includes only itself and the folders listed before it, and that only the
# entry headers include definitions: layers.sh include/qfuse
set -euo pipefail
cd "$1"
order="support graph pattern rewrite ops model simplify fusions quantize lower targets runtime
       calibrate accuracy autotune adapters command"

grep -rHno '^#include ["<]qfuse/[^">]*' -- */ | awk -F: -v order="${order//$'\n'/}" '
  function fail(why) { print $1 ":" $2 ": " why; failed = 1 }
  BEGIN { for (i = split(order, names, " "); i > 0; --i) level[names[i]] = i }
  {
    header = substr($3, length("#include \"qfuse/") + 1)
    from = $1; sub("/.*", "", from)
    to = header; sub("/.*", "", to)
    # qfuse.hpp holds all folders up to autotune, so the opt-in ones may include it.
    if (header == "qfuse.hpp") to = "autotune"
    if (!(from in level)) fail(from "/ has no place in the order of layers.sh")
    else if (!(to in level) || level[to] > level[from] || (header == "qfuse.hpp" && from == to))
      fail(from "/ must not include " header)
    else if (header ~ /-inl\.hpp$/ && $1 != "rewrite/rewrite.hpp" && level[from] <= level["autotune"])
      fail("only the entry headers and rewrite/rewrite.hpp may include " header)
  }
  END { if (!failed) print NR " includes follow the order of the folders"; exit failed }'
