// A target is a runtime's number format and the rules that say where it wants Q/DQ.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/plan/actions.hpp"
#include "qfuse/plan/format.hpp"
#include "qfuse/plan/ladder.hpp"
#include "qfuse/plan/planner.hpp"
#include "qfuse/rewrite/rule.hpp"
#include "qfuse/support/error.hpp"

#include <boost/hana/unpack.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

/// Rules run stage by stage, and within a stage in the order in which they were added.
enum class Stage : std::uint8_t { classify, exclude, backbone, place, share };

/// The order in which rules visit the nodes.
enum class Direction : std::uint8_t { producers_first, consumers_first };

class Target;

namespace detail {

inline void decide(const Target& target, Planner& planner);

/// A rule that knows its stage.
template <Rule R> struct Staged {
  Stage stage;
  R rule;
};

} // namespace detail

/// A rule that keeps every node of a match float.
template <detail::FixedString Name, Pattern P>
inline constexpr detail::Staged exclusion{Stage::exclude, rule<Name, P>(builtin::ExcludeMatch{})};

/// A rule that makes wildcards see through the nodes at which P matches.
template <detail::FixedString Name, Pattern P>
inline constexpr detail::Staged copy_operator{Stage::classify,
                                              rule<Name, P>(builtin::MarkRoot<Fact::copy>{})};

/// A rule which says that the nodes of a match fuse into its first, a linear operator.
template <detail::FixedString Name, Pattern P>
inline constexpr detail::Staged backbone{Stage::backbone, rule<Name, P>(builtin::JoinBackbone{})};

class Target {
public:
  /// Rewrites that the runtime needs before planning, and after Q/DQ has been inserted.
  std::function<void(Model&)> prepare;
  std::function<void(Model&)> finish;
  /// Turns the Q/DQ of the nodes that have a precision into the runtime's own operators. It gets
  /// each graph or body with its plan, before the opset is raised for the Q/DQ that is left.
  std::function<void(Graph&, const GraphPlan&)> lower_modes;
  /// The precisions that the search may give each kind of node, and what they cost.
  Ladders ladders;
  /// What a model takes to run, in any unit. `Mode::automatic` uses integer kernels only where they
  /// lower it. Unless it is set, the ladders give an estimate.
  std::function<double(const Model&)> cost;

  explicit Target(std::string name, Format format = {}) : name_(std::move(name)), format_(format) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Format& format() const { return format_; }
  [[nodiscard]] Format& format() { return format_; }

  /// The modes that the rules have, at first `Mode::int8` alone. Any other is refused, unless a
  /// ladder has it.
  [[nodiscard]] const std::vector<Mode>& modes() const { return modes_; }
  [[nodiscard]] std::vector<Mode>& modes() { return modes_; }

  /// What rules and the inserter know of each operator. Add your own to it.
  [[nodiscard]] const OpTable& operators() const { return operators_; }
  [[nodiscard]] OpTable& operators() { return operators_; }

  /// Adds one pass over the nodes. At each, the first rule that matches and does not decline acts;
  /// its action takes the match and a `Planner&`.
  template <detail::RuleOrSet R>
  Target& add(Stage stage, const R& rules, Direction direction = Direction::producers_first) {
    const auto later = std::find_if(passes_.begin(), passes_.end(),
                                    [stage](const Pass& pass) { return pass.stage > stage; });
    passes_.insert(later, make_pass(stage, detail::as_set(rules), direction));
    return *this;
  }

  /// Adds an `exclusion`, a `copy_operator` or a `backbone`.
  template <Rule R> Target& add(const detail::Staged<R>& staged) {
    return add(staged.stage, staged.rule);
  }

  /// Takes a rule out by its name.
  Target& remove(std::string_view rule);

  /// Puts rules in the place of the one with this name, with its stage and its precedence.
  template <detail::RuleOrSet R> Target& replace(std::string_view rule, const R& with) {
    return substitute(rule, erased(detail::as_set(with)));
  }
  template <Rule R> Target& replace(std::string_view rule, const detail::Staged<R>& with) {
    return replace(rule, with.rule);
  }

  /// In the order in which they run.
  [[nodiscard]] std::vector<std::string> rule_names() const;

private:
  friend void detail::decide(const Target& target, Planner& planner);

  /// A place in a pass. It holds the compiled rule, or replacements, or nothing.
  struct Slot {
    /// Empty if the compiled rule was taken out.
    std::string_view name;
    /// For a replacement, a rule that is called indirectly.
    std::function<bool(Planner&, detail::Id)> attempt{};
    std::vector<Slot> replacements{};

    bool try_replacements(Planner& planner, detail::Id node) const {
      return std::any_of(replacements.begin(), replacements.end(), [&](const Slot& slot) {
        return slot.name.empty() ? slot.try_replacements(planner, node)
                                 : slot.attempt(planner, node);
      });
    }
  };

  /// Only the loop over the nodes is called indirectly; the matching inside it is compiled in.
  struct Pass {
    Stage stage;
    std::vector<Slot> slots;
    std::function<void(Planner&, const std::vector<Slot>&)> run;
  };

  template <Rule R>
  static bool attempt(const R& rule, Planner& planner, detail::Id node,
                      std::vector<detail::Id>& scratch) {
    using detail::PlannerAccess;
    constexpr bool may_decline = !requires(const RuleMatch<typename R::pattern_type>& match) {
      { rule.action(match, planner) } -> std::same_as<void>;
    };
    PlannerAccess::run_as(planner, R::name, may_decline);
    const bool acted = rule.apply(PlannerAccess::graph(planner), node, planner, scratch);
    return may_decline ? PlannerAccess::conclude(planner, acted) : acted;
  }

  template <Rule... Rules> static std::vector<Slot> erased(const RuleSet<Rules...>& set) {
    return boost::hana::unpack(set, [](const Rules&... each) {
      return std::vector<Slot>{{Rules::name, [each](Planner& planner, detail::Id node) {
                                  std::vector<detail::Id> scratch;
                                  return attempt(each, planner, node, scratch);
                                }}...};
    });
  }

  template <Rule... Rules>
  static Pass make_pass(Stage stage, const RuleSet<Rules...>& set, Direction direction) {
    const auto run = [set, direction](Planner& planner, const std::vector<Slot>& slots) {
      const std::vector<detail::Id>& order = detail::PlannerAccess::order(planner);
      const bool replaced = std::any_of(
          slots.begin(), slots.end(), [](const Slot& slot) { return !slot.replacements.empty(); });
      std::vector<detail::Id> scratch;
      for (std::size_t i = 0; i < order.size(); ++i) {
        const std::size_t at = direction == Direction::producers_first ? i : order.size() - 1 - i;
        // A replacement may match at other operators than the rule whose place it has.
        std::size_t next = 0;
        const auto replacement_acts_before = [&](std::size_t end) {
          while (next < end) {
            if (slots[next++].try_replacements(planner, order[at])) {
              return true;
            }
          }
          return false;
        };
        const auto acts = [&](const auto& rule, std::size_t index) {
          return (replaced && replacement_acts_before(index)) ||
                 (!slots[index].name.empty() && attempt(rule, planner, order[at], scratch));
        };
        if (!detail::Dispatch<Rules...>::first(set, detail::PlannerAccess::ops(planner)[at],
                                               acts) &&
            replaced) {
          replacement_acts_before(slots.size());
        }
      }
    };
    return {stage, {Slot{Rules::name}...}, run};
  }

  Target& substitute(std::string_view rule, std::vector<Slot> with);
  static void substitute(std::vector<Slot>& slots, std::string_view rule, std::vector<Slot>& with);
  static void list_names(const std::vector<Slot>& slots, std::vector<std::string>& names);

  std::string name_;
  Format format_;
  OpTable operators_;
  std::vector<Mode> modes_{Mode::int8};
  std::vector<Pass> passes_;
};

/// Runs a target's rules.
inline void detail::decide(const Target& target, Planner& planner) {
  for (const Target::Pass& pass : target.passes_) {
    pass.run(planner, pass.slots);
  }
}

} // namespace qfuse
