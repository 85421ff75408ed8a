// A convolution has to round its result even where only float nodes read it, and one outlier
// channel then takes the integers of all. The others are amplified in the layer, and shrunk again
// after DQ:
//   W x = ((g W) x) / g
#pragma once

#include "qfuse/steps/channel_space.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::equalize {

inline Channels result_of(const WeightMatrix& layer) {
  return {layer.layer().output().id(), false, layer.outputs()};
}

/// Those of `layers` whose rounded result only float nodes read, and that are deep enough for a Mul
/// to add under a twentieth to their time.
inline std::vector<WeightMatrix> with_float_readers(const GraphPlan& plan,
                                                    std::vector<WeightMatrix> layers) {
  std::erase_if(layers, [&](const WeightMatrix& layer) {
    const Node node = layer.layer();
    constexpr std::size_t least_depth = 1024;
    return !node.is("Conv") || !plan.of(node.output().id()).output ||
           (node.input(2) && node.input(2).constant() == nullptr) || layer.depth() < least_depth ||
           std::ranges::any_of(
               node.output().readers(),
               [&](Use use) { return plan.of(use.node.id()).is_quantized(); });
  });
  return layers;
}

/// Other samples may excite any channel, so each has room for twice its own peak, and for three
/// times that of a usual one. Empty unless a usual channel still wins half a bit.
inline std::vector<double> result_scales(const std::vector<Moments>& seen) {
  std::vector<double> scales;
  std::ranges::transform(seen, std::back_inserter(scales), &Moments::peak);
  const double peak = std::ranges::max(scales);
  const double least = 3 * median(scales);
  for (double& scale : scales) {
    scale = std::max(peak / std::max(2 * scale, least), 1.0);
  }
  return least > 0 && peak > 1.4 * least ? scales : std::vector<double>();
}

/// Says whether it changed the layer, which keeps its id.
inline bool amplify_result(Graph& graph, const WeightMatrix& layer,
                           const std::vector<Moments>& seen) {
  std::vector<double> scales = result_scales(seen);
  if (scales.empty()) {
    return false;
  }
  edit_graph(graph, [&](Editor& edit) {
    const Node conv = layer.layer();
    const Value result = conv.output();
    const std::string name = result.name();
    Shape shape(layer.weight().shape().size() - 1, 1);
    shape.front() = std::ssize(scales);
    multiply_outputs(edit, layer, scales);
    if (conv.input(2)) {
      scale_term(edit, {conv, 2, 1}, scales);
    }
    std::ranges::transform(scales, scales.begin(), [](double scale) { return 1 / scale; });
    const Tensor factors = Tensor(shape, std::move(scales)).cast(ElementType::float32);
    const Value restored =
        edit.insert_after(result, "Mul", {edit.add_constant(factors, name + "/scales")});
    edit.set_type(restored, result.type());
    edit.rename(restored.producer(), name + "/equalize");
    edit.rename(result, name);
    derive(edit, result, result, Derivation::Kind::rescaled);
    edit.rename(restored, name);
  });
  return true;
}

} // namespace qfuse::detail::equalize
