// Where a quantized model differs from the float one, and what it gains.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/calibrate/channels.hpp"
#include "qfuse/calibrate/fidelity.hpp"
#include "qfuse/model/op_classes.hpp"
#include "qfuse/model/save.hpp"
#include "qfuse/quantize/scales.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace qfuse::detail {

/// The layers of the quantized model whose results have a namesake in the original.
struct LayerPairs {
  std::vector<Node> layers;
  std::vector<ValueId> wanted;
  std::vector<ValueId> found;

  LayerPairs(const Graph& original, const Graph& quantized) {
    std::unordered_map<std::string_view, ValueId> by_name;
    for (const Node node : original.nodes()) {
      by_name.emplace(node.output().name(), node.output().id());
    }
    for (const Node node : quantized.nodes()) {
      if (!match<pattern::linear_op>(node)) {
        continue;
      }
      // A graph output's name passes to the DQ behind the layer.
      const Value pair = node.output().use(0).node.output().use(0).node.output();
      const bool exported = pair.is_graph_output() && pair.producer().is("DequantizeLinear");
      const Value result = exported ? pair : node.output();
      std::string name = without_equalized_suffix(result.name());
      name = name.ends_with(widened_suffix) ? name.substr(0, name.size() - widened_suffix.size())
                                            : name;
      if (const auto namesake = by_name.find(name); namesake != by_name.end()) {
        layers.push_back(node);
        wanted.push_back(namesake->second);
        found.push_back(result.id());
      }
    }
  }

  static bool is_equalized(Value value) { return value.name().ends_with(equalized_suffix); }
};

/// `got` with each channel scaled to fit `want` best, which takes equalization back out of it.
inline Tensor rescaled_to(const Tensor& want, const Tensor& got, bool channels_last) {
  const Shape& shape = got.shape();
  const auto count =
      static_cast<std::size_t>(shape.size() < 2 ? 0 : (channels_last ? shape.back() : shape[1]));
  const std::size_t run = channel_run(got, {{}, channels_last, count});
  if (run == 0 || want.shape() != shape || got.size() == count) {
    return got;
  }
  const std::vector<float> wanted = want.to_vector<float>();
  std::vector<float> numbers = got.to_vector<float>();
  std::vector<double> shared(count);
  std::vector<double> own(count);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    shared[i / run % count] += double{wanted[i]} * numbers[i];
    own[i / run % count] += double{numbers[i]} * numbers[i];
  }
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] =
        numbers[i] == 0
            ? 0
            : static_cast<float>(numbers[i] * shared[i / run % count] / own[i / run % count]);
  }
  return {shape, std::move(numbers)};
}

inline void sort_worst_first(std::vector<Comparison::Entry>& entries) {
  std::stable_sort(entries.begin(), entries.end(),
                   [](const auto& a, const auto& b) { return a.sqnr < b.sqnr; });
}

inline std::vector<Comparison::Entry> compare_layers(const Workbench& bench, const Model& original,
                                                     const Model& quantized) {
  const LayerPairs pairs(original.graph, quantized.graph);
  const Probe before(bench, original, pairs.wanted);
  const Probe after(bench, quantized, pairs.found, false);
  OrderedSum<Energy> total;
  bench.pass("comparing layers", [&](std::size_t, std::size_t index, const Feed& feed) {
    const std::vector<Tensor> want = before(feed);
    std::vector<Tensor> got = after(feed);
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (LayerPairs::is_equalized(quantized.graph[pairs.found[i]])) {
        got[i] = rescaled_to(want[i], got[i], !pairs.layers[i].is("Conv"));
      }
    }
    total.add(index, energies_of(want, got));
  });
  std::vector<Comparison::Entry> entries;
  for (std::size_t i = 0; i < pairs.layers.size(); ++i) {
    entries.push_back({label(pairs.layers[i]), total.sums()[i].db()});
  }
  sort_worst_first(entries);
  return entries;
}

/// The two take turns, so that both meet the same load on the machine.
inline void time_both(const Workbench& bench, const Model& original, const Model& quantized,
                      Comparison& result) {
  using Clock = std::chrono::steady_clock;
  const Feed feed = bench.samples().first();
  const std::vector<AnySession> sessions = {bench.open(original), bench.open(quantized)};
  std::vector<std::vector<double>> times(2);
  const auto until = Clock::now() + std::chrono::seconds(1);
  for (std::size_t round = 0; round < 5 || (round < 101 && Clock::now() < until); ++round) {
    report(bench.progress(), "timing", round, 0);
    for (std::size_t i = 0; i < 2; ++i) {
      const auto start = Clock::now();
      sessions[i](feed);
      times[i].push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
  }
  for (std::vector<double>& list : times) {
    std::sort(list.begin(), list.end());
  }
  result.original = {stored_size(original), times[0][times[0].size() / 2]};
  result.quantized = {stored_size(quantized), times[1][times[1].size() / 2]};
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

#if QFUSE_DEFINITIONS
QFUSE_INLINE Comparison compare_with(const Model& original, const Model& quantized,
                                     const AnyRunner& runner, const AnySource& samples,
                                     const CompareOptions& options) {
  const Workbench bench(original, runner, samples, options.shapes, options.threads,
                        options.progress);
  if (interface_of(original.graph) != interface_of(quantized.graph)) {
    throw ModelError("the models have different inputs or outputs, " +
                     interface_of(original.graph) + " and " + interface_of(quantized.graph) +
                     "; compare a model with a version of itself");
  }
  const std::vector<Node> nodes = quantized.graph.nodes();
  const bool foreign = std::any_of(nodes.begin(), nodes.end(), [](Node node) {
    return node.is("QuantizeLinear") && node.input(0).constant() == nullptr &&
           node.input(2).element_type() == ElementType::int8;
  });
  const Verdict verdict =
      Referee(bench, original).judge(quantized, options.optimize.value_or(!foreign));
  Comparison result;
  result.feeds = verdict.feeds.size();
  for (const Value output : original.graph.outputs()) {
    result.outputs.push_back({output.name(), verdict.outputs.at(result.outputs.size()).db()});
  }
  sort_worst_first(result.outputs);
  result.layers = compare_layers(bench, original, quantized);
  time_both(bench, original, quantized, result);
  return result;
}
#endif

} // namespace qfuse::detail
