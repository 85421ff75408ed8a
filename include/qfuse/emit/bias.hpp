// Rounding shifts the mean of each channel of a layer's result. The bias can take that back.
#pragma once

#include "qfuse/ops/weight_matrix.hpp"
#include "qfuse/pattern/match.hpp"
#include "qfuse/plan/plan.hpp"
#include "qfuse/rewrite/editor.hpp"

#include <cstddef>
#include <iterator>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Where a layer's bias is, or can go: its own third input, or the Add that alone reads a MatMul.
/// Nowhere, if what stands there is not one constant for each channel.
inline Use bias_place(const WeightMatrix& layer) {
  using namespace pattern;
  Use place{layer.layer(), 2};
  if (!layer || layer.has_factors()) {
    return {};
  }
  if (place.node.is("MatMul")) {
    const Value result = place.node.output();
    const Use reader = result.use(0);
    if (result.use_count() != 1 || !match<op<"Add", either_order<any, constant>>>(reader.node)) {
      return {};
    }
    place = {reader.node, 1 - reader.port};
  }
  const Value old = place.node.input(place.port);
  const bool is_row = old.constant() != nullptr && old.constant()->size() == layer.outputs() &&
                      std::cmp_equal(old.extent(-1), layer.outputs());
  return !old || is_row ? place : Use{};
}

inline void shift_bias(Editor& edit, Node layer, const Decided<std::vector<double>>& shift) {
  const WeightMatrix weights(layer);
  const auto [node, port] = bias_place(weights);
  if (!node || shift.choice.size() != weights.outputs()) {
    throw OptionError(in_quotes(shift.reason.text) + " cannot shift the bias of " +
                      describe(layer) + ": it needs a constant with a term for each output");
  }
  const Value old = node.input(port);
  std::vector<float> bias =
      old ? old.constant()->to_vector<float>() : std::vector<float>(shift.choice.size());
  for (std::size_t channel = 0; channel < bias.size(); ++channel) {
    bias[channel] -= static_cast<float>(shift.choice[channel]);
  }
  const Shape shape = old ? old.constant()->shape() : Shape{std::ssize(bias)};
  edit.set_input(
      node, port,
      edit.add_constant({shape, std::move(bias)}, old ? old.name() : label(node) + "/bias"));
}

} // namespace qfuse::detail
