// A rule is a name, a pattern, and a replacement or an action. A rule set is a Hana tuple of rules.
#pragma once

#include "qfuse/pattern/match.hpp"
#include "qfuse/rewrite/action.hpp"
#include "qfuse/rewrite/matched_nodes.hpp"
#include "qfuse/rewrite/replacement.hpp"
#include "qfuse/support/fixed_string.hpp"

#include <boost/hana/at.hpp>
#include <boost/hana/flatten.hpp>
#include <boost/hana/tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

// An action that declines in one branch and falls off its end in another is undefined behaviour,
// which no concept can see. This holds for the rest of the unit, since that is where actions are.
#pragma GCC diagnostic error "-Wreturn-type"

namespace qfuse {

/// What a rule's action is given: the captures, and the matched nodes. It lasts for that call.
template <Pattern P> struct RuleMatch : Match<P>, MatchedNodes {};

namespace detail {

struct RuleTag {};

/// Stands for the replacement of a rule that is still to be given an action.
struct ByAction : PatternTag {};

/// The action of a typed replacement.
template <Pattern Replacement> struct Replace {
  template <Pattern P> void operator()(const RuleMatch<P>& match, Editor& edit) const {
    static_assert(!std::same_as<Replacement, ByAction>,
                  "qfuse: a rule needs a replacement as its third argument, or an action");
    if constexpr (!std::same_as<Replacement, ByAction>) {
      Replacer<P>{match, match, edit}.replace(Replacement{});
    }
  }
};

template <FixedString Name, Pattern P, Callable Action> struct RuleOf : RuleTag {
  using pattern_type = P;
  static constexpr std::string_view name = Name.view();
  static constexpr unsigned priority = 0;

  Action action;

  template <Callable Given>
    requires std::same_as<Action, Replace<ByAction>>
  constexpr RuleOf<Name, P, Given> operator()(Given given) const {
    // Asking instantiates an action that names the Editor, so its mistakes are reported from here
    // and not from deep in the rewriter. The braces keep a generic parameter from being deduced.
    static_cast<void>(requires(const RuleMatch<P>& match, Editor& edit) { given(match, {edit}); });
    return {{}, std::move(given)};
  }

  /// Matches at a node, and if that succeeds acts on `subject`. False if either step declines.
  template <Environment Subject>
  bool apply(const Storage& graph, Id node, Subject& subject, std::vector<Id>& scratch) const {
    Bindings<P> found;
    constexpr unsigned for_a_rule = mode::collects | mode::records;
    if (!match_at<for_a_rule>(found, graph, node, subject, &scratch)) {
      return false;
    }
    const RuleMatch<P> match{{Access::node(graph, node), std::move(found)}, {graph, scratch}};
    const bool accepted = accepts(action, match, subject);
    scratch.clear();
    return accepted;
  }
};

/// Instantiates the traits and the action, so that mistakes are found where the rule is declared.
template <FixedString Name, Pattern P, Pattern Replacement>
constexpr RuleOf<Name, P, Replace<Replacement>> declared_rule() {
  require_anchors<P::traits.open_front || P::traits.open_back>();
  if constexpr (!std::same_as<Replacement, ByAction>) {
    static_cast<void>(&Replace<Replacement>::template operator()<P>);
  }
  return {};
}

} // namespace detail

template <class R>
concept Rule = std::is_base_of_v<detail::RuleTag, R>;

/// Puts the replacement where P matches. Without one, `rule<Name, P>(action)` calls
/// `action(match, edit)` there, which may return false to decline.
template <detail::FixedString Name, Pattern P, Pattern Replacement = detail::ByAction>
inline constexpr auto rule = detail::declared_rule<Name, P, Replacement>();

template <Rule... Rules> using RuleSet = boost::hana::tuple<Rules...>;

namespace detail {

template <Rule R> struct Preferred : R {
  static constexpr unsigned priority = R::priority + 1;
};

template <Rule R> constexpr RuleSet<R> as_set(const R& one) { return RuleSet<R>(one); }
template <Rule... Rules> constexpr RuleSet<Rules...> as_set(const RuleSet<Rules...>& set) {
  return set;
}

template <class T>
concept RuleOrSet = requires(const T& part) { as_set(part); };

/// For each operator, the rules that can match at it, as a bit mask.
template <Rule... Rules> struct Dispatch {
  static constexpr std::size_t words = (sizeof...(Rules) + 63) / 64;

  static constexpr auto table = [] {
    const std::array<OpSet, sizeof...(Rules)> roots = {Rules::pattern_type::traits.roots...};
    std::array<std::array<std::uint64_t, words>, first_custom_op + 1> masks{};
    for (std::size_t index = 0; index < roots.size(); ++index) {
      for (std::size_t word = 0; word < roots[index].words.size(); ++word) {
        for (std::uint64_t ops = roots[index].words[word]; ops != 0; ops &= ops - 1) {
          const std::size_t op = word * 64 + static_cast<std::size_t>(std::countr_zero(ops));
          if (op < masks.size()) {
            masks[op][index / 64] |= std::uint64_t{1} << index % 64;
          }
        }
      }
    }
    return masks;
  }();

  /// Offers `attempt` each rule for an operator, in order, with its index, until it returns true.
  template <Callable Attempt>
  static bool first(const RuleSet<Rules...>& set, std::uint8_t op, const Attempt& attempt) {
    for (std::size_t word = 0; word < words; ++word) {
      for (std::uint64_t mask = table[op][word]; mask != 0; mask &= mask - 1) {
        const std::size_t index = word * 64 + static_cast<std::size_t>(std::countr_zero(mask));
        if (select(set, index, attempt, std::index_sequence_for<Rules...>{})) {
          return true;
        }
      }
    }
    return false;
  }

private:
  // The compiler makes a jump table of this.
  template <Callable Attempt, std::size_t... I>
  static bool select(const RuleSet<Rules...>& set, std::size_t index, const Attempt& attempt,
                     std::index_sequence<I...> /*indices*/) {
    bool fired = false;
    static_cast<void>(
        ((index == I && (fired = attempt(boost::hana::at_c<I>(set), I), true)) || ...));
    return fired;
  }
};

} // namespace detail

/// Joins rules and rule sets into one set. Where several rules match, the first goes first.
template <detail::RuleOrSet... Parts> constexpr auto rules(const Parts&... parts) {
  if constexpr ((Rule<Parts> && ...)) {
    return RuleSet<Parts...>(parts...);
  } else {
    return boost::hana::flatten(boost::hana::make_tuple(detail::as_set(parts)...));
  }
}

/// The same rules, but they go first in the whole graph: the others get a sweep only when these
/// find no more to do. So a larger rule wins over a smaller one whose root comes earlier. It nests.
template <detail::RuleOrSet... Parts> constexpr auto preferred(const Parts&... parts) {
  return boost::hana::unpack(rules(parts...), []<Rule... Rules>(const Rules&... each) {
    return rules(detail::Preferred<Rules>{each}...);
  });
}

} // namespace qfuse
