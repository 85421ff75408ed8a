// The actions that most placement rules have.
#pragma once

#include "qfuse/plan/planner.hpp"
#include "qfuse/rewrite/rule.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <vector>

namespace qfuse::builtin {

/// These three note a fact of the node at which the pattern matches, or of its inputs or outputs.
template <IsFact auto F> struct MarkRoot {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.mark(match.root(), F);
  }
};
template <IsFact auto F> struct MarkInputs {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    for (std::size_t port = 0; port < match.root().input_count(); ++port) {
      plan.mark(match.root().input(port), F);
    }
  }
};
template <IsFact auto F> struct MarkOutputs {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    for (std::size_t port = 0; port < match.root().output_count(); ++port) {
      plan.mark(match.root().output(port), F);
    }
  }
};

/// These four call `Planner::exclude` or `Planner::skip`, on that node or on all of the match.
struct ExcludeRoot {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.exclude(match.root());
  }
};
struct SkipRoot {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.skip(match.root());
  }
};
struct ExcludeMatch {
  void operator()(const MatchedNodes& match, Planner& plan) const {
    for (const Node node : match.nodes()) {
      plan.exclude(node);
    }
  }
};
struct SkipMatch {
  void operator()(const MatchedNodes& match, Planner& plan) const {
    for (const Node node : match.nodes()) {
      plan.skip(node);
    }
  }
};

/// Declines unless all the node's data can be quantized.
struct QuantizeRoot {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    return plan.quantize(match.root());
  }
};

/// Notes that the nodes of the match can fuse into its first.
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

/// Runs actions in turn, and declines as soon as one does.
template <std::default_initializable... Actions> struct InTurn {
  template <Pattern P> bool operator()(const RuleMatch<P>& match, Planner& plan) const {
    return (detail::accepts(Actions{}, match, plan) && ...);
  }
};

} // namespace qfuse::builtin
