// Sequences of steps, written in the order in which data flows.
#pragma once

#include "qfuse/pattern/context.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <tuple>

namespace qfuse::detail {

/// Whether a wildcard can be the first thing in a sequence, or the last.
template <std::size_t N>
constexpr bool open_at(const std::array<const Traits*, N>& steps, bool end) {
  for (std::size_t i = 0; i < N; ++i) {
    const Traits& step = *steps[end ? N - 1 - i : i];
    const bool open = end ? step.open_back : step.open_front;
    if (open || !step.skippable) {
      return open;
    }
  }
  return false;
}

template <bool Forward, Pattern... Steps> struct Sequence : PatternTag {
  static constexpr std::size_t length = sizeof...(Steps);
  static_assert(length > 0, "qfuse: a chain needs at least one step");

  static constexpr Traits traits = [] {
    const std::array<const Traits*, length> steps = {&Steps::traits...};
    constexpr std::array<bool, length> are_nodes = {Steps::traits.node...};
    require_node<std::all_of(are_nodes.begin() + 1, are_nodes.end(), [](bool is) { return is; })>();
    Traits all = together({&Steps::traits...});
    all.roots = {};
    all.links = false;
    all.node = all.skippable = all.spans = true;
    all.any_output = all.leads_on = Forward;
    for (std::size_t i = 0; i < length && all.skippable; ++i) {
      const Traits& step = *steps[Forward ? i : length - 1 - i];
      all.roots = all.roots | step.roots;
      all.node = all.node && step.node;
      all.picks_output = all.picks_output || step.picks_output;
      all.any_output = all.any_output || step.any_output;
      all.skippable = step.skippable;
    }
    all.open_front = open_at(steps, false);
    all.open_back = open_at(steps, true);
    return all;
  }();

  template <Matching C, Next K> static bool match(C context, Cursor at, const K& next) {
    require_anchors<traits.open_front || traits.open_back>();
    if constexpr (!Forward) {
      return back<length - 1, true>(context, at, [&](Id /*link*/) { return next(); });
    } else {
      static_assert(!Step<0>::traits.skippable && !Step<0>::traits.spans,
                    "qfuse: forward<> starts at its first step, which must be one node or value");
      return match_unfed<Step<0>>(context.in_step(1), at, [&] {
        return on<1>(context, at.value, [&](Id /*end*/) { return next(); });
      });
    }
  }

  // Inside another sequence, the steps are spliced in and take its direction.
  template <Matching C, NextAt K> static bool step(C context, Cursor at, const K& next) {
    return back<length - 1, false>(context, at, next);
  }
  template <Matching C, NextAt K> static bool advance(C context, Id from, const K& next) {
    return on<0>(context, from, next);
  }

private:
  template <std::size_t I> using Step = std::tuple_element_t<I, std::tuple<Steps...>>;

  template <std::size_t I, bool Ends, Matching C, NextAt K>
  static bool back(C context, Cursor at, const K& next) {
    require_node<I != 0 || Ends || Step<I>::traits.node>();
    if constexpr (I > 0) {
      return Step<I>::step(context.in_step(I + 1), at, [&](Id link) {
        return back<I - 1, Ends>(context, context.cursor(link), next);
      });
    } else if constexpr (Ends) {
      return match_unfed<Step<0>>(context.in_step(1), at, [&] { return next(nothing); });
    } else {
      return Step<0>::step(context.in_step(1), at, next);
    }
  }

  template <std::size_t I, Matching C, NextAt K> static bool on(C context, Id from, const K& next) {
    if constexpr (I == length) {
      return next(from);
    } else {
      require_node<I != 0 || Step<I>::traits.node>();
      return Step<I>::advance(context.in_step(I + 1), from,
                              [&](Id to) { return on<I + 1>(context, to, next); });
    }
  }
};

} // namespace qfuse::detail

namespace qfuse::pattern {

/// Steps that each feed the next. The match starts at the last and walks towards producers.
template <Pattern... Steps> using chain = detail::Sequence<false, Steps...>;

/// The same steps, but the match starts at the first and walks towards consumers.
template <Pattern... Steps> using forward = detail::Sequence<true, Steps...>;

/// In a step, the operand that the step before it feeds. Without one, that is input 0. Written
/// twice, it is one value.
struct previous : detail::Atom<previous> {
  static constexpr detail::Traits traits = {.links = true};

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    const detail::Id before = context.link_so_far();
    const bool fits =
        at.value != detail::nothing && (before == detail::nothing || before == at.value);
    return context.template require<previous>(fits, at, [&] {
      context.set_link(at.value);
      return next() || (context.set_link(before), false);
    });
  }
  static std::string wanted() { return "the value of the step before"; }
};

} // namespace qfuse::pattern
