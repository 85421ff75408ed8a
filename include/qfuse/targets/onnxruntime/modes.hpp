// Placement for ONNX Runtime of all that needs no samples: products scaled at run time, weights in
// blocks, embedding tables, and weights that are only stored as integers.
#pragma once

#include "qfuse/emit/tied_tables.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/masks.hpp"
#include "qfuse/plan/actions.hpp"
#include "qfuse/targets/patterns.hpp"

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

namespace qfuse::detail::onnxruntime_rules {

using namespace builtin;

using matrix = all_of<constant, rank<2>, element<ElementType::float32>>;
using product = one_of<op<"MatMul", variable, matrix>,
                       op<"Gemm", variable, matrix, more_inputs, default_attribute<"transA", 0>>>;

inline bool has_weights(Node layer) { return layer.input(1).constant()->size() != 0; }

using dynamic_product = all_of<product, in_mode<Mode::dynamic>, any_op<where<has_weights>>>;
inline bool has_blocks(Node layer, const Planner& plan) {
  return !plan.precision(layer).stored_only;
}

using block_product = all_of<product, in_mode<Mode::int8_weights, Mode::int4>,
                             any_op<where<has_weights>, where<has_blocks>>>;
using dynamic_lstm =
    all_of<op<"LSTM", element<ElementType::float32>, all_of<constant, rank<3>>,
              all_of<constant, rank<3>>, more_inputs, default_attribute<"layout", 0>>,
           in_mode<Mode::dynamic>>;

inline void refuse_float_weights(Node node, const Planner& plan) {
  if (plan.format().float_weights) {
    throw OptionError("ONNX Runtime's kernels for mode " + in_quotes(to_string(plan.mode(node))) +
                      " need stored integers, so the weights cannot stay float");
  }
}

struct QuantizeAtRunTime {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    refuse_float_weights(node, plan);
    if (node.is("LSTM")) {
      // Its kernel quantizes the input and the state by itself.
      plan.set_spec(node, 1, {.axis = 1});
      plan.set_spec(node, 2, {.axis = 1});
      return plan.quantize_input(node, 1) && plan.quantize_input(node, 2);
    }
    plan.set_spec(node, 0, run_time_spec);
    return plan.quantize(node);
  }
};

/// The block size for sums of `depth` terms. MatMulNBits pads the last block, and gives NaN for
/// blocks above 256. With 8 bits the default is the size up to 128 that takes the fewest bytes.
inline std::int64_t block_size_for(Node node, const Planner& plan, std::int64_t depth) {
  if (const std::int64_t asked = plan.block_size(node); asked != 0) {
    if (asked < 16 || asked > 256 || !std::has_single_bit(static_cast<std::uint64_t>(asked))) {
      throw OptionError("ONNX Runtime has no kernel for blocks of " + std::to_string(asked) +
                        "; choose 16, 32, 64, 128 or 256");
    }
    return asked;
  }
  if (plan.mode(node) == Mode::int4) {
    return depth <= 16 ? 16 : 32;
  }
  return std::ranges::min({128, 64, 32, 16}, {}, [depth](std::int64_t size) {
    return (depth + size - 1) / size * (size + 2);
  });
}

/// In 4 bits, zero points gain about 0.4 dB over signed scales, and cost a single row 7% more time.
/// A table gains 1 dB and must state them anyway, so it has them, as does a layer that shares it.
inline Spec block_spec(Node node, const Planner& plan, Value weight, std::int64_t axis) {
  Spec spec{.axis = axis,
            .block_size = block_size_for(node, plan, weight.extent(axis)),
            .half_scales = true};
  if (plan.mode(node) == Mode::int4) {
    const bool has_zero_points = plan.precision(node).zero_points || is_lookup(node) ||
                                 !plan.analysis<TiedTables>().lookups_of(node).empty();
    spec.type = has_zero_points ? ElementType::uint4 : ElementType::int4;
    spec.symmetric = spec.signed_scales = !has_zero_points;
  }
  return spec;
}

struct QuantizeBlocks {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    refuse_float_weights(node, plan);
    plan.set_spec(node, 1,
                  block_spec(node, plan, node.input(1), 1 - LinearLayer(node).output_axis()));
    return plan.quantize_input(node, 1);
  }
};

/// Below this many elements, 8 bits save about as much as the scales and the nodes cost.
inline constexpr std::size_t least_stored = 1024;

inline bool is_worth_storing(Node node, const Planner& plan) {
  const auto is_large = [](Value value) {
    return value.constant() != nullptr && value.constant()->size() >= least_stored;
  };
  // A depthwise kernel has a scale for a few weights, and loses most by rounding.
  const bool is_depthwise =
      node.is("Conv") && LinearLayer(node).groups() > 1 && LinearLayer(node).inputs() == 1;
  return !plan.format().float_weights &&
         (plan.has(node, Fact::requested) ||
          (!is_depthwise && std::ranges::any_of(node.inputs(), is_large)));
}

/// Layers that have no integer kernel in their mode. ConvInteger takes six times float's time.
using layer_without_kernel =
    one_of<op<"LSTM|GRU|RNN">, all_of<linear_op, none_of<in_mode<Mode::int8>>>>;
using stored_layer = all_of<layer_without_kernel, any_op<where<is_worth_storing>>>;

/// Stores a layer's weights in 8 bits, with a scale for each output.
struct StoreWeights {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    bool any = false;
    plan.set_mode(node, Mode::int8_weights);
    for (std::size_t port = 0; port < (is_recurrent(node) ? 3U : 2U); ++port) {
      const Value weight = node.input(port);
      if (weight.constant() == nullptr || weight.rank() < 2 ||
          (port == 0 && !LinearLayer(node).is_product())) {
        continue;
      }
      const LinearLayer layer(node);
      plan.set_spec(node, port,
                    {.axis = is_recurrent(node) ? 1
                             : port == 1        ? layer.output_axis()
                                         : weight.rank() - (layer.transposes_data() ? 1 : 2)});
      any = plan.quantize_input(node, port) || any;
    }
    return any;
  }
};

/// Narrow or small tables hold coordinates and biases, and not embeddings.
inline constexpr std::int64_t least_table_width = 16;
inline constexpr std::size_t least_table_size = 16384;

inline bool is_embedding(Node gather, const Planner& plan) {
  if (!is_lookup(gather) || plan.format().float_weights) {
    return false;
  }
  const Value table = gather.input(0);
  const bool is_named = plan.has(gather, Fact::requested) || plan.has(gather, Fact::own_mode);
  return table.constant()->size() != 0 &&
         (is_named ||
          (table.extent(1) >= least_table_width && table.constant()->size() >= least_table_size));
}

/// No scale serves both a row's numbers and a mask's minus infinity.
inline bool holds_no_fill(Value table) {
  const Tensor floats = table.constant()->cast(ElementType::float32);
  return std::ranges::none_of(floats.view<float>(), is_fill);
}

using table_lookup =
    op<"Gather", all_of<constant, element<ElementType::float32, ElementType::float16>>, any,
       where<is_embedding>, input<0, where<holds_no_fill>>>;

inline bool is_stack_of_matrices(Node gather, const Planner& plan) {
  const Value stack = gather.input(0);
  return !plan.format().float_weights && stack.extent(-1) >= least_table_width &&
         stack.constant()->size() >= least_table_size && holds_no_fill(stack);
}

/// The matrices from which a router picks, as a mixture of experts has them.
using stack_lookup =
    op<"Gather", all_of<constant, rank<3>, element<ElementType::float32, ElementType::float16>>,
       any, default_attribute<"axis", 0>, where<is_stack_of_matrices>>;

/// One block is one row of a matrix.
struct QuantizeStack {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node gather = match.root();
    plan.set_mode(gather, Mode::int8_weights);
    plan.set_spec(gather, 0, {.axis = 2, .block_size = gather.input(0).extent(2)});
    return plan.quantize_input(gather, 0);
  }
};

/// What the runtime's optimizer for transformers makes of embeddings, and of attention with its
/// projections.
using fused_layer =
    op<"com.microsoft::EmbedLayerNormalization|com.microsoft::Attention", where<is_worth_storing>>;

/// A table gets a scale for each row, and a projection one for each output.
struct StoreFusedWeights {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    const bool embeds = node.is("com.microsoft::EmbedLayerNormalization");
    bool any = false;
    plan.set_mode(node, Mode::int8_weights);
    for (std::size_t port = embeds ? 2 : 1; port <= (embeds ? 4U : 1U); ++port) {
      if (const Value weight = node.input(port);
          weight.constant() != nullptr && weight.rank() == 2) {
        plan.set_spec(node, port, {.axis = embeds ? 0 : 1});
        any = plan.quantize_input(node, port) || any;
      }
    }
    return any;
  }
};

inline bool has_table(Node layer, const Planner& plan) {
  return std::ranges::any_of(plan.analysis<TiedTables>().lookups_of(layer),
                             [&](Node gather) { return !plan.has(gather, Fact::excluded); });
}

/// A last layer that is tied to the embedding table. One copy in 8 bits is smaller than two in 8
/// and 4, and rounding this layer to 4 bits costs more accuracy than any other.
using head_of_table =
    all_of<product, in_mode<Mode::int4>, none_of<marked<Fact::own_mode>>, any_op<where<has_table>>>;

struct KeepEightBits {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.set_mode(match.root(), Mode::int8_weights);
  }
};

/// A table has 8 bits and a scale for each row, unless it is tied or was given int4 itself.
struct QuantizeTable {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node gather = match.root();
    const std::vector<Node> tied = plan.analysis<TiedTables>().layers_of(gather);
    const auto quantized =
        std::ranges::find_if(tied, [&](Node other) { return plan.has(other, Fact::quantized); });
    const Node layer = quantized == tied.end() ? Node() : *quantized;
    Spec spec{.axis = 0};
    if (plan.mode(gather) == Mode::int4 && plan.has(gather, Fact::own_mode)) {
      spec = block_spec(gather, plan, gather.input(0), 1);
    } else if (layer && plan.spec(layer, 1).axis &&
               plan.spec(layer, 1).type != ElementType::uint8 &&
               (plan.mode(layer) != Mode::int4 || !plan.has(gather, Fact::own_mode))) {
      spec = by_row(plan.spec(layer, 1), layer);
    }
    plan.set_mode(gather, bit_width(spec.type) == 4 ? Mode::int4 : Mode::int8_weights);
    plan.set_spec(gather, 0, spec);
    return plan.quantize_input(gather, 0);
  }
};

} // namespace qfuse::detail::onnxruntime_rules
