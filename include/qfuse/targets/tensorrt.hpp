// Placement for TensorRT and DLA.
#pragma once

#include "qfuse/targets/basic.hpp"
#include "qfuse/targets/tensorrt_patterns.hpp"

#include <concepts>

namespace qfuse {

template <std::same_as<Target> T> T tensorrt() {
  using namespace detail::tensorrt_rules;
  using enum Fact;
  using Optionally = InTurn<QuantizeRoot, MarkRoot<optional>>;
  T target = basic_target<T>("tensorrt");
  target.prepare = [](auto& model) { prepare(model); };
  target.add(Stage::classify, rule<"stacked-weight", stacked_weight>(ScaleEachColumn{}));
  // What has fused kernels of its own, or is too small to gain.
  target.add(Stage::exclude,
             rules(rule<"gelu", gelu>(SkipMatch{}), rule<"layer-norm", layer_norm>(SkipMatch{}),
                   rule<"masked-attention", masked_attention>(SkipMatch{}),
                   rule<"long-attention", long_attention>(SkipBothProducts{}),
                   rule<"small-product", small_product>(SkipRoot{}),
                   rule<"gemv", matrix_vector_product>(SkipRoot{}),
                   rule<"narrow-conv", narrow_conv>(SkipRoot{}),
                   rule<"graph-output", last_operator>(SkipRoot{})));
  target.add(Stage::backbone, rules(rule<"conv-epilogue", conv_epilogue>(JoinBackbone{}),
                                    rule<"conv-batch-norm", conv_batch_norm>(JoinBackbone{}),
                                    rule<"conv-silu", conv_silu>(JoinBackbone{}),
                                    rule<"backbone-copy", backbone_copy>(ExtendBackbone{})));
  // Layers, and what fuses into them.
  target.add(Stage::place,
             rules(rule<"came-quantized", came_quantized>(StartPartition{}),
                   rule<"linear", of_class<OpClass::linear>>(PlaceLayer{}),
                   rule<"residual", residual_add>(FuseResidual{}),
                   rule<"fuse-backbone", backbone_step>(JoinPartition{}),
                   rule<"fuse-pointwise", fed_by_partition<fusible>>(JoinPartition{}),
                   rule<"see-through-copy", copy_of_quantized>(MarkRoot<after_quantized>{})));
  // What is left between the partitions.
  target.add(Stage::place, rules(rule<"pointwise-head", add_to_float_stream>(
                                     InTurn<QuantizeTerm, MarkRoot<optional>>{}),
                                 rule<"pointwise-head", pointwise_head>(Optionally{}),
                                 rule<"into-layer-norm", layer_norm_input>(Optionally{}),
                                 rule<"leftover", leftover>(Optionally{}),
                                 rule<"requested", marked<requested>>(QuantizeRoot{})));
  target.add(Stage::place,
             rule<"copy-into-quantized", copy_into_quantized>(MarkInputs<before_quantized>{}),
             Direction::consumers_first);
  target.add(Stage::place, rules(rule<"pool", pool_by_quantized>(QuantizeRoot{}),
                                 rule<"mean", mean_of_quantized>(QuantizeRoot{})));
  target.add(Stage::share, rule<"concat", quantized_concat>(PoolRanges{}));
  return target;
}

template <std::same_as<Target> T> T dla() {
  using namespace detail::tensorrt_rules;
  T target = basic_target<T>("dla");
  target.prepare = [](auto& model) { prepare(model); };
  target.add(Stage::classify, rule<"stacked-weight", stacked_weight>(ScaleEachColumn{}));
  target.add(Stage::exclude, pole_rules<"divisor", division>, Direction::consumers_first);
  target.add(Stage::place, rule<"every-operator", dla_operator>(QuantizeRoot{}));
  target.add(Stage::share, rule<"concat", quantized_concat>(PoolRanges{}));
  return target;
}

} // namespace qfuse
