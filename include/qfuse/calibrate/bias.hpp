// Rounded weights shift a layer's output by (W' - W) E[x]. The bias can take that back.
#pragma once

#include "qfuse/calibrate/channels.hpp"
#include "qfuse/quantize/weights.hpp"
#include "qfuse/rewrite/editor.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// A constant to put in place of a bias, for as long as `layer` is quantized.
struct BiasCorrection {
  NodeId layer;
  NodeId node;
  std::size_t port;
  Tensor bias;
};

/// Where a layer's bias is, or can go: its own third input, or the Add that alone reads a MatMul.
inline Use bias_place(Node layer) {
  using namespace pattern;
  if (!layer.is("MatMul")) {
    return {layer, 2};
  }
  const Use reader = layer.output().use(0);
  const bool adds =
      layer.output().use_count() == 1 && match<op<"Add", either_order<any, constant>>>(reader.node);
  return adds ? Use{reader.node, 1 - reader.port} : Use{};
}

inline std::optional<BiasCorrection>
bias_correction(const Filter& layer, const std::vector<Moments>& inputs, const Format& format) {
  const Node node = layer.layer();
  const auto [holder, port] = bias_place(node);
  const Value old = holder.input(port);
  const bool is_row = old.constant() != nullptr && old.constant()->size() == layer.outputs() &&
                      std::cmp_equal(old.extent(-1), layer.outputs());
  if (!holder || (old && !is_row)) {
    return std::nullopt;
  }
  const std::vector<double> means = means_of(inputs);
  const QuantizedWeight stored = quantize_weight(node.input(1), WeightLayout(node, 1, format), {});
  const std::int8_t* integers = stored.integers.view<std::int8_t>().data();
  const float* weights = layer.weight().view<float>().data();
  std::vector<double> bias =
      old ? old.constant()->to_vector<double>() : std::vector<double>(layer.outputs());
  layer.for_each([&](std::size_t index, std::size_t in, std::size_t out) {
    bias[out] += (weights[index] - integers[index] * double{stored.scales[out]}) * means[in];
  });
  const Shape shape = old ? old.constant()->shape() : Shape{std::ssize(bias)};
  return BiasCorrection{node.id(), holder.id(), port,
                        Tensor(shape, std::move(bias)).cast(ElementType::float32)};
}

inline std::vector<BiasCorrection> bias_corrections(const std::vector<Filter>& layers,
                                                    const ChannelMoments& moments,
                                                    const Format& format) {
  std::vector<BiasCorrection> corrections;
  for (const Filter& layer : layers) {
    if (auto correction = bias_correction(layer, moments.at(layer.input()), format)) {
      corrections.push_back(std::move(*correction));
    }
  }
  return corrections;
}

/// Makes the corrections of the layers whose weights a plan quantizes.
inline void correct_biases(Graph& graph, const Plan& plan,
                           const std::vector<BiasCorrection>& corrections) {
  std::vector<bool> rounded(graph.id_limit());
  for (const Plan::Input& input : plan.inputs) {
    if (input.port == 1) {
      rounded[static_cast<std::size_t>(input.node)] = true;
    }
  }
  edit_graph(graph, [&](Editor& edit) {
    for (const auto& [layer, id, port, bias] : corrections) {
      if (const Node node = graph[id]; rounded[static_cast<std::size_t>(layer)]) {
        const Value old = node.input(port);
        edit.set_input(node, port,
                       edit.add_constant(bias, old ? old.name() : label(node) + "/bias"));
      }
    }
  });
}

} // namespace qfuse::detail
