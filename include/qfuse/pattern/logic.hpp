// And, or, not.
#pragma once

#include "qfuse/pattern/context.hpp"
#include "qfuse/pattern/predicates.hpp"

#include <string>

namespace qfuse::pattern {

/// All of these hold here. A chain continues through the first one's input, unless another contains
/// `previous`.
template <Pattern First, Pattern... Rest> struct all_of : detail::Atom<all_of<First, Rest...>> {
  static constexpr bool fits(const detail::OpSet& ops) {
    return (detail::attributes_fit<First>(ops) && ... && detail::attributes_fit<Rest>(ops));
  }
  static constexpr detail::Traits traits = [] {
    constexpr detail::Traits all = detail::conjunction({&First::traits, &Rest::traits...});
    constexpr bool possible = detail::takes_inputs(all.roots, 0) && !(all.node && all.leaf);
    static_assert(possible, "qfuse: no valid node can match, since these parts exclude each other; "
                            "alternatives go in one_of<>");
    detail::require_attributes<!possible || fits(all.roots)>();
    detail::require_inputs<!possible || detail::takes_inputs(all.roots, all.least_inputs)>();
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    return detail::Each<First, Rest...>::match(context, at, next);
  }

  template <detail::Matching C, detail::NextAt K>
  static bool step(C context, detail::Cursor at, const K& next) {
    if constexpr ((Rest::traits.links || ...)) {
      return detail::Atom<all_of>::step(context, at, next);
    } else {
      return First::step(context, at, [&](detail::Id link) {
        return detail::Each<Rest...>::match(context, at, [&] { return next(link); });
      });
    }
  }

  template <detail::Matching C, detail::NextAt K>
  static bool advance(C context, detail::Id from, const K& next) {
    if constexpr ((Rest::traits.links || ...)) {
      return detail::Atom<all_of>::advance(context, from, next);
    } else {
      return First::advance(context, from, [&](detail::Id to) {
        return detail::Each<Rest...>::match(context, context.cursor(to), [&] { return next(to); });
      });
    }
  }
};

/// The first alternative with which the whole pattern matches.
template <Pattern... Alternatives> struct one_of : detail::PatternTag {
  static constexpr detail::Traits traits = detail::disjunction({&Alternatives::traits...});
  static constexpr bool fits(const detail::OpSet& ops) {
    return (detail::attributes_fit<Alternatives>(ops) && ...);
  }

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    return (Alternatives::match(context, at, next) || ...);
  }
  template <detail::Matching C, detail::NextAt K>
  static bool step(C context, detail::Cursor at, const K& next) {
    return (Alternatives::step(context, at, next) || ...);
  }
  template <detail::Matching C, detail::NextAt K>
  static bool advance(C context, detail::Id from, const K& next) {
    return (Alternatives::advance(context, from, next) || ...);
  }
};

/// None of these holds here. Inside, an earlier name or `previous` keeps its meaning.
template <Pattern... Excluded> struct none_of : detail::Test<none_of<Excluded...>> {
  static constexpr detail::Traits traits = [] {
    const detail::Traits inner =
        detail::tested_apart(detail::disjunction({&Excluded::traits...}), detail::Count::hidden);
    return detail::Traits{.captures = inner.captures,
                          .clause = inner.clause,
                          .parameters = inner.parameters,
                          .swaps = inner.swaps,
                          .may_be_absent = true};
  }();
  static constexpr bool fits(const detail::OpSet& ops) {
    return (detail::attributes_fit<Excluded>(ops) && ...);
  }

  static bool holds(detail::Matching auto context, detail::Cursor at) {
    detail::Id link = context.link_so_far();
    const auto silent = context.linked(&link).template without<~0U>();
    if constexpr (traits.captures.size == 0) {
      return !(Excluded::match(silent, at, detail::accept) || ...);
    } else {
      const auto before = context.bindings().single;
      const bool found = (Excluded::match(silent, at, detail::accept) || ...);
      context.bindings().single = before;
      return !found;
    }
  }
  static std::string wanted() { return "none of the excluded patterns"; }
};

/// P, whose value is read once and by nothing else: no second node, body or graph output.
template <Pattern P = any> using single_use = all_of<P, detail::OneUse>;

/// Matches as P does. `verify` cannot see into a function, and draws its graphs from `Example`.
template <Pattern P, Pattern Example> struct hinted : P {};

/// An optional input.
template <Pattern P> using absent_or = one_of<absent, P>;

} // namespace qfuse::pattern
