// Placement for ONNX Runtime's CPU provider. Layers are quantized first, and then the operators
// between them, where that saves a round trip through float.
#pragma once

#include "qfuse/targets/api.hpp"
#include "qfuse/targets/onnxruntime/finish.hpp"
#include "qfuse/targets/onnxruntime/kernels.hpp"
#include "qfuse/targets/onnxruntime/modes.hpp"
#include "qfuse/targets/onnxruntime/patterns.hpp"
#include "qfuse/targets/range_exclusions.hpp"

#include <concepts>

namespace qfuse {

template <std::same_as<Target> T> T onnxruntime_cpu() {
  using namespace detail::onnxruntime_rules;
  T target = basic_target<T>("onnxruntime", {.activations = ElementType::uint8,
                                             .symmetric = false,
                                             .integer_bias = true,
                                             .saturates = true,
                                             .run_optimized = true,
                                             .whole_groups = true,
                                             .bodies = true,
                                             .dynamic_if_unreached = true,
                                             .needs_layers = true});
  target.prepare = [](auto& model) { detail::onnxruntime_rewrites::prepare(model); };
  target.finish = [](auto& model) { detail::onnxruntime_rewrites::finish(model); };
  target.lower_modes = [](auto& graph, const GraphPlan& plan) {
    detail::onnxruntime_kernels::lower(graph, plan);
  };
  target.modes() = {Mode::int8, Mode::dynamic, Mode::int8_weights, Mode::int4};
  target.ladders = onnxruntime_ladders(this_cpu());
  // MatMulNBits sums each block by itself.
  target.add(Stage::classify,
             rule<"deep-product", all_of<in_mode<Mode::dynamic>, detail::basic_rules::deep_sum>>(
                 KeepEightBits{}));
  target.add(Stage::exclude, rules(rule<"no-integer-kernel", float_layer>(ExcludeRoot{}),
                                   rule<"signal-filter", signal_filter>(SkipRoot{})));
  target.add(Stage::place, rule<"layer", integer_layer>(QuantizeRoot{}));
  target.add(Stage::place, rule<"wanted", leads_to_layer>(MarkInputs<Fact::before_quantized>{}),
             Direction::consumers_first);
  target.add(Stage::place,
             rules(rule<"layer-result", with_activation<layer_result>>(QuantizeGroup{}),
                   rule<"between-layers", with_activation<between_layers>>(QuantizeGroup{}),
                   rule<"gate", with_activation<gate>>(QuantizeGroup{}),
                   rule<"requested", with_activation<requested>>(QuantizeGroup{}),
                   rule<"movement", wanted_movement>(PassScaleOn{})));
  // No scale is shared with these, so they come once the static groups stand.
  target.add(Stage::place, rule<"tied-table", head_of_table>(KeepEightBits{}));
  target.add(
      Stage::place,
      rules(rule<"dynamic-product", dynamic_product>(QuantizeAtRunTime{}),
            rule<"dynamic-lstm", dynamic_lstm>(QuantizeAtRunTime{}),
            rule<"block-product", block_product>(QuantizeBlocks{}),
            rule<"stored-weight", stored_layer>(StoreWeights{}),
            rule<"small-weight", all_of<layer_without_kernel, input<1, constant>>>(SkipRoot{})));
  target.add(Stage::place, rules(rule<"table", table_lookup>(QuantizeTable{}),
                                 rule<"stack", stack_lookup>(QuantizeStack{}),
                                 rule<"fused-weights", fused_layer>(StoreFusedWeights{})));
  target.add(Stage::share, rules(rule<"concat", rectified_concat>(ShareWithParts{}),
                                 rule<"gate-range", integer_gate>(FixGateRange{})));
  return target;
}

} // namespace qfuse
