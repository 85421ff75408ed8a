// Where a quantized model differs from the float one, and what it gains.
#pragma once

#include "qfuse/measure/comparison.hpp"
#include "qfuse/measure/fidelity.hpp"
#include "qfuse/measure/layer_details.hpp"
#include "qfuse/model/files/save.hpp"
#include "qfuse/plan/modules.hpp"
#include "qfuse/runtime/timing.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <limits>
#include <map>
#include <string>
#include <vector>

namespace qfuse::detail {

inline double db_or_nan(const Energy& energy) {
  return energy.measured() ? energy.db() : std::numeric_limits<double>::quiet_NaN();
}

/// Lower is worse. What has no figure comes first among outputs, where it is the news, and last
/// among layers.
template <std::movable T> void sort_worst_first(std::vector<T>& entries, double unmeasured) {
  const auto rank = [&](const T& entry) {
    return std::isnan(entry.sqnr) ? unmeasured : entry.sqnr;
  };
  std::stable_sort(entries.begin(), entries.end(),
                   [&](const T& a, const T& b) { return rank(a) < rank(b); });
}

inline Comparison::Output described(Value output, const Energy& energy,
                                    std::optional<double> top1) {
  Comparison::Output result{output.name(), db_or_nan(energy)};
  if (energy.measured() && output.element_type() == ElementType::string) {
    result.top1 = 1 - energy.noise / energy.signal;
  } else if (energy.measured()) {
    result.cosine = energy.cosine();
    result.top1 = top1;
  }
  result.distribution = distribution_figures(energy);
  result.resized_feeds = energy.resized;
  result.why_unmeasured = why_unmeasured(energy);
  return result;
}

/// Returns whether an output has NaN or infinity in one model alone.
inline bool compare_outputs(const Harness& harness, const Model& original, const Model& quantized,
                            bool optimize, const CompareOptions& options, Comparison& result) {
  const std::vector<Value> outputs = original.graph.outputs();
  const Verdict verdict = Comparator(original, all_outputs(original.graph, options.logits))
                              .judge(harness, quantized, optimize);
  result.feeds = verdict.feeds;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    result.output_details.push_back(
        described(outputs[i], verdict.outputs.at(i), verdict.top1.at(i)));
  }
  sort_worst_first(result.output_details, -2 * exact_db);
  for (const Comparison::Output& output : result.output_details) {
    result.outputs.push_back({output.name, output.sqnr});
  }
  return std::any_of(verdict.outputs.begin(), verdict.outputs.end(),
                     [](const Energy& energy) { return energy.ruined(); });
}

inline void compare_layers(const Harness& harness, const Model& original, const Model& quantized,
                           LoneNaN lone, bool histograms, Comparison& result) {
  std::map<std::string, std::string> modules;
  for (const Node node : original.graph.nodes()) {
    if (is_weighted_layer(node)) {
      modules[label(node)] = module_of(node);
    }
  }
  const ValuePairs pairs(original.graph, quantized.graph);
  const std::vector<Energy> energies = measure_pairs(harness, original, quantized, pairs, lone);
  for (const ValuePairs::Step& step : pairs.steps) {
    if (match<pattern::linear_op>(step.node) || is_kernel(step.node)) {
      const std::string name = label(step.node);
      result.layers.push_back({name, db_or_nan(energies[step.result])});
      result.layer_details.push_back(
          {name, modules[name], precision_in_graph(step.node), result.layers.back().sqnr});
    }
  }
  sort_worst_first(result.layers, 2 * exact_db);
  result.drops = largest_drops(pairs, energies);
  if (histograms) {
    result.histograms = histograms_at(result.drops, pairs, harness, quantized);
  }
}

/// A model for another runtime may fail under this one's optimizations. It is then timed as
/// written.
inline AnySession timed_session(const Harness& harness, const Model& model, const Feed& feed) {
  try {
    AnySession optimized = harness.open(model);
    optimized(feed);
    return optimized;
  } catch (const RunError&) {
    return harness.open(model, false);
  }
}

inline void time_both(const Harness& harness, const Model& original, const Model& quantized,
                      Comparison& result) {
  const Feed feed = harness.samples().first();
  const AnySession first = harness.open(original);
  const AnySession second = timed_session(harness, quantized, feed);
  const std::vector<Timing> times = time_in_turns({[&] { first(feed); }, [&] { second(feed); }},
                                                  harness.progress(), 1000, Patience::to_the_end);
  result.original = {stored_size(original), times[0].median()};
  result.quantized = {stored_size(quantized), times[1].median()};
}

/// Whether a model is meant for another runtime than ONNX Runtime's CPU provider, by its int8
/// activations or by what `quantize` has noted in it.
inline bool is_foreign(const Model& model) {
  const auto file = parsed<onnx::ModelProto>(model.envelope.unparsed);
  const auto names_other = [](const onnx::StringStringEntryProto& entry) {
    return entry.key() == "quantized_by" &&
           entry.value().find(" for onnxruntime,") == std::string::npos;
  };
  return std::ranges::any_of(file.metadata_props(), names_other) ||
         std::ranges::any_of(model.graph.nodes(), [](Node node) {
           return node.is("QuantizeLinear") && node.input(0).constant() == nullptr &&
                  node.input(2).element_type() == ElementType::int8;
         });
}

inline std::string interface_of(const Graph& graph) {
  std::string ends;
  for (const auto& values : {graph.inputs(), graph.outputs()}) {
    std::string list;
    for (const Value value : values) {
      append_item(list, in_quotes(value.name()));
    }
    append_item(ends, "(" + list + ")", " -> ");
  }
  return ends;
}

} // namespace qfuse::detail
