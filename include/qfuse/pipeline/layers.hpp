// Lists the layers of a plan.
#pragma once

#include "qfuse/emit/scales.hpp"
#include "qfuse/emit/weights.hpp"
#include "qfuse/pipeline/layer.hpp"
#include "qfuse/plan/scopes.hpp"
#include "qfuse/plan/target.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace qfuse::detail {

inline std::optional<GridForm> grid_form(Node layer, const Spec& spec, bool saturates) {
  using enum ElementType;
  const std::int64_t output_axis = LinearLayer(layer).output_axis();
  const bool four_bits = spec.type == int4 || spec.type == uint4;
  const bool fits = spec.symmetric ? spec.type == int8 || spec.type == int4 : four_bits;
  if (!fits || spec.power_of_two || spec.source != Spec::Source::calibrated ||
      (spec.block_size != 0 && layer.is("Conv")) ||
      spec.axis != (spec.block_size == 0 ? output_axis : 1 - output_axis)) {
    return std::nullopt;
  }
  const Levels levels = levels_of(spec.type);
  return GridForm{.lowest = std::max(static_cast<float>(levels.lowest), -127.0F),
                  .highest = static_cast<float>(levels.highest),
                  .symmetric = spec.symmetric,
                  .block = static_cast<std::size_t>(spec.block_size),
                  .bounds_pairs =
                      !four_bits && spec.block_size == 0 &&
                      WeightLayout(layer, 1, spec, saturates).pairs != WeightLayout::Pairs::none,
                  .half_scales = spec.half_scales,
                  .signed_scales = spec.signed_scales};
}

/// The least scales at which a bias fits int32, with room for its correction.
inline std::vector<float> room_for_bias(const WeightMatrix& layer, float input_scale) {
  const Tensor* bias = layer.layer().input(2).constant();
  std::vector<float> sizes(layer.outputs(), 1e-20F);
  for (std::size_t i = 0; bias != nullptr && bias->size() != 0 && i < sizes.size(); ++i) {
    sizes[i] += 2 * std::fabs(bias->at<float>(i % bias->size()));
  }
  return least_scales(sizes, input_scale);
}

inline void list_layers(const Scope& scope, const Plan& whole, const Target& target,
                        std::vector<Layer>& layers) {
  const GraphPlan& plan = whole.within(scope.path);
  const Format& format = target.format();
  const ScaleGroups groups(scope.graph, plan, activation_spec(format));
  const std::vector<Range> pools = groups.pooled(whole.ranges);
  for (const Node node : scope.graph.nodes()) {
    const NodePlan& own = plan.of(node.id());
    const WeightMatrix weights(node);
    if (!weights || !own.inputs.contains(1) || node.input(0).constant() != nullptr) {
      continue;
    }
    Layer& layer = layers.emplace_back(Layer{{scope.path, node.id()},
                                             weights,
                                             own.precision ? own.precision->choice : Precision(),
                                             weight_spec(node, 1, own, format, target.operators()),
                                             own.integers.contains(1)});
    layer.form = grid_form(node, layer.spec, format.saturates && !is_weight_only(own.mode()));
    if (layer.form && layer.form->block == 0 && layer.is_static() && own.inputs.contains(0)) {
      const Spec input = groups.spec(node, 0);
      const Range range =
          input.source == Spec::Source::fixed ? input.range : pools[groups.leader(node.input(0))];
      layer.least_scales =
          room_for_bias(weights, affine_for(range, input, ElementType::float32).scale);
    }
  }
}

} // namespace qfuse::detail
