// A summary as the JSON of `qfuse quantize --report`.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/text.hpp"

#include <ranges>
#include <string>

namespace qfuse {
namespace detail {

/// An array with one line for each item.
template <std::ranges::range Items, class Write>
  requires std::invocable<Write, std::ranges::range_reference_t<const Items>>
std::string json_lines(const Items& items, const Write& write) {
  std::string list;
  for (const auto& item : items) {
    append_item(list, "\n    " + write(item), ",");
  }
  return list.empty() ? "[]" : "[" + list + "\n  ]";
}

inline std::string json_of(const CheckResult::Output& output) {
  return "{\"name\": " + json_string(output.name) +
         ", \"sqnr_db\": " + (output.sqnr ? fixed(*output.sqnr, 2) : "null") +
         (output.distribution
              ? ", \"distribution_db\": " + fixed(output.distribution->sqnr, 2) +
                    ", \"kl_divergence\": " + fixed(output.distribution->kl_divergence, 6)
              : "") +
         (output.remark.empty() ? "" : ", \"remark\": " + json_string(output.remark)) + "}";
}

inline std::string json_of(const LayerChoice& choice) {
  return "{\"node\": " + json_string(choice.node) +
         ", \"mode\": " + json_string(to_string(choice.mode)) +
         ", \"reason\": " + json_string(choice.reason) + "}";
}

inline std::string json_of(const Summary::FloatNodes& list) {
  std::string names;
  for (const std::string& node : list.nodes) {
    append_item(names, json_string(node));
  }
  return "{\"reason\": " + json_string(list.reason) + ", \"nodes\": [" + names + "]}";
}

inline std::string json_of(const Summary::FloatWeights& weights) {
  return "{\"op\": " + json_string(weights.op) + ", \"share\": " + fixed(weights.share, 4) +
         ", \"reason\": " + json_string(weights.reason) + "}";
}

} // namespace detail

QFUSE_INLINE std::string to_json(const Summary& summary) {
  using namespace detail;
  const CheckResult check = summary.check.value_or(CheckResult());
  std::string fields;
  const auto put = [&](const std::string& key, const std::string& value) {
    append_item(fields, "\n  \"" + key + "\": " + value, ",");
  };
  const auto put_time = [&](const std::string& key, double CheckResult::Times::* member) {
    put(key, check.times ? fixed(*check.times.*member, 4) : "null");
  };
  const auto entry = [](const auto& item) { return json_of(item); };
  put("target", json_string(summary.target));
  put("layers", std::to_string(summary.layers));
  put("quantized_layers", std::to_string(summary.quantized_layers));
  std::string modes;
  for (const auto& [mode, count] : summary.layers_by_mode) {
    append_item(modes, json_string(to_string(mode)) + ": " + std::to_string(count));
  }
  put("layers_by_mode", "{" + modes + "}");
  put("stored_layers", std::to_string(summary.stored_layers));
  put("quantized_tables", std::to_string(summary.quantized_tables));
  put("integer_layers", check.integer_layers ? std::to_string(*check.integer_layers) : "null");
  put("float_bytes", std::to_string(summary.float_bytes));
  put("bytes", std::to_string(summary.bytes));
  put("checked_feeds", std::to_string(check.feeds));
  put("drawn_feeds", std::to_string(check.drawn_feeds));
  put("outputs", json_lines(check.outputs, entry));
  put_time("float_ms", &CheckResult::Times::float_ms);
  put_time("simplified_ms", &CheckResult::Times::simplified_ms);
  put_time("quantized_ms", &CheckResult::Times::quantized_ms);
  put("float_nodes", json_lines(summary.float_nodes, entry));
  put("float_weights", json_lines(summary.float_weights, entry));
  put("choices", json_lines(summary.choices, entry));
  put("warnings", json_lines(summary.warnings, json_string));
  return "{" + fields + "\n}\n";
}

} // namespace qfuse
