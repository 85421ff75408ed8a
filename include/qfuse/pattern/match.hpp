// Matching a pattern at a node, and saying why it does not match. Includes the whole language.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/pattern/attributes.hpp"
#include "qfuse/pattern/capture.hpp"
#include "qfuse/pattern/chain.hpp"
#include "qfuse/pattern/constants.hpp"
#include "qfuse/pattern/context.hpp"
#include "qfuse/pattern/custom.hpp"
#include "qfuse/pattern/extents.hpp"
#include "qfuse/pattern/logic.hpp"
#include "qfuse/pattern/look_ahead.hpp"
#include "qfuse/pattern/op.hpp"
#include "qfuse/pattern/operands.hpp"
#include "qfuse/pattern/predicates.hpp"
#include "qfuse/pattern/repetition.hpp"
#include "qfuse/pattern/siblings.hpp"
#include "qfuse/support/compiler.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

/// What a pattern captured.
template <Pattern P> class Match {
public:
  Match(Node root, detail::Bindings<P>&& bindings) : root_(root), bindings_(std::move(bindings)) {}

  /// The node at which the pattern was matched.
  [[nodiscard]] Node root() const { return root_; }

  /// A Node if every mention of the name is an operator, an Extent for a name in `shape<>`, and
  /// otherwise a Value; in a std::optional if the pattern can match without it; in a std::vector if
  /// it stands in a repeated step.
  template <detail::FixedString Name> auto operator[](detail::CaptureName<Name> /*name*/) const {
    return bindings_.template get<P, Name>(detail::Access::storage(root_));
  }

  template <std::size_t N>
  Value operator[](const char (& /*name*/)[N]) const { // NOLINT(*-c-arrays)
    static_assert(N == 0, "qfuse: the name of a capture ends in _c, as in match[\"x\"_c]");
    return {};
  }

private:
  Node root_;
  detail::Bindings<P> bindings_;
};

namespace detail {

struct NoEnvironment {};

template <Pattern P, Environment E> struct MatchState {
  const E* environment;
  std::vector<Id>* nodes;
  Trace* trace;
  IdRange* ranges;
  Bindings<P, false> bindings{};
};

template <unsigned Mode, Pattern P, Environment E>
bool search(Bindings<P>& found, const Storage& graph, Id node, const E& environment,
            std::vector<Id>* nodes, Trace* trace) {
  MatchState<P, E> state{&environment, nodes, trace, found.ranges.data()};
  const MatchContext<MatchState<P, E>, Mode> context{{&graph}, &state};
  std::size_t port = 0;
  do {
    if (match_unfed<P>(context, {node, graph.output(node, port)}, accept)) {
      found.single = state.bindings.single;
      return true;
    }
  } while (P::traits.any_output && ++port < graph.fan_out(node));
  return false;
}

/// Inlining the continuations makes straight code of a pattern. It also copies what follows each
/// optional step, so a pattern with many of those is left to the compiler, which shares the tails.
template <Pattern P> inline constexpr bool is_inlined_whole = P::traits.exits <= most_copies;

/// g++ dissolves only so many levels of closures each time that it optimizes a function, and while
/// they fill the stack frame it does not inline the matcher into its caller. Each of the `Rounds`
/// optimizes the flat code once more. It is static, since g++ then inlines it into a sole caller.
template <unsigned Mode, int Rounds = 0, Pattern P, Environment E>
  requires is_inlined_whole<P>
QFUSE_FLATTEN static inline bool match_at(Bindings<P>& found, const Storage& graph, Id node,
                                          const E& environment, std::vector<Id>* nodes) {
  if constexpr (Rounds == 0) {
    return search<Mode>(found, graph, node, environment, nodes, nullptr);
  } else {
    return match_at<Mode, Rounds - 1>(found, graph, node, environment, nodes);
  }
}

template <unsigned Mode, int Rounds = 0, Pattern P, Environment E>
  requires(!is_inlined_whole<P>)
bool match_at(Bindings<P>& found, const Storage& graph, Id node, const E& environment,
              std::vector<Id>* nodes) {
  return search<Mode>(found, graph, node, environment, nodes, nullptr);
}

template <Pattern P>
inline constexpr auto root_table = [] {
  std::array<bool, 256> table{};
  for (std::uint32_t id = 0; id <= first_custom_op; ++id) {
    table[id] = P::traits.roots.contains(id);
  }
  return table;
}();

template <Pattern P> bool can_match_at(std::uint8_t op) {
  constexpr std::uint32_t only = P::traits.roots.sole_member();
  if constexpr (only != 0) {
    return op == only;
  } else {
    return root_table<P>[op];
  }
}

} // namespace detail

/// Matches P at a node. A failure makes no virtual call, compares no name and allocates nothing.
template <Pattern P, Environment E = detail::NoEnvironment>
QFUSE_ALWAYS_INLINE inline std::optional<Match<P>> match(Node node, const E& environment = {}) {
  if (!detail::can_match_at<P>(detail::Access::vertex(node).op)) {
    return std::nullopt;
  }
  detail::Bindings<P> found;
  if (!detail::match_at<detail::mode::collects, 3>(
          found, detail::Access::storage(node), detail::Access::id(node), environment, nullptr)) {
    return std::nullopt;
  }
  return std::optional<Match<P>>(std::in_place, node, std::move(found));
}

/// Why P does not match at a node, as in "step 3 wanted MaxPool, found AveragePool". It reports the
/// attempt that got furthest. Empty if P matches.
template <Pattern P, Environment E = detail::NoEnvironment>
std::optional<std::string> why_not(Node node, const E& environment = {}) {
  detail::Trace trace;
  detail::Bindings<P> found;
  if (node && detail::search<detail::mode::traces>(found, detail::Access::storage(node),
                                                   detail::Access::id(node), environment, nullptr,
                                                   &trace)) {
    return std::nullopt;
  }
  return (trace.step == 0 ? "" : "step " + detail::step_text(trace.step) + " ") + trace.reason();
}

} // namespace qfuse
