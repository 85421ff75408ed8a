// Steps that may be left out, repeated, or run on without bound.
#pragma once

#include "qfuse/pattern/context.hpp"
#include "qfuse/support/compiler.hpp"

#include <algorithm>
#include <cstddef>
#include <vector>

namespace qfuse::detail {

/// The traits of a step that is repeated at least `least` times.
constexpr Traits repeated(Traits step, Count context, std::size_t least) {
  step.captures.place_under(context);
  step.skippable = step.skippable || least == 0;
  step.spans = true;
  step.links = step.clause = false;
  return step;
}

/// Ranges are filled as a match unwinds, so after a forward walk they must be reversed into
/// dataflow order.
template <Pattern P, Matching C> void reverse_ranges([[maybe_unused]] C context) {
  if constexpr (C::collects && Replayed<decltype(context.template without<mode::records>()), P>) {
    constexpr const Captures& all = C::Bindings::table;
    constexpr const Captures& own = P::traits.captures;
    for (std::size_t i = 0; i < own.size; ++i) {
      if (own.list[i].count == Count::many) {
        context.state->ranges[all.ranges_before(all.find(own.list[i].name))].reverse();
      }
    }
  }
}

} // namespace qfuse::detail

namespace qfuse::pattern {

/// A step that is taken if the whole pattern can match with it. Captures inside are optional.
template <Pattern P> struct maybe : detail::PatternTag {
  static constexpr detail::Traits traits = [] {
    detail::Traits all = detail::repeated(P::traits, detail::Count::optional, 0);
    ++all.exits;
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    return P::match(context, at, next) || next();
  }
  template <detail::Matching C, detail::NextAt K>
  static bool step(C context, detail::Cursor at, const K& next) {
    return P::step(context, at, next) || next(at.value);
  }
  template <detail::Matching C, detail::NextAt K>
  static bool advance(C context, detail::Id from, const K& next) {
    return P::advance(context, from, next) || next(from);
  }
};

/// A step from `Least` to `Most` times, as often as it can. Captures inside are ranges.
template <std::size_t Least, std::size_t Most, Pattern P> struct repeat : detail::PatternTag {
  static_assert(Least <= Most && Most <= 64,
                "qfuse: repeat<Least, Most, P> needs Least <= Most <= 64; through<P> has no bound");
  static constexpr detail::Traits traits = detail::repeated(P::traits, detail::Count::many, Least);

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    return step(context, at, [&](detail::Id /*link*/) { return next(); });
  }

  template <detail::Matching C, detail::NextAt K>
  static bool step(C context, detail::Cursor at, const K& next, std::size_t done = 0) {
    const auto again = [&](detail::Id link) -> bool {
      return step(context, context.cursor(link), next, done + 1);
    };
    return (done < Most && P::step(context, at, again)) || (done >= Least && next(at.value));
  }

  template <detail::Matching C, detail::NextAt K>
  static bool advance(C context, detail::Id from, const K& next, std::size_t done = 0) {
    const auto again = [&](detail::Id to) -> bool { return advance(context, to, next, done + 1); };
    if ((done < Most && P::advance(context, from, again)) || (done >= Least && next(from))) {
      if (done == 0) {
        detail::reverse_ranges<repeat>(context);
      }
      return true;
    }
    return false;
  }
};

/// A wildcard: any number of nodes that match P, as few as let the whole pattern match. It takes
/// no stack or heap for the length of the run. Captures inside are ranges.
template <Pattern P> struct through : detail::PatternTag {
  static_assert(!P::traits.spans, "qfuse: the step inside through<> must cover exactly one node");
  static constexpr detail::Traits traits = [] {
    detail::Traits all = detail::repeated(P::traits, detail::Count::many, 0);
    all.open_front = all.open_back = true;
    all.exits = 1;
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C /*context*/, detail::Cursor /*at*/, const K& /*next*/) {
    detail::require_anchors<traits.open_front>();
    return false;
  }

  template <detail::Matching C, detail::NextAt K>
  static bool step(C context, detail::Cursor at, const K& next) {
    detail::Id value = at.value;
    while (!next(value)) {
      value = behind(context, context.cursor(value));
      if (value == detail::nothing) {
        return false;
      }
    }
    replay(context, value, at.value, false);
    return true;
  }

  // A depth-first search without a stack. Each node of a run has one predecessor, so the runs from
  // `from` form a tree, and backtracking follows the graph's own edges.
  template <detail::Matching C, detail::NextAt K>
  static bool advance(C context, detail::Id from, const K& next) {
    const detail::Storage& graph = context.graph();
    detail::Id value = from;
    while (!next(value)) {
      detail::Id onward = ahead(context, value, 0);
      while (onward == detail::nothing) {
        if (value == from) {
          return false;
        }
        const detail::Vertex& left = graph.at(value);
        if (left.port + 1U < graph.fan_out(left.producer)) {
          onward = graph.output(left.producer, left.port + 1U);
        } else {
          value = behind(context, entrance(graph, left.producer));
          onward = ahead(context, value, graph.first_slot(left.producer, value) + 1);
        }
      }
      value = onward;
    }
    replay(context, from, value, true);
    return true;
  }

private:
  static detail::Cursor entrance(const detail::Storage& graph, detail::Id node) {
    return {node, graph.output(node, 0)};
  }

  /// The value on the far side of a node that matches P, or nothing. A walk asks in five places,
  /// which share one copy of a step that has many alternatives.
  template <detail::Matching C> static detail::Id behind(C context, detail::Cursor at) {
    if constexpr (P::traits.exits > 2) {
      return shared_crossing(context, at);
    } else {
      return crossing(context, at);
    }
  }

  template <detail::Matching C>
  QFUSE_NOINLINE static detail::Id shared_crossing(C context, detail::Cursor at) {
    return crossing(context, at);
  }

  template <detail::Matching C> static detail::Id crossing(C context, detail::Cursor at) {
    detail::Id found = detail::nothing;
    // A node that does not match only ends the run, so explanations do not report it.
    P::step(context.template without<~0U>(), at, [&](detail::Id link) {
      found = link;
      return true;
    });
    return found;
  }

  /// The first output of the first reader of `value`, from `slot` on, that continues a run.
  template <detail::Matching C>
  static detail::Id ahead(C context, detail::Id value, std::size_t slot) {
    const detail::Storage& graph = context.graph();
    for (; value != detail::nothing && slot < graph.fan_out(value); ++slot) {
      const detail::Id reader = graph.reader(value, slot);
      if (reader != detail::sink && behind(context, entrance(graph, reader)) == value &&
          graph.first_slot(reader, value) == slot) {
        return graph.output(reader, 0);
      }
    }
    return detail::nothing;
  }

  /// Matches the run from `first` to `last` again, in the order of the data, for what it captures.
  template <detail::Matching C>
  static void replay([[maybe_unused]] C context, [[maybe_unused]] detail::Id first,
                     [[maybe_unused]] detail::Id last, [[maybe_unused]] bool forward) {
    if constexpr (detail::Replayed<C, through>) {
      std::vector<detail::Cursor> run;
      for (; last != first; last = behind(context, run.back())) {
        const detail::Cursor at = context.cursor(last);
        run.push_back(forward ? entrance(context.graph(), at.node) : at);
      }
      for (; !run.empty(); run.pop_back()) {
        P::step(context, run.back(), detail::accept);
      }
    }
  }
};

} // namespace qfuse::pattern
