// An action that declines in one branch and returns nothing in the other. With MISTAKES defined it
// must not compile, whatever warnings are asked for.
#include "qfuse/rewrite/rewrite.hpp"

namespace qfuse::testing::falls_off {

inline constexpr auto drop = rule<"drop", pattern::op<"Neg">>([](const auto& match, Editor& edit) {
  if (match.root().name().empty()) {
    return edit.decline("it has no name");
  }
  edit.bypass(match.root());
#ifndef MISTAKES
  return true;
#endif
});

RewriteReport apply(Graph& graph) { return rewrite(graph, drop); }

} // namespace qfuse::testing::falls_off
