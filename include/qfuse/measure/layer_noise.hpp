// The noise inside a quantized model: how much each layer's result has, and where it starts.
#pragma once

#include "qfuse/emit/scales.hpp"
#include "qfuse/measure/channels.hpp"
#include "qfuse/measure/comparison.hpp"
#include "qfuse/measure/fidelity.hpp"
#include "qfuse/ops/op_classes.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// What a product becomes in the modes without samples.
inline bool is_kernel(Node node) {
  return node.is("MatMulInteger") || node.is("com.microsoft::MatMulNBits");
}

/// Pairs the results and inputs of a quantized model's nodes with their namesakes in the original.
class ValuePairs {
public:
  /// A layer, or another node that computes on quantized inputs. Its numbers index the lists below.
  struct Step {
    Node node;
    std::size_t result = 0;
    std::vector<std::size_t> inputs{};
  };

  std::vector<Step> steps;
  std::vector<ValueId> wanted;
  std::vector<ValueId> found;
  /// Whether a value's channels lie along its last axis, should they have been equalized.
  std::vector<bool> channels_last;

  ValuePairs(const Graph& original, const Graph& quantized) {
    for (const Value input : original.inputs()) {
      by_name_.emplace(input.name(), input.id());
    }
    for (const Node node : original.nodes()) {
      for (const Value output : node.outputs()) {
        by_name_.emplace(output.name(), output.id());
      }
    }
    for (const Node node : quantized.nodes()) {
      const std::vector<Value> inputs = node.inputs();
      const bool computes =
          is_floating(node.output().element_type()) && !match<pattern::copy_op>(node) &&
          std::any_of(inputs.begin(), inputs.end(),
                      [](Value input) { return input.producer().is("DequantizeLinear"); });
      if (computes || match<pattern::linear_op>(node) || is_kernel(node)) {
        add_step(node);
      }
    }
  }

private:
  /// Two files share nothing but names. One that the original lacks may be that of a derived form.
  [[nodiscard]] std::optional<ValueId> namesake(Value value) const {
    std::string_view name = value.name();
    for (const auto kind : {Derivation::Kind::rescaled, Derivation::Kind::widened}) {
      if (const std::string suffix = suffix_for(kind);
          !by_name_.contains(name) && name.ends_with(suffix)) {
        name.remove_suffix(suffix.size());
      }
    }
    const auto entry = by_name_.find(name);
    return name.empty() || entry == by_name_.end() ? std::nullopt : std::optional(entry->second);
  }

  std::optional<std::size_t> pair(Value value, Node beside) {
    const std::optional<ValueId> counterpart = namesake(value);
    if (!counterpart) {
      return std::nullopt;
    }
    const auto [entry, fresh] = places_.emplace(value.id(), found.size());
    if (fresh) {
      wanted.push_back(*counterpart);
      found.push_back(value.id());
      channels_last.push_back(beside.is("MatMul") || is_kernel(beside) || value.rank() < 4);
    }
    if (match<pattern::linear_op>(beside)) {
      channels_last[entry->second] = !beside.is("Conv");
    }
    return entry->second;
  }

  /// An input is taken before it is rounded, so that its rounding counts against its reader.
  [[nodiscard]] Value before_rounding(Value input) const {
    const auto passes_on = [](Node node) {
      return node.is("Cast") || node.is("Identity") || node.is("DynamicQuantizeLinear") ||
             node.is("Mul");
    };
    while (input.producer().is("DequantizeLinear") || input.producer().is("QuantizeLinear") ||
           (passes_on(input.producer()) && !namesake(input))) {
      input = input.producer().input(0);
    }
    return input;
  }

  void add_step(Node node) {
    // A graph output's name passes to the DQ behind the node.
    const Value rounded = node.output().use(0).node.output().use(0).node.output();
    const bool exported = rounded.is_graph_output() && rounded.producer().is("DequantizeLinear");
    Value own = exported ? rounded : node.output();
    // The name of a product's result passes to the last of the nodes that scale it and add its
    // bias.
    while (is_kernel(node) && !namesake(own) && own.use_count() == 1) {
      own = own.use(0).node.output();
    }
    const auto result = pair(own, node);
    if (!result) {
      return;
    }
    Step& step = steps.emplace_back(Step{node, *result});
    for (const Value input : is_kernel(node) ? std::vector{node.input(0)} : node.inputs()) {
      const Value source = before_rounding(input);
      if (source.constant() == nullptr && is_floating(source.element_type())) {
        if (const auto place = pair(source, node)) {
          step.inputs.push_back(*place);
        }
      }
    }
  }

  std::unordered_map<std::string_view, ValueId> by_name_;
  std::map<ValueId, std::size_t> places_;
};

/// `got` with each channel scaled to fit `want` best, which takes equalization back out of it.
inline Tensor rescaled_to(const Tensor& want, const Tensor& got, bool channels_last) {
  const Shape& shape = got.shape();
  const auto count =
      static_cast<std::size_t>(shape.size() < 2 ? 0 : (channels_last ? shape.back() : shape[1]));
  const std::size_t run = channel_run(got, {{}, channels_last, count});
  if (run == 0 || want.shape() != shape || !is_numeric(want.element_type()) ||
      got.size() == count) {
    return got;
  }
  const std::vector<float> wanted = want.to_vector<float>();
  std::vector<float> numbers = got.to_vector<float>();
  std::vector<double> shared(count);
  std::vector<double> own(count);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (is_ordinary(wanted[i]) && is_ordinary(numbers[i])) {
      shared[i / run % count] += double{wanted[i]} * numbers[i];
      own[i / run % count] += double{numbers[i]} * numbers[i];
    }
  }
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (const std::size_t channel = i / run % count; own[channel] > 0) {
      numbers[i] = static_cast<float>(numbers[i] * shared[channel] / own[channel]);
    }
  }
  return {shape, std::move(numbers)};
}

inline std::vector<Energy> measure_pairs(const Harness& harness, const Model& original,
                                         const Model& quantized, const ValuePairs& pairs,
                                         LoneNaN lone) {
  if (pairs.found.empty()) {
    return {};
  }
  const Probe before(harness, as_defined(original), in_main_graph(pairs.wanted), false);
  const Probe after(harness, as_defined(quantized), in_main_graph(pairs.found), false);
  OrderedSum<Energy> total;
  harness.pass("comparing layers", [&](std::size_t, std::size_t index, const Feed& feed) {
    const std::vector<Tensor> want = before(feed);
    const std::vector<Tensor> got = after(feed);
    std::vector<Energy> energies;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const std::string& name = quantized.graph[pairs.found[i]].name();
      const bool equalized = name != original.graph[pairs.wanted[i]].name() &&
                             name.ends_with(suffix_for(Derivation::Kind::rescaled));
      energies.push_back(energy_of(
          want[i], equalized ? rescaled_to(want[i], got[i], pairs.channels_last[i]) : got[i],
          lone));
    }
    total.add(index, std::move(energies));
  });
  return total.sums();
}

/// The few steps with the largest drop in SQNR from their worst input to their result.
inline std::vector<Comparison::Drop> largest_drops(const ValuePairs& pairs,
                                                   const std::vector<Energy>& energies) {
  // Rounding to 8 bits leaves about this much at best, so a drop counts only from here down.
  // Otherwise the first layer, whose input has no noise, would always head the list.
  constexpr double clean_db = 45;
  constexpr std::size_t most = 5;
  const auto drop = [&](const Comparison::Drop& step) {
    return std::min(step.inputs_sqnr, clean_db) - step.result_sqnr;
  };
  std::vector<Comparison::Drop> drops;
  for (const ValuePairs::Step& step : pairs.steps) {
    Comparison::Drop found{label(step.node), std::string(step.node.op().type()), exact_db,
                           energies[step.result].db()};
    for (const std::size_t input : step.inputs) {
      found.inputs_sqnr = std::min(found.inputs_sqnr, energies[input].db());
    }
    const bool known = energies[step.result].measured() && !step.inputs.empty();
    if (known && drop(found) >= 1) {
      drops.push_back(std::move(found));
    }
  }
  std::stable_sort(drops.begin(), drops.end(),
                   [&](const auto& a, const auto& b) { return drop(a) > drop(b); });
  drops.resize(std::min(drops.size(), most));
  return drops;
}

} // namespace qfuse::detail
