// The protocol between patterns.
//
// A pattern is an empty type with `traits` and three static functions. Each calls the continuation
// `next` once for every way in which it matches, until `next` returns true, and otherwise undoes
// its captures. So a later failure backtracks into every earlier choice, and nothing is allocated
// until the whole pattern has matched.
//
//   match(context, cursor, next())          the pattern holds here
//   step(context, cursor, next(value))      it holds here, and a chain goes on at its input `value`
//   advance(context, value, next(output))   it holds at a reader of `value`, which gives `output`
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/graph/order.hpp"
#include "qfuse/pattern/traits.hpp"

#include <algorithm>
#include <cstddef>
#include <string>
#include <type_traits>
#include <vector>

namespace qfuse::detail {

/// Where a pattern is tried: a value, and the node that produces it, if any.
struct Cursor {
  Id node;
  Id value;
};

/// Optional work during a match, chosen at compile time.
namespace mode {
inline constexpr unsigned collects = 1; ///< Fills range captures.
inline constexpr unsigned records = 2;  ///< Lists the matched nodes.
inline constexpr unsigned traces = 4;   ///< Keeps the reason for failing.
} // namespace mode

inline constexpr std::size_t step_base = 256;

/// As in "3", or "3.1" for the first step of a chain within the third.
inline std::string step_text(std::size_t step) {
  return (step < step_base ? "" : step_text(step / step_base) + ".") +
         std::to_string(step % step_base);
}

/// The failure that came after the most successful tests, which `why_not` reports.
struct Trace {
  std::size_t depth = 0;
  std::size_t best_depth = 0;
  std::size_t step = 0;
  Id value = nothing;
  std::string wanted;
  std::string found;
  /// The nodes at which a test has passed.
  std::vector<Id> reached;

  void pass(Id node) {
    constexpr std::size_t most = 64;
    if (reached.size() < most && std::find(reached.begin(), reached.end(), node) == reached.end()) {
      reached.push_back(node);
    }
    ++depth;
  }

  void fail(std::size_t at_step, Id at, const std::string& wish, const std::string& fact) {
    if (depth < best_depth) {
      return;
    }
    if (depth > best_depth || at_step != step || at != value || fact != found) {
      wanted.clear();
    }
    if (wanted != wish) {
      append_item(wanted, wish, " or ");
    }
    best_depth = depth;
    step = at_step;
    value = at;
    found = fact;
  }

  [[nodiscard]] std::string reason() const {
    return wanted.empty() ? "found no node, input or reader to try"
                          : "wanted " + wanted + ", found " + found;
  }
};

// Each rule checks these on many lambdas, and std::predicate is far slower to compile.
template <class F>
concept Next = requires(const F& next) { !next(); };
template <class F>
concept NextAt = requires(const F& next) { !next(nothing); };

template <class C>
concept Matching = requires(const C context) { context.cursor(nothing); };

/// The part of a context that is the same for all patterns, and so is compiled once.
struct View {
  const Storage* storage;

  [[nodiscard]] const Storage& graph() const { return *storage; }
  [[nodiscard]] Cursor cursor(Id value) const { return {storage->at(value).producer, value}; }
  [[nodiscard]] Node node(Cursor at) const { return Access::node(*storage, at.node); }
  [[nodiscard]] Value value(Cursor at) const { return Access::value(*storage, at.value); }
};

template <class State, unsigned Mode>
  requires std::is_class_v<State>
struct MatchContext : View {
  using Bindings = decltype(State::bindings);
  static constexpr bool collects = (Mode & mode::collects) != 0;
  static constexpr bool records = (Mode & mode::records) != 0;
  static constexpr bool traces = (Mode & mode::traces) != 0;

  State* state;
  /// What `previous` stands for in this step; `nothing` until its first mention.
  Id* link = nullptr;
  /// For explanations, the numbers of the step and of those around it, as digits of `step_base`.
  [[no_unique_address]] std::conditional_t<traces, std::size_t, std::false_type> step{};

  [[nodiscard]] Bindings& bindings() const { return state->bindings; }

  [[nodiscard]] Id link_so_far() const { return link == nullptr ? nothing : *link; }
  void set_link(Id value) const {
    if (link != nullptr) {
      *link = value;
    }
  }

  [[nodiscard]] MatchContext linked(Id* to) const { return {{storage}, state, to, step}; }
  [[nodiscard]] MatchContext in_step([[maybe_unused]] std::size_t number) const {
    if constexpr (traces) {
      return {{storage}, state, nullptr, step * step_base + number};
    } else {
      return {{storage}, state};
    }
  }
  template <unsigned Off> [[nodiscard]] MatchContext<State, Mode & ~Off> without() const {
    if constexpr ((Mode & ~Off & mode::traces) != 0) {
      return {{storage}, state, link, step};
    } else {
      return {{storage}, state, link};
    }
  }
  /// A context that fills no ranges and lists no nodes, for a part that is matched before it is
  /// known whether the whole pattern matches.
  [[nodiscard]] auto trying() const { return without<mode::collects | mode::records>(); }

  /// Calls `next` if `holds`. Otherwise P describes the failure.
  template <class P, Next K>
  [[nodiscard]] bool require(bool holds, Cursor at, const K& next) const {
    if constexpr (!traces) {
      return holds && next();
    } else {
      Trace& trace = *state->trace;
      if (!holds) {
        trace.fail(step, at.value, P::wanted(), P::found(value(at)));
        return false;
      }
      trace.pass(at.node);
      const bool matched = next();
      --trace.depth;
      return matched;
    }
  }

  /// Notes a node of a match that has succeeded.
  bool record([[maybe_unused]] Id node) const { // NOLINT(modernize-use-nodiscard)
    if constexpr (records) {
      if (node != nothing) {
        append(*state->nodes, node);
      }
    }
    return true;
  }
};

inline constexpr auto accept = [](auto... /*position*/) { return true; };

/// Gives a pattern that covers one node its `step` and `advance`.
template <class Self> struct Atom : PatternTag {
  template <Matching C, NextAt K> static bool step(C context, Cursor at, const K& next) {
    if constexpr (Self::traits.links) {
      Id link = nothing;
      return Self::match(context.linked(&link), at, [&] { return next(link); }) &&
             context.record(at.node);
    } else {
      return Self::match(context, at, [&] { return next(context.graph().input(at.node, 0)); }) &&
             context.record(at.node);
    }
  }

  template <Matching C, NextAt K> static bool advance(C context, Id from, const K& next) {
    const Storage& graph = context.graph();
    const std::size_t uses = from == nothing ? 0 : graph.fan_out(from);
    for (std::size_t slot = 0; slot < uses; ++slot) {
      const Id reader = graph.reader(from, slot);
      for (std::size_t port = 0; port < graph.fan_out(reader); ++port) {
        const Cursor at{reader, graph.output(reader, port)};
        if (step(context, at, [&](Id link) {
              return context.template require<OnThePath>(link == from, at,
                                                         [&] { return next(at.value); });
            })) {
          return true;
        }
      }
    }
    return context.template require<SomeReader>(uses > graph.at(from).exported,
                                                context.cursor(from), [] { return false; });
  }

  /// A short description of a value, for explanations.
  static std::string found(Value value) {
    if (const Node producer = value.producer()) {
      return std::string(producer.op().name());
    }
    if (value.constant() != nullptr) {
      return "a constant";
    }
    return value ? "an input" : "nothing";
  }

private:
  struct OnThePath {
    static std::string wanted() { return "the previous step at its input"; }
    static std::string found(Value /*value*/) { return "it at another port"; }
  };
  struct SomeReader {
    static std::string wanted() { return "a reader"; }
    static std::string found(Value /*value*/) { return "none"; }
  };
};

/// A pattern that only asks `Self::holds(context, cursor)`.
template <class Self, bool OfNode = false> struct Test : Atom<Self> {
  static constexpr Traits traits = OfNode ? as_clause({}) : Traits{};

  template <Matching C, Next K> static bool match(C context, Cursor at, const K& next) {
    if constexpr (C::traces) {
      return context.template require<Self>(Self::holds(context, at), at, next);
    } else {
      return Self::holds(context, at) && next();
    }
  }
};

/// Matches a pattern that has no step before it. All its uses of `previous` must still be one
/// value.
template <Pattern P, Matching C, Next K>
inline bool match_unfed(C context, Cursor at, const K& next) {
  if constexpr (P::traits.links) {
    Id link = nothing;
    return P::match(context.linked(&link), at, next);
  } else {
    return P::match(context, at, next);
  }
}

/// Matches each of some patterns at one place.
template <Pattern... Parts> struct Each {
  template <Matching C, Next K> static bool match(C /*context*/, Cursor /*at*/, const K& next) {
    return next();
  }
};
template <Pattern First, Pattern... Rest> struct Each<First, Rest...> {
  template <Matching C, Next K> static bool match(C context, Cursor at, const K& next) {
    if constexpr (sizeof...(Rest) == 0) {
      return First::match(context, at, next);
    } else if constexpr (!C::traces && requires { First::holds(context, at); }) {
      // A plain test needs no continuation, and leaving out the lambda saves compile time.
      return First::holds(context, at) && Each<Rest...>::match(context, at, next);
    } else {
      return First::match(context, at, [&] { return Each<Rest...>::match(context, at, next); });
    }
  }
};

/// Whether a part that was matched under `trying` must be matched again after the whole pattern has
/// succeeded, to fill its ranges and list its nodes.
template <class C, class P>
concept Replayed =
    C::records || (C::collects && P::traits.captures.ranges_before(P::traits.captures.size) != 0);

} // namespace qfuse::detail
