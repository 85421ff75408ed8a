// What there is to say of a quantized model: its size, its check, and what stayed float and why.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/model/save.hpp"
#include "qfuse/quantize/pruning.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// Counts the elements of a model's weights, and notes who reads those that are float.
class WeightCensus {
public:
  explicit WeightCensus(const Quantized& result) {
    for (const Plan::Exclusion& exclusion : result.plan.exclusions) {
      rules_.emplace(exclusion.node, exclusion.rule);
    }
    add(result.model.graph, {});
  }

  /// The operators that hold a twentieth of the weights or more, the largest share first.
  [[nodiscard]] std::vector<Summary::FloatWeights> sizeable() const {
    std::vector<Summary::FloatWeights> list;
    for (const auto& [op, held] : by_op_) {
      std::string reasons;
      for (const std::string& reason : held.reasons) {
        append_item(reasons, reason, "; ");
      }
      if (held.elements * 20 >= total_) {
        list.push_back(
            {op, static_cast<double>(held.elements) / static_cast<double>(total_), reasons});
      }
    }
    std::ranges::stable_sort(list, std::greater(), &Summary::FloatWeights::share);
    return list;
  }

private:
  struct Held {
    std::size_t elements = 0;
    std::set<std::string> reasons;
  };

  /// `owner` is the node of which `graph` is a body, or null.
  void add(const Graph& graph, Node owner) {
    for (std::size_t id = 0; id < graph.id_limit(); ++id) {
      const Value value = graph[static_cast<ValueId>(id)];
      // Vectors are biases and scales, which are meant to stay as they are.
      if (value.constant() != nullptr && value.rank() >= 2 && !value.readers().empty() &&
          Access::vertex(value).role == Role::stored) {
        add(value, owner);
      }
      const Node node = graph[static_cast<NodeId>(id)];
      for (const Attribute& attribute : node.attributes()) {
        if (attribute.body() != nullptr) {
          add(*attribute.body(), node);
        }
      }
    }
  }

  void add(Value weight, Node owner) {
    const Node reader = weight.readers().front().node;
    total_ += weight.constant()->size();
    if (is_floating(weight.element_type()) && weight.constant()->size() != 0 &&
        !reader.is("QuantizeLinear")) {
      Held& held = by_op_[std::string(reader.op().type())];
      held.elements += weight.constant()->size();
      held.reasons.insert(reason(weight, reader, owner));
    }
  }

  [[nodiscard]] std::string reason(Value weight, Node reader, Node owner) const {
    if (owner || has_body(reader)) {
      return "the bodies of " + std::string((owner ? owner : reader).op().type()) + " stay float";
    }
    if (const ElementType type = weight.element_type();
        type != ElementType::float32 && type != ElementType::float16) {
      return "they are of type " + to_string(type);
    }
    if (!reader.op().domain().empty()) {
      return "it is no standard operator; start from a model that no optimizer has fused";
    }
    const auto rule = rules_.find(reader.id());
    return rule != rules_.end() ? "rule " + in_quotes(rule->second)
                                : "no rule of the target quantizes them";
  }

  std::map<NodeId, std::string> rules_;
  std::map<std::string, Held> by_op_;
  std::size_t total_ = 0;
};

inline std::vector<Summary::FloatNodes> float_nodes(const Calibrated& result) {
  const auto by_rule = [&](std::string_view rule) {
    std::vector<std::string> names;
    for (const Plan::Exclusion& exclusion : result.plan.exclusions) {
      if (const Node node = result.model.graph[exclusion.node]; node && exclusion.rule == rule) {
        names.push_back(source_label(result.model, node));
      }
    }
    return names;
  };
  std::vector<Summary::FloatNodes> lists = {
      {"for accuracy", result.kept_float},
      {"since outliers would round the rest of an input away", result.with_outliers},
      {"since the samples never varied or never reached a tensor, so its range is unknown",
       by_rule(unknown_range_rule)},
      {"since a tensor joins parts of very different ranges", by_rule(mixed_ranges_rule)},
      {"since the runtime gets them wrong",
       result.check ? result.check->at_fault : std::vector<std::string>()}};
  std::erase_if(lists, [](const Summary::FloatNodes& list) { return list.nodes.empty(); });
  return lists;
}

inline void warn_of_speed(const CheckResult::Times& times, std::vector<std::string>& warnings) {
  // Timings this short vary by a few percent.
  constexpr double margin = 1.03;
  const std::string remedy = "; 'qfuse autotune' finds the layers that gain from integers";
  if (times.quantized_ms > margin * times.float_ms) {
    warnings.push_back("the result is slower than float on this processor, at " +
                       fixed(times.quantized_ms / times.float_ms, 2) + " times its time" + remedy);
  } else if (times.quantized_ms > margin * times.simplified_ms) {
    warnings.push_back("the float model is faster still after 'qfuse simplify': the result takes " +
                       fixed(times.quantized_ms / times.simplified_ms, 2) + " times its time" +
                       remedy);
  }
}

inline void warn_of_check(const Calibrated& result, std::vector<std::string>& warnings) {
  constexpr double least_sound_db = 15;
  const CheckResult& check = *result.check;
  if (check.feeds == 0) {
    warnings.push_back("the result was not checked: " + check.obstacle);
  }
  if (!check.at_fault.empty()) {
    warnings.push_back("the check left " + joined(check.at_fault) + " float, since otherwise " +
                       check.fault);
  }
  if (check.integer_layers && *check.integer_layers < result.quantized_layers) {
    warnings.push_back("the runtime runs only " + std::to_string(*check.integer_layers) +
                       " of the " + std::to_string(result.quantized_layers) +
                       " quantized layers on integers; 'qfuse lower' makes them integer operators");
  }
  for (const CheckResult::Output& output : check.outputs) {
    if (!output.remark.empty()) {
      warnings.push_back("output " + in_quotes(output.name) + " " + output.remark);
    }
    if (output.sqnr && *output.sqnr < least_sound_db && !result.score) {
      warnings.push_back("output " + in_quotes(output.name) + " is badly degraded, at " +
                         fixed(*output.sqnr, 1) +
                         " dB; try --effort best or --min-sqnr, and 'qfuse compare' shows where "
                         "the noise starts");
    }
  }
  if (check.times && result.quantized_layers != 0) {
    warn_of_speed(*check.times, warnings);
  }
}

} // namespace detail

QFUSE_INLINE Summary summarize(const Calibrated& result, const Target& target) {
  Summary summary{.target = target.name(),
                  .layers = result.layers,
                  .quantized_layers = result.quantized_layers,
                  .bytes = detail::stored_size(result.model),
                  .check = result.check,
                  .float_nodes = detail::float_nodes(result),
                  .float_weights = detail::WeightCensus(result).sizeable()};
  for (const std::filesystem::path& source : result.model.envelope.sources) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(source, error);
    summary.float_bytes += error ? 0 : size;
  }
  if (!result.warning.empty()) {
    summary.warnings.push_back(result.warning);
  }
  if (result.check) {
    detail::warn_of_check(result, summary.warnings);
  }
  return summary;
}

} // namespace qfuse
