// What a page shows of a quantized graph: each layer's precision, and the numbers of the worst
// inputs.
#pragma once

#include "qfuse/calibrate/distribution.hpp"
#include "qfuse/measure/layer_noise.hpp"
#include "qfuse/plan/parameters.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace qfuse::detail {

/// As in "uint8 by int8": the types in which a layer's data and its weight are rounded or stored.
inline std::string precision_in_graph(Node layer) {
  if (layer.is("com.microsoft::MatMulNBits")) {
    return "float by int" + std::to_string(layer.attribute_or("bits", 4));
  }
  const auto type_of = [](Value operand) {
    using namespace pattern;
    using stored = one_of<op<"DequantizeLinear", as<"integers">, more_inputs>,
                          op<"Mul", op<"Cast", as<"integers", constant>>, constant>>;
    const auto found = match<stored>(operand.producer());
    const ElementType type = (found ? Value((*found)["integers"_c]) : operand).element_type();
    return type == ElementType::float32 || type == ElementType::unknown ? "float" : to_string(type);
  };
  const std::string data = type_of(layer.input(0));
  const std::string weight = type_of(layer.input(1));
  return data == "float" && weight == "float" ? data : data + " by " + weight;
}

/// That of the first Q which reads a value with constant parameters.
inline std::optional<Range> rounded_range(Value value) {
  using namespace pattern;
  using parameter = all_of<constant, rank<0>>;
  using integer =
      element<ElementType::int8, ElementType::uint8, ElementType::int16, ElementType::uint16>;
  for (const auto [node, port] : value.readers()) {
    if (match<op<"QuantizeLinear", any, parameter, all_of<parameter, integer>>>(node)) {
      const auto scale = node.input(1).constant()->at<double>(0);
      const auto zero = node.input(2).constant()->at<double>(0);
      const Levels levels = levels_of(node.input(2).element_type());
      return Range{static_cast<float>((levels.lowest - zero) * scale),
                   static_cast<float>((levels.highest - zero) * scale)};
    }
  }
  return std::nullopt;
}

/// In so many equal bins between the extremes.
inline std::vector<std::uint64_t> coarse_counts(const Distribution& seen, std::size_t count) {
  std::vector<std::uint64_t> coarse(count);
  const double span = std::max(double{seen.range.max} - seen.range.min, 1e-30);
  for (std::size_t slot = 0; slot < seen.counts.size(); ++slot) {
    const double size =
        slot < 2 * bins ? (static_cast<double>(slot % bins) + 0.5) * seen.bin_width() : 0;
    const double share = ((slot < bins ? size : -size) - seen.range.min) / span;
    const auto last = static_cast<double>(count - 1);
    coarse[static_cast<std::size_t>(std::clamp(share * (last + 1), 0.0, last))] +=
        seen.counts[slot];
  }
  return coarse;
}

/// Of the first input of each node at which the SQNR drops, as the quantized model computes it.
inline std::vector<Comparison::Histogram> histograms_at(const std::vector<Comparison::Drop>& drops,
                                                        const ValuePairs& pairs,
                                                        const Harness& harness,
                                                        const Model& quantized) {
  std::vector<Comparison::Histogram> found;
  std::vector<ValueId> values;
  for (const Comparison::Drop& drop : drops) {
    const auto step = std::ranges::find_if(pairs.steps, [&](const ValuePairs::Step& own) {
      return label(own.node) == drop.name && !own.inputs.empty();
    });
    const Value input = quantized.graph[pairs.found.at(step->inputs.front())];
    if (std::ranges::count(values, input.id()) == 0) {
      values.push_back(input.id());
      found.push_back({input.name(), drop.name, rounded_range(input)});
    }
  }
  std::vector<Distribution> seen(values.size());
  std::mutex mutex;
  const auto add = [&](const Collected& feed) {
    const std::lock_guard lock(mutex);
    for (std::size_t i = 0; i < seen.size(); ++i) {
      seen[i].add(feed.tensors[i], true);
    }
  };
  if (!values.empty()) {
    harness.collect(as_defined(quantized), in_main_graph(values), add, {"counting numbers"}, false);
  }
  for (std::size_t i = 0; i < seen.size(); ++i) {
    found[i].seen = seen[i].range;
    found[i].counts = coarse_counts(seen[i], 110);
  }
  return found;
}

} // namespace qfuse::detail
