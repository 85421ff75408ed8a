// The page's style sheet. Every rule is scoped, since a notebook shows the page inside its own.
#pragma once

#include <string_view>

namespace qfuse::detail::page {

inline constexpr std::string_view style = R"(
.qfuse { --ink: #1c2128; --faint: #5d6673; --line: #dde1e6; --soft: #f4f6f8; --blue: #2563b0; --orange: #c8600c;
  font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: #fff; max-width: 980px; margin: auto; padding: 16px 24px }
.qfuse h1 { font-size: 22px; margin: 0 0 12px; overflow-wrap: anywhere }
.qfuse h2 { font-size: 17px; margin: 28px 0 2px }
.qfuse p { margin: 2px 0 10px; color: var(--faint); overflow-wrap: anywhere }
.qfuse .warning { color: var(--ink); border-left: 3px solid var(--orange); padding-left: 10px }
.qfuse .cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(260px, 1fr)); gap: 12px; margin-bottom: 12px }
.qfuse .card { background: var(--soft); border-radius: 8px; padding: 12px 16px; overflow-wrap: anywhere }
.qfuse .card p { margin: 0 }
.qfuse .figure { font-size: 28px; font-weight: 600 }
.qfuse .tensors { grid-template-columns: repeat(auto-fill, minmax(260px, 1fr)) }
.qfuse .module { content-visibility: auto; contain-intrinsic-size: auto 60px }
.qfuse .path { font-weight: 600; padding-top: 8px; overflow-wrap: anywhere }
.qfuse .row { display: grid; grid-template-columns: 4fr 2.6fr 2.4fr 4fr; gap: 12px; padding: 3px 0;
  border-bottom: 1px solid var(--line); overflow-wrap: anywhere }
.qfuse .head, .qfuse .faint { color: var(--faint) }
.qfuse .path ~ .row > :first-child { padding-left: 14px }
.qfuse .meter { display: inline-block; height: 8px; margin-left: 6px; border-radius: 2px; background: var(--blue) }
.qfuse .low { background: var(--orange) }
.qfuse svg { width: 100%; font-size: 11px; dominant-baseline: middle }
.qfuse text { fill: var(--faint) }
.qfuse .grid { stroke: var(--line) }
.qfuse .floor { stroke: var(--orange); stroke-dasharray: 5 4 }
.qfuse polyline { fill: none; stroke: var(--blue); stroke-width: 2 }
.qfuse circle, .qfuse .bars { fill: var(--blue) }
.qfuse .range { fill: var(--orange); fill-opacity: .13; stroke: var(--orange) }
)";

} // namespace qfuse::detail::page
