// A target is a runtime's number format and the rules that say where it wants Q/DQ.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/quantize/format.hpp"
#include "qfuse/quantize/planner.hpp"
#include "qfuse/rewrite/rule.hpp"
#include "qfuse/support/error.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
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

struct ExcludeMatch {
  void operator()(const MatchedNodes& match, Planner& plan) const {
    for (const Node node : match.nodes()) {
      plan.exclude(node);
    }
  }
};

struct MarkCopy {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.mark(match.root(), Fact::copy);
  }
};

struct JoinBackbone {
  bool operator()(const MatchedNodes& match, Planner& plan) const {
    const std::vector<Node> nodes = match.nodes();
    const auto head = std::min_element(
        nodes.begin(), nodes.end(), [&](Node a, Node b) { return plan.depth(a) < plan.depth(b); });
    for (const Node node : nodes) {
      plan.set_backbone(node, *head);
    }
    return !nodes.empty();
  }
};

} // namespace detail

/// A rule that keeps every node of a match float.
template <detail::FixedString Name, Pattern P>
inline constexpr detail::Staged exclusion{Stage::exclude, rule<Name, P>(detail::ExcludeMatch{})};

/// A rule that makes wildcards see through the nodes at which P matches.
template <detail::FixedString Name, Pattern P>
inline constexpr detail::Staged copy_operator{Stage::classify, rule<Name, P>(detail::MarkCopy{})};

/// A rule which says that the nodes of a match fuse into its first, a linear operator.
template <detail::FixedString Name, Pattern P>
inline constexpr detail::Staged backbone{Stage::backbone, rule<Name, P>(detail::JoinBackbone{})};

class Target {
public:
  /// Rewrites that the runtime needs before planning, and after Q/DQ has been inserted.
  std::function<void(Model&)> prepare;
  std::function<void(Model&)> finish;

  explicit Target(std::string name, Format format = {}) : name_(std::move(name)), format_(format) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Format& format() const { return format_; }
  [[nodiscard]] Format& format() { return format_; }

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

  /// In the order in which they run.
  [[nodiscard]] std::vector<std::string> rule_names() const;

private:
  friend void detail::decide(const Target& target, Planner& planner);

  /// Only the loop over the nodes is called indirectly; the matching inside it is compiled in.
  struct Pass {
    Stage stage;
    /// Empty for a rule that was removed.
    std::vector<std::string_view> names;
    std::function<void(Planner&, const std::vector<std::string_view>&)> run;
  };

  template <Rule... Rules>
  static Pass make_pass(Stage stage, const RuleSet<Rules...>& set, Direction direction) {
    const auto run = [set, direction](Planner& planner,
                                      const std::vector<std::string_view>& names) {
      using detail::PlannerAccess;
      const detail::Storage& graph = PlannerAccess::graph(planner);
      const std::vector<detail::Id>& order = PlannerAccess::order(planner);
      std::vector<detail::Id> matched;
      for (std::size_t i = 0; i < order.size(); ++i) {
        const std::size_t at = direction == Direction::producers_first ? i : order.size() - 1 - i;
        detail::Dispatch<Rules...>::first(
            set, PlannerAccess::ops(planner)[at], [&](const auto& rule, std::size_t index) {
              PlannerAccess::run_as(planner, names[index]);
              return !names[index].empty() &&
                     PlannerAccess::conclude(planner,
                                             rule.apply(graph, order[at], planner, matched));
            });
      }
    };
    return {stage, {Rules::name...}, run};
  }

  std::string name_;
  Format format_;
  std::vector<Pass> passes_;
};

/// Runs a target's rules.
inline void detail::decide(const Target& target, Planner& planner) {
  PlannerAccess::conclude(planner, true);
  for (const Target::Pass& pass : target.passes_) {
    pass.run(planner, pass.names);
  }
}

} // namespace qfuse
