// What TensorRT fuses, what it runs faster in float, and where else integers pay.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/targets/basic.hpp"
#include "qfuse/targets/partitions.hpp"
#include "qfuse/targets/tensorrt/rewrites.hpp"

#include <cstdint>

namespace qfuse::detail::tensorrt_rules {

using namespace basic_rules;

/// TensorRT takes no operator that is already an integer one.
template <IsModel M> void prepare(M& model) {
  for (const Node node : model.graph.nodes()) {
    if (match<op<"QLinearConv|QLinearMatMul|ConvInteger|MatMulInteger|DynamicQuantizeLinear">>(
            node)) {
      throw ModelError("TensorRT cannot run " + describe(node) + "; start from the float model");
    }
  }
  allow_half_precision(model);
  separate_extent_names(model);
  drop_empty_biases(model);
}

using stacked_weight = op<"MatMul", any, all_of<constant, rank<3, limits::rank>>>;

struct ScaleEachColumn {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    Spec spec = plan.spec(match.root(), 1);
    spec.axis = LinearLayer(match.root()).output_axis();
    if (plan.format().per_channel) {
      plan.set_spec(match.root(), 1, spec);
    }
  }
};

inline bool is_long_sequence(Value scores) { return scores.extent(-1) > 512; }

template <Pattern Softmax>
using attention_with =
    chain<as<"scores", op<"MatMul">>,
          repeat<0, 6,
                 one_of<op<"Add|Sub|Mul|Div|Where", some_input<previous>>, op<"Cast">,
                        marked<Fact::copy>>>,
          Softmax, through<one_of<op<"Cast|Dropout">, marked<Fact::copy>>>, op<"MatMul">>;

using long_attention = attention_with<all_of<op<"Softmax">, where<is_long_sequence>>>;

/// Probabilities over hundreds of positions round to zero in INT8, which costs a vision transformer
/// more than all its layers do. In 16 bits the builder makes one kernel of an attention.
using attention = all_of<attention_with<op<"Softmax">>, op<"MatMul", any, variable>>;

inline bool has_few_channels(Node node) {
  const auto is_few = [](std::int64_t extent) { return extent != dynamic && extent < 16; };
  return is_few(LinearLayer(node).inputs()) || is_few(LinearLayer(node).outputs());
}

/// A matrix times a vector is bound by memory, and has no INT8 tensor-core kernel.
inline bool is_matrix_vector_product(Node product) {
  const Value result = product.output();
  const bool has_weight =
      product.input(0).constant() != nullptr || product.input(1).constant() != nullptr;
  return (result.extent(-1) == 1 || result.extent(-2) == 1) && !(has_weight && result.rank() >= 3);
}

/// Few channels are padded to a tile, which costs more than INT8 gains, except in the forms here.
inline bool is_narrow(Node conv) {
  const LinearLayer layer(conv);
  const auto [shortest, longest] = layer.kernel_sides();
  if (layer.groups() > 1) {
    return layer.outputs() % 8 != 0 || shortest < 3;
  }
  const bool aligned = layer.outputs() % 8 == 0 || layer.inputs() % 8 == 0;
  const bool wide_or_first =
      layer.data().is_graph_input() || layer.outputs() >= 16 || layer.inputs() >= 16;
  return shortest != longest || !aligned || !wide_or_first;
}

/// Nothing follows that would gain from integers. A residual Add has a rule of its own.
using last_operator = all_of<any_op<>, graph_output, none_of<op<"Conv|Gemm|MatMul|Add">>>;

using small_product = op<"MatMul|Gemm", where<has_few_channels>>;
using matrix_vector_product = op<"MatMul|Gemm", where<is_matrix_vector_product>>;
using narrow_conv = op<"Conv", where<has_few_channels>, where<is_narrow>>;

struct SkipBothProducts {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.skip(match["scores"_c]);
    plan.skip(match.root());
  }
};

using backbone_copy =
    all_of<marked<Fact::copy>, input<0, as<"from", in_backbone>>, none_of<op<"Concat">>>;

struct ExtendBackbone {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.set_backbone(match.root(), plan.backbone(match["from"_c]));
  }
};

using came_quantized =
    all_of<linear_op, input<0, op<"DequantizeLinear">>, input<1, op<"DequantizeLinear">>>;
using PlaceLayer = InTurn<QuantizeRoot, StartPartition>;

using pointwise = of_class<OpClass::pointwise>;
using fusible_gate =
    chain<one_of<op<"Conv|Add">, chain<op<"Conv">, op<"BatchNormalization">>>, op<"Sigmoid">>;
using fusible = one_of<marked<Fact::copy>, op<"Mul", some_input<fusible_gate>>,
                       all_of<pointwise, none_of<gated_mul>>>;
using copy_of_quantized = all_of<marked<Fact::copy>, some_input<marked<Fact::after_quantized>>>;

/// A pointwise node whose variable inputs all come from pointwise nodes outside partitions runs in
/// their kernel, and does not lead one.
using follows_pointwise =
    any_op<every_input<one_of<constant, all_of<pointwise, none_of<in_partition>>>>>;
/// What can write integers at no cost.
using integer_source =
    one_of<marked<Fact::after_quantized>, of_class<OpClass::pool>, op<"BatchNormalization|Mul">>;
using leads_pointwise = all_of<op<"Add|Mul", variable, variable, some_input<integer_source>>,
                               none_of<in_partition, follows_pointwise, gated_mul, graph_output>>;

/// What is float anyway stays so, such as a transformer's residual stream, whose few large channels
/// no one scale can cover.
using float_stream = all_of<any_op<>, none_of<marked_value<Fact::quantized>, integer_source>>;
using add_to_float_stream =
    all_of<op<"Add", either_order<float_stream, as<"term">>>, leads_pointwise>;
using pointwise_head = all_of<leads_pointwise, none_of<op<"Add", some_input<float_stream>>>>;

struct QuantizeTerm {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    return plan.quantize_input(match.root(), match.root().input(0) == match["term"_c] ? 0 : 1);
  }
};

using unplaced = none_of<in_partition, marked<Fact::quantized>>;
using layer_norm_input =
    chain<in_partition, repeat<0, 10, marked<Fact::copy>>, op<"LayerNormalization">>;
using leftover = all_of<one_of<op<"Resize|BatchNormalization|HardSwish|LRN">, gated_mul>, unplaced>;

using feeds_quantized = one_of<marked_value<Fact::quantized>, marked_value<Fact::before_quantized>>;
using copy_into_quantized = all_of<marked<Fact::copy>, feeds_quantized>;

using pool = op<"MaxPool|AveragePool|GlobalAveragePool">;
using pool_by_quantized =
    all_of<one_of<all_of<pool, feeds_quantized>,
                  chain<one_of<marked<Fact::after_quantized>, marked<Fact::quantized>>,
                        maybe<op<"Relu|Clip">>, through<marked<Fact::copy>>, pool>>,
           unplaced>;
using mean_of_quantized = op<"ReduceMean", input<0, marked_value<Fact::quantized>>>;

using quantized_concat = all_of<op<"Concat">, marked_value<Fact::quantized>>;

struct PoolRanges {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    for (const Value input : match.root().inputs()) {
      if (plan.has(input, Fact::quantized) && input.constant() == nullptr) {
        plan.share_scale(input, match.root().output());
      }
    }
  }
};

inline bool is_standard(Node node) { return node.op().is_standard(); }

/// All but what has no integer form, or reads no data.
using dla_operator = all_of<one_of<any_op<where<is_standard>>, of_class<OpClass::linear>>,
                            none_of<op<"Shape|Size|Cast|CastLike|Identity|Range|QuantizeLinear|"
                                       "DequantizeLinear|If|Loop|Scan">>>;

/// A variance may be the mean of squares less the square of the mean. Rounding that mean leaves
/// nothing of their difference.
using squared_mean = all_of<op<"ReduceMean|ReduceSum|GlobalAveragePool">,
                            read_by<all_of<fragile::square, marked_value<fragile::near_pole>>>>;

/// The cube in Tanh(c * (x + d * x^3)) spans thousands, where the Tanh tells only units apart.
using cubic_gelu = chain<op<"Mul|Pow">, repeat<1, 2, op<"Mul", some_input<previous>>>,
                         with_any<"Add">, by_constant<"Mul">, op<"Tanh">>;

} // namespace qfuse::detail::tensorrt_rules
