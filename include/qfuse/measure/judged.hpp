// Which tensors of a model decide how accurate it is.
#pragma once

#include "qfuse/measure/logits.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/pattern/match.hpp"
#include "qfuse/pattern/op.hpp"
#include "qfuse/rewrite/editor.hpp"
#include "qfuse/rewrite/splice.hpp"
#include "qfuse/rewrite/transaction.hpp"
#include "qfuse/runtime/state_form.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace qfuse::detail {

struct JudgedTensor {
  std::string name;
  bool is_output = true;
  /// A floor applies to it, and it guides the search.
  bool counts = true;
  /// It is measured and reported, even if it does not count.
  bool is_shown = true;
  bool holds_logits = false;
};

/// The outputs in their order, and then any inner tensors.
using Judged = std::vector<JudgedTensor>;

/// Labels, masks and lists of boxes come from a choice among the scores of the last layers. The
/// least noise can reorder or resize them, so their SQNR says nothing, and that of the scores does.
class FinalChoices {
public:
  explicit FinalChoices(const Graph& graph) : marks_(graph.id_limit()) {
    const std::vector<Node> nodes = graph.nodes();
    std::vector<bool> before_layer(graph.id_limit());
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      const bool leads =
          holds_layers(*node) || std::ranges::any_of(node->outputs(), [&](Value out) {
            return out && before_layer[Access::id(out)];
          });
      for (const Value operand : leads ? operands_of(*node) : std::vector<Value>()) {
        before_layer[Access::id(operand)] = true;
      }
    }
    for (const Node node : nodes) {
      Mark mark = holds_layers(node) ? Mark::score : Mark::none;
      for (const Value operand : operands_of(node)) {
        mark = std::max(mark, marks_[Access::id(operand)]);
      }
      const bool is_final = std::ranges::none_of(
          node.outputs(), [&](Value out) { return out && before_layer[Access::id(out)]; });
      if (mark == Mark::score && (node.is("Shape") || node.is("Size"))) {
        mark = Mark::none;
      } else if (mark == Mark::score && is_final && chooses(node)) {
        mark = Mark::chosen;
      }
      for (const Value output : node.outputs()) {
        marks_[Access::id(output)] = output ? mark : Mark::none;
      }
    }
  }

  /// The scores behind an output, or none if it is no choice.
  [[nodiscard]] std::set<ValueId> scores_for(Value output) const {
    std::set<ValueId> scores;
    if (marks_[Access::id(output)] == Mark::chosen) {
      walk_back({output}, [&](Value value) {
        const Mark mark = marks_[Access::id(value)];
        if (mark == Mark::score && is_floating(value.element_type())) {
          scores.insert(value.id());
        }
        return mark == Mark::chosen;
      });
    }
    return scores;
  }

private:
  enum class Mark : std::uint8_t { none, score, chosen };

  static bool holds_layers(Node node) { return is_weighted_layer(node) || has_body(node); }

  static bool chooses(Node node) {
    return static_cast<bool>(
        match<pattern::op<"ArgMax|ArgMin|TopK|NonMaxSuppression|NonZero|Greater|Less|"
                          "GreaterOrEqual|LessOrEqual">>(node));
  }

  std::vector<Mark> marks_;
};

/// The results of a graph's nodes.
inline std::map<std::string, Value> results_by_name(const Graph& graph) {
  std::map<std::string, Value> results;
  for (const Node node : graph.nodes()) {
    for (const Value output : node.outputs()) {
      if (output && !output.name().empty()) {
        results[output.name()] = output;
      }
    }
  }
  return results;
}

/// Every output counts.
inline Judged all_outputs(const Graph& graph,
                          const std::optional<std::vector<std::string>>& named_logits) {
  const Logits logits = find_logits(graph, named_logits);
  Judged judged;
  for (const Value output : graph.outputs()) {
    judged.push_back({.name = output.name(), .holds_logits = logits[judged.size()]});
  }
  return judged;
}

/// If the user has `named` any outputs, those count as they are, and no others do.
inline Judged with_named(Judged outputs, const std::vector<std::string>& named) {
  std::vector<std::string> names;
  for (JudgedTensor& output : outputs) {
    names.push_back(output.name);
    output.counts = output.is_shown = named.empty() || std::ranges::count(named, output.name) != 0;
  }
  for (const std::string& name : named) {
    if (std::ranges::count(names, name) == 0) {
      throw OptionError(in_quotes(name) + " is to be judged, but the model's outputs are " +
                        printable(joined(names)));
    }
  }
  return outputs;
}

/// Caches do not count, and scores take the place of what is chosen from them, if the `prepared`
/// model still has them.
inline Judged as_users_read(Judged outputs, const Model& model, const Graph& prepared) {
  const Graph& source = model.graph;
  const StateForm form(model);
  const bool has_others = !std::ranges::all_of(outputs, is_named_as_cache, &JudgedTensor::name);
  const FinalChoices choices(source);
  std::optional<std::map<std::string, Value>> kept;
  const auto is_kept = [&](ValueId id) {
    return (kept ? *kept : kept.emplace(results_by_name(prepared))).contains(source[id].name());
  };
  std::set<ValueId> inner;
  for (std::size_t i = 0; const Value value : source.outputs()) {
    const bool is_fed_back =
        form.is_decoder() && form.is_state(i) && form.links().size() < outputs.size();
    JudgedTensor& output = outputs[i++];
    if (is_fed_back || (has_others && is_named_as_cache(output.name))) {
      output.counts = output.is_shown = false;
    } else if (std::set<ValueId> scores = choices.scores_for(value);
               !scores.empty() && std::ranges::all_of(scores, is_kept)) {
      output.counts = false;
      inner.merge(scores);
    }
  }
  for (const ValueId id : inner) {
    if (!source[id].is_graph_output()) {
      outputs.push_back({.name = source[id].name(), .is_output = false});
    }
  }
  return outputs;
}

inline bool has_inner(const Judged& judged) {
  return !std::ranges::all_of(judged, &JudgedTensor::is_output);
}

/// A float model whose outputs are the judged tensors.
inline Model showing(const Judged& judged, Model model) {
  if (has_inner(judged)) {
    const std::map<std::string, Value> results = results_by_name(model.graph);
    edit_graph(model.graph, [&](Editor& edit) {
      for (const JudgedTensor& tensor : judged) {
        if (tensor.is_output) {
          continue;
        }
        if (!results.contains(tensor.name)) {
          throw OptionError("a step has removed " + in_quotes(tensor.name) +
                            ", by which the model is judged; name the outputs that count");
        }
        edit.add_output(results.at(tensor.name));
      }
    });
  }
  return model;
}

} // namespace qfuse::detail
