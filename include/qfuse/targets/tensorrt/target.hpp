// Placement for TensorRT and DLA.
#pragma once

#include "qfuse/targets/api.hpp"
#include "qfuse/targets/tensorrt/modes.hpp"
#include "qfuse/targets/tensorrt/patterns.hpp"

#include <concepts>

namespace qfuse {

template <std::same_as<Target> T> T tensorrt() {
  using namespace detail::tensorrt_rules;
  using enum Fact;
  using Optionally = InTurn<QuantizeRoot, MarkRoot<optional>>;
  T target = basic_target<T>("tensorrt", {.needs_layers = true});
  target.modes() = {Mode::int8, Mode::fp8, Mode::int4};
  target.format().smooths = true;
  target.ladders = nominal_ladders();
  target.prepare = [](auto& model) { prepare(model); };
  target.finish = [](auto& model) {
    state_channels(model);
    give_float8_headroom(model);
  };
  target.add(Stage::classify, rule<"stacked-weight", stacked_weight>(ScaleEachColumn{}));
  // What has fused kernels of its own, or is too small to gain.
  target.add(Stage::exclude,
             rules(rule<"gelu", gelu>(SkipMatch{}), rule<"layer-norm", layer_norm>(SkipMatch{}),
                   rule<"fp8-attention", fp8_attention>([](const auto&, Planner&) {}),
                   rule<"masked-attention", masked_attention>(SkipMatch{}),
                   rule<"long-attention", long_attention>(SkipBothProducts{}),
                   rule<"attention", attention>(SkipBothProducts{}),
                   rule<"small-product", small_product>(SkipRoot{}),
                   rule<"gemv", all_of<matrix_vector_product, none_of<int4_product>>>(SkipRoot{}),
                   rule<"int4-depth", ragged_int4_product>(SkipRoot{}),
                   rule<"fp8-conv", fp8_conv>(SkipRoot{}),
                   rule<"conv-transpose", float_conv_transpose>(SkipRoot{}),
                   rule<"narrow-conv", narrow_conv>(SkipRoot{}),
                   rule<"graph-output", last_operator>(SkipRoot{})));
  target.add(Stage::backbone, rules(rule<"conv-epilogue", conv_epilogue>(JoinBackbone{}),
                                    rule<"conv-batch-norm", conv_batch_norm>(JoinBackbone{}),
                                    rule<"conv-silu", conv_silu>(JoinBackbone{}),
                                    rule<"backbone-copy", backbone_copy>(ExtendBackbone{})));
  // Layers, and what fuses into them.
  target.add(Stage::place,
             rules(rule<"came-quantized", came_quantized>(StartPartition{}),
                   rule<"int4", int4_product>(QuantizeInt4{}),
                   rule<"linear", of_class<OpClass::linear>>(PlaceLayer{}),
                   rule<"residual", residual_add>(FuseResidual{}),
                   rule<"fuse-backbone", backbone_step>(JoinPartition{}),
                   rule<"fuse-pointwise", fed_by_partition<fusible>>(JoinPartition{}),
                   rule<"see-through-copy", copy_of_quantized>(MarkRoot<after_quantized>{})));
  // What is left between the partitions, for which FP8 has no kernels.
  target.add(Stage::place,
             rules(rule<"pointwise-head", all_of<add_to_float_stream, in_int8>>(
                       InTurn<QuantizeTerm, MarkRoot<optional>>{}),
                   rule<"pointwise-head", all_of<pointwise_head, in_int8>>(Optionally{}),
                   rule<"into-layer-norm", all_of<layer_norm_input, in_int8>>(Optionally{}),
                   rule<"leftover", all_of<leftover, in_int8>>(Optionally{}),
                   rule<"requested", marked<requested>>(QuantizeRoot{})));
  target.add(Stage::place,
             rule<"copy-into-quantized", copy_into_quantized>(MarkInputs<before_quantized>{}),
             Direction::consumers_first);
  target.add(Stage::place, rules(rule<"pool", all_of<pool_by_quantized, in_int8>>(QuantizeRoot{}),
                                 rule<"mean", all_of<mean_of_quantized, in_int8>>(QuantizeRoot{})));
  target.add(Stage::share, rule<"concat", quantized_concat>(PoolRanges{}));
  target.add(Stage::share, rule<"fp8", all_of<marked<quantized>, in_fp8>>(UseFloat8{}));
  return target;
}

template <std::same_as<Target> T> T dla() {
  using namespace detail::tensorrt_rules;
  T target = basic_target<T>("dla", {.needs_layers = true});
  target.ladders = nominal_ladders();
  target.prepare = [](auto& model) { prepare(model); };
  target.finish = [](auto& model) { state_channels(model); };
  target.add(Stage::classify, rule<"stacked-weight", stacked_weight>(ScaleEachColumn{}));
  target.add(Stage::exclude, rule<"variance", squared_mean>(KeepFloat{}));
  target.add(Stage::exclude, rule<"gelu", cubic_gelu>(SkipMatch{}));
  target.add(Stage::place, rule<"every-operator", dla_operator>(QuantizeRoot{}));
  target.add(Stage::share, rule<"concat", quantized_concat>(PoolRanges{}));
  return target;
}

} // namespace qfuse
