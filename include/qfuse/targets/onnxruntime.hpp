// Placement for ONNX Runtime's CPU provider. Layers are quantized first, and then the operators
// between them, where that saves a round trip through float.
#pragma once

#include "qfuse/targets/basic.hpp"
#include "qfuse/targets/onnxruntime_guards.hpp"
#include "qfuse/targets/onnxruntime_patterns.hpp"

#include <concepts>

namespace qfuse {

template <std::same_as<Target> T> T onnxruntime_cpu() {
  using namespace detail::onnxruntime_rules;
  T target = basic_target<T>("onnxruntime", {.activations = ElementType::uint8,
                                             .symmetric = false,
                                             .integer_bias = true,
                                             .saturates = true,
                                             .run_optimized = true,
                                             .whole_groups = true});
  target.prepare = [](auto& model) { detail::onnxruntime_rewrites::prepare(model); };
  target.finish = [](auto& model) { detail::onnxruntime_rewrites::finish(model); };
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
  target.add(Stage::share, rule<"concat", rectified_concat>(ShareWithParts{}));
  return target;
}

} // namespace qfuse
