// The part of a graph that a match covers, and its boundary.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/rewrite/matched_nodes.hpp"
#include "qfuse/support/error.hpp"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline bool is_omitted(Value output) {
  return Access::vertex(output).omitted && output.use_count() == 0;
}

struct Span {
  /// Producers first.
  std::vector<Node> nodes;
  /// The outputs of the nodes that no other matched node reads, in the order in which the pattern
  /// reached those.
  std::vector<Value> results;

  /// Walks back from the results, and stops at `boundary`.
  Span(const MatchedNodes& match, const std::vector<Value>& boundary) {
    const std::vector<Node> matched = match.nodes();
    if (matched.empty()) {
      throw RewriteError("the match holds no node to fuse");
    }
    const auto index_of = [&](Value value) {
      const Node node = value.producer();
      const auto found = std::lower_bound(matched.begin(), matched.end(), node,
                                          [](Node a, Node b) { return a.id() < b.id(); });
      const bool inside = found != matched.end() && *found == node;
      return inside ? static_cast<std::size_t>(found - matched.begin()) : matched.size();
    };
    struct Mark {
      bool inner = false;
      bool seen = false;
      /// The next input to follow, and the node to go back to after the last.
      std::size_t port = 0;
      std::size_t reader = 0;
    };
    const std::size_t outside = matched.size();
    std::vector<Mark> marks(outside + 1);
    marks[outside].seen = true;
    for (const Node node : matched) {
      for (std::size_t port = 0; port < node.input_count(); ++port) {
        marks[index_of(node.input(port))].inner = true;
      }
    }
    nodes.reserve(matched.size());
    for (auto id = match.ids_.rbegin(); id != match.ids_.rend(); ++id) {
      const std::size_t last = index_of(Access::node(*match.graph_, *id).output());
      if (marks[last].inner || std::exchange(marks[last].seen, true)) {
        continue;
      }
      add_results(matched[last]);
      marks[last].reader = outside;
      for (std::size_t at = last; at != outside;) {
        if (marks[at].port == matched[at].input_count()) {
          nodes.push_back(matched[at]);
          at = marks[at].reader;
        } else if (const Value input = matched[at].input(marks[at].port++);
                   std::find(boundary.begin(), boundary.end(), input) == boundary.end()) {
          if (const std::size_t next = index_of(input); !std::exchange(marks[next].seen, true)) {
            marks[next].reader = std::exchange(at, next);
          }
        }
      }
    }
  }

  /// What the nodes read from outside the span, each once, in the order of first use.
  [[nodiscard]] std::vector<Value> inputs() const {
    std::vector<Value> outside;
    std::unordered_map<Id, Id> known{{nothing, nothing}};
    for (const Node node : nodes) {
      for (const Value input : node.inputs()) {
        if (known.emplace(Access::id(input), nothing).second) {
          outside.push_back(input);
        }
      }
      for (const Value output : node.outputs()) {
        known.emplace(Access::id(output), nothing);
      }
    }
    return outside;
  }

  /// A copy of the span without names, so that equal spans give equal graphs.
  [[nodiscard]] Body as_graph(const std::vector<Value>& parameters) const {
    auto graph = std::make_shared<Graph>();
    Storage& copy = storage_of(*graph);
    copy.opsets = Access::storage(nodes.front()).opsets;
    std::unordered_map<Id, Id> counterpart{{nothing, nothing}};
    for (const Value parameter : parameters) {
      copy.inputs.push_back(counterpart[Access::id(parameter)] = copy.add_vertex(Role::input));
    }
    for (const Node node : nodes) {
      const Id added = copy.add_node(node.op());
      copy.at(added).edited = Access::vertex(node).edited;
      copy.at(added).details->unparsed = Access::vertex(node).details->unparsed;
      copy.at(added).details->attributes = node.attributes();
      copy.at(added).details->definition = Access::vertex(node).details->definition;
      for (const Value input : node.inputs()) {
        copy.push_input(added, counterpart.at(Access::id(input)));
      }
      for (const Value output : node.outputs()) {
        const Id value = counterpart[Access::id(output)] = copy.add_output(added);
        copy.at(value).omitted = Access::vertex(output).omitted;
      }
    }
    for (const Value result : results) {
      copy.push_input(sink, counterpart.at(Access::id(result)));
    }
    return graph;
  }

private:
  /// Omitted outputs are dropped only at the end, so that the others keep their ports.
  void add_results(Node last) {
    std::size_t count = last.output_count();
    while (count > 1 && is_omitted(last.output(count - 1))) {
      --count;
    }
    for (std::size_t port = 0; port < count; ++port) {
      results.push_back(last.output(port));
    }
  }
};

} // namespace qfuse::detail
