// Patterns that go from a node to its inputs.
#pragma once

#include "qfuse/pattern/context.hpp"

#include <cstddef>
#include <string>

namespace qfuse::pattern {

/// A node whose input number `Port` matches.
template <std::size_t Port, Pattern P> struct input : detail::Atom<input<Port, P>> {
  static constexpr detail::Traits traits = [] {
    detail::Traits all = detail::as_clause(detail::together({&P::traits}));
    all.least_inputs = P::traits.may_be_absent ? 0 : Port + 1;
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    return P::match(context, context.cursor(context.graph().input(at.node, Port)), next);
  }
};

/// A node whose first two inputs match, in this order or swapped.
template <Pattern A, Pattern B> struct either_order : detail::Atom<either_order<A, B>> {
  static constexpr detail::Traits traits = [] {
    detail::Traits all = detail::as_clause(detail::together({&A::traits, &B::traits}));
    ++all.swaps;
    all.least_inputs = A::traits.may_be_absent || B::traits.may_be_absent ? 0 : 2;
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    detail::Id first = context.graph().input(at.node, 0);
    detail::Id second = context.graph().input(at.node, 1);
    const auto in_order = [&] {
      return A::match(context, context.cursor(first),
                      [&] { return B::match(context, context.cursor(second), next); });
    };
    // A small pattern is inlined once for each order. A large one loops over the two, so that n of
    // these make one copy of the code and not 2^n.
    if constexpr (C::Bindings::is_small) {
      return in_order() || (std::swap(first, second), in_order());
    } else {
      for (int turn = 0; turn < 2; ++turn, std::swap(first, second)) {
        if (in_order()) {
          return true;
        }
      }
      return false;
    }
  }
};

/// A node with at least one input that matches. Each is tried in turn.
template <Pattern P> struct some_input : detail::Atom<some_input<P>> {
  static constexpr detail::Traits traits = detail::as_clause(detail::together({&P::traits}));

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    const detail::Storage& graph = context.graph();
    for (std::size_t port = 0; port < graph.at(at.node).arity; ++port) {
      if (P::match(context, context.cursor(graph.operand(at.node, port)), next)) {
        return true;
      }
    }
    return false;
  }
};

/// A node all of whose inputs match, absent ones aside. Captures inside are ranges.
template <Pattern P> struct every_input : detail::Atom<every_input<P>> {
  static constexpr detail::Traits traits =
      detail::as_clause(detail::tested_apart(detail::together({&P::traits}), detail::Count::many));

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    const detail::Id link = context.link_so_far();
    if (!all(context.trying(), at.node) || !next()) {
      context.set_link(link);
      return false;
    }
    if constexpr (detail::Replayed<C, every_input>) {
      all(context, at.node);
    }
    return true;
  }

private:
  template <detail::Matching C> static bool all(C context, detail::Id node) {
    const detail::Storage& graph = context.graph();
    for (std::size_t port = 0; port < graph.at(node).arity; ++port) {
      const detail::Id value = graph.operand(node, port);
      if (value != detail::nothing && !P::match(context, context.cursor(value), detail::accept)) {
        return false;
      }
    }
    return node != detail::nothing;
  }
};

/// Ends a list of operands after which the node may have further inputs.
struct more_inputs : detail::Test<more_inputs, true> {
  static bool holds(detail::View /*context*/, detail::Cursor /*at*/) { return true; }
  static std::string wanted() { return "more inputs"; }
};

/// Output number `Port` of a node that matches.
template <std::size_t Port, Pattern P> struct output : detail::Atom<output<Port, P>> {
  static constexpr detail::Traits traits = [] {
    static_assert(P::traits.roots.has(
                      [](auto op) { return Port < op.most_outputs || op.most_outputs == op.many; }),
                  "qfuse: no valid node can match, since this operator has no such output");
    detail::Traits all = detail::conjunction({&P::traits});
    if (!all.name.empty() && !all.captures.overflowed) {
      all.captures.list[all.captures.find(all.name)].any_output = true;
    }
    all.node = all.picks_output = all.any_output = true;
    all.clause = false;
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    const bool here = at.node != detail::nothing && context.graph().at(at.value).port == Port;
    return context.template require<output>(here, at, [&] { return P::match(context, at, next); });
  }
  static std::string wanted() { return "output " + std::to_string(Port); }
  static std::string found(Value value) {
    return value.producer() ? "output " + std::to_string(value.port())
                            : detail::Atom<output>::found(value);
  }
};

} // namespace qfuse::pattern
