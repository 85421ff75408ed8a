// A plan as a Graphviz picture.
#pragma once

#include "qfuse/plan/api.hpp"
#include "qfuse/plan/plan_check.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/text.hpp"

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse {
namespace detail {

/// Text for a quoted DOT string, in which backslashes and entities would be interpreted.
inline std::string dot_text(std::string_view text) {
  std::string result;
  for (const char character : escaped(printable(text), "\"\\")) {
    result += character == '&' ? "&amp;" : std::string(1, character);
  }
  return result;
}

class Picture {
public:
  explicit Picture(const Placement& placement)
      : graph_(&placement.model.graph), plan_(&placement.plan), heads_(graph_->id_limit()) {
    check_plan(*graph_, *plan_);
    for (const auto& [node, own] : plan_->nodes) {
      if (own.fused_into) {
        const auto head = static_cast<Id>(own.fused_into->choice);
        heads_[static_cast<Id>(node)] = heads_[head] = head;
      }
    }
  }

  [[nodiscard]] std::string draw() const {
    std::map<Id, std::string> partitions;
    std::string edges;
    for (const Value input : graph_->inputs()) {
      partitions[nothing] += terminal(vertex(input), input);
    }
    for (const Node node : graph_->nodes()) {
      partitions[heads_[Access::id(node)]] += box(node);
      for (std::size_t port = 0; port < node.input_count(); ++port) {
        edges += edge(node.input(port), vertex(node), input_rule(node, port));
      }
    }
    std::size_t outputs = 0;
    for (const Value output : graph_->outputs()) {
      const std::string name = "output" + std::to_string(outputs++);
      partitions[nothing] += terminal(name, output);
      edges += edge(output, name, {});
    }
    std::string text = "digraph plan {\n"
                       "  graph [fontname=Helvetica, ranksep=0.25];\n"
                       "  node [fontname=Helvetica, fontsize=10, shape=box, height=0.3,"
                       " style=\"rounded,filled\", fillcolor=white, color=gray40];\n"
                       "  edge [fontname=Helvetica, fontsize=9, color=gray55, arrowsize=0.6];\n";
    for (const auto& [head, members] : partitions) {
      text +=
          head == nothing
              ? members
              : "  subgraph cluster" + std::to_string(head) +
                    " {\n  style=\"rounded,filled\"; color=\"#7fa6cf\"; fillcolor=\"#e9f1fa\";\n" +
                    members + "  }\n";
    }
    return text + edges + "}\n";
  }

private:
  static std::string vertex(const Handle& handle) {
    return "v" + std::to_string(Access::id(handle));
  }

  static std::string terminal(const std::string& name, Value value) {
    return "  " + name + " [shape=plaintext, style=\"\", label=\"" + dot_text(value.name()) +
           "\"];\n";
  }

  [[nodiscard]] std::string_view input_rule(Node node, std::size_t port) const {
    const auto& inputs = plan_->of(node.id()).inputs;
    return inputs.contains(port) ? inputs.at(port).text : std::string_view();
  }

  [[nodiscard]] std::string box(Node node) const {
    const std::string excluded = plan_->of(node.id()).exclusion.value_or(Reason()).text;
    const bool integer_weight = node.input(1).constant() != nullptr && !input_rule(node, 1).empty();
    return "  " + vertex(node) + " [label=\"" + dot_text(node.op().name()) +
           (excluded.empty() ? "" : "\\nfloat: " + dot_text(excluded)) + "\", tooltip=\"" +
           dot_text(label(node)) + "\"" + (integer_weight ? ", fillcolor=\"#ffe3c2\"" : "") +
           "];\n";
  }

  /// Constants are left out.
  [[nodiscard]] std::string edge(Value value, const std::string& to, std::string_view rule) const {
    if (!value.producer() && !value.is_graph_input()) {
      return "";
    }
    if (const auto& output = plan_->of(value.id()).output; output && rule.empty()) {
      rule = output->text;
    }
    return "  " + (value.producer() ? vertex(value.producer()) : vertex(value)) + " -> " + to +
           (rule.empty() ? ";\n"
                         : " [color=\"#d9590b\", fontcolor=\"#d9590b\", penwidth=2, label=\" " +
                               dot_text(rule) + "\"];\n");
  }

  const Graph* graph_;
  const Plan* plan_;
  std::vector<Id> heads_;
};

} // namespace detail

QFUSE_INLINE std::string to_dot(const Placement& placement) {
  return detail::Picture(placement).draw();
}

} // namespace qfuse
