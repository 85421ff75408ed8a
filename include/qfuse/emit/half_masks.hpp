// Attention masks in 16 bits. A mask hides scores with a number such as -1e9 or float32's lowest,
// which does not fit. Any number far below the scores does the same, so a smaller one takes its
// place, and the attention can be one kernel.
#pragma once

#include "qfuse/emit/scales.hpp"
#include "qfuse/ops/masks.hpp"
#include "qfuse/ops/op_classes.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <span>
#include <vector>

namespace qfuse::detail::half {

using namespace pattern;

/// Three masks can be added to each other and to a score before float16 overflows.
inline constexpr float mask_fill = -0x1p14F;

/// The greatest size among the finite numbers.
inline float peak_of(const Tensor& tensor) {
  float peak = 0;
  for (const float number : tensor.to_vector<float>()) {
    peak = std::isfinite(number) ? std::max(peak, std::fabs(number)) : peak;
  }
  return peak;
}

/// Null if a value's extremes are not known. A rescaled value is about as large as its source.
inline const Range* find_peak(Value value, const Ranges& peaks) {
  const Range* range = find_range(value, peaks);
  if (const auto& derivation = Access::vertex(value).details->derivation;
      range == nullptr && derivation && peaks.contains(derivation->source)) {
    range = &peaks.at(derivation->source);
  }
  return range == nullptr || *range == Range{} ? nullptr : range;
}

/// The numbers that a constant or a ConstantOfShape holds, if they are float32.
inline const Tensor* contents_of(Value value) {
  const Tensor* tensor = value.producer().is("ConstantOfShape")
                             ? value.producer().attribute<Tensor>("value")
                             : value.constant();
  return tensor != nullptr && tensor->element_type() == ElementType::float32 ? tensor : nullptr;
}

inline bool holds_mask(const Tensor& tensor) {
  const std::span<const float> numbers = tensor.view<float>();
  const auto hides = [](float number) { return number < 0 && is_fill(number); };
  return std::ranges::all_of(numbers, [&](float x) { return std::fabs(x) < 1024 || hides(x); }) &&
         std::ranges::any_of(numbers, hides);
}

/// The values from a fill to the Softmaxes that it masks, or none if it also goes elsewhere.
inline std::vector<Value> masked_by(Value fill, const Ranges& peaks) {
  const auto peak = [&](Value value) {
    const Range* range = find_peak(value, peaks);
    return range == nullptr ? 0 : range->max;
  };
  // A product with zeros and ones spreads the fill.
  const auto switches = [&](Use use) {
    const Value other = use.node.input(use.port == 0 ? 1 : 0);
    const Range* range = find_peak(other, peaks);
    return use.node.is("Mul") && other.constant() == nullptr &&
           (range == nullptr || *range == Range{0, 1});
  };
  std::vector<Value> values = {fill};
  std::set<ValueId> seen;
  for (std::size_t next = 0; next < values.size(); ++next) {
    const Value value = values[next];
    if (value.is_graph_output() || value.element_type() != ElementType::float32 ||
        peak(value) > -mask_fill / 4) {
      return {};
    }
    for (const Use use : value.readers()) {
      if (match<op<"Softmax|Shape|Size">>(use.node)) {
        continue;
      }
      if (!match<one_of<copy_op, op<"Add|Where|Trilu|Cast|Max">>>(use.node) && !switches(use)) {
        return {};
      }
      for (const Value output : use.node.outputs()) {
        if (seen.insert(output.id()).second) {
          values.push_back(output);
        }
      }
    }
  }
  return values;
}

/// By id, the fills that only mask scores, and the values that they reach.
inline std::vector<bool> find_masks(const Graph& graph, const Ranges& peaks) {
  std::vector<bool> masks(graph.id_limit());
  for (std::size_t id = 0; id < masks.size(); ++id) {
    const Value value = graph[static_cast<ValueId>(id)];
    if (const Tensor* contents = contents_of(value); contents != nullptr && holds_mask(*contents)) {
      for (const Value reached : masked_by(value, peaks)) {
        masks[Access::id(reached)] = true;
      }
    }
  }
  return masks;
}

} // namespace qfuse::detail::half
