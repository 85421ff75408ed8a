// The rules that say which nodes of a Q/DQ model must stay float32 when the rest takes 16 bits.
#pragma once

#include "qfuse/emit/half_masks.hpp"
#include "qfuse/emit/half_peaks.hpp"
#include "qfuse/emit/half_ports.hpp"
#include "qfuse/emit/scales.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/plan/fragile.hpp"
#include "qfuse/plan/target.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

namespace qfuse::detail::half {

using namespace builtin;

/// A value that needs float32, and so its producer and its readers do.
inline constexpr auto wide = fact<"wide">;
/// A wide value whose size no statistic gives, so what follows from it is wide too.
inline constexpr auto huge = fact<"huge">;
inline constexpr auto may_be_huge = fact<"may-be-huge">;
inline constexpr auto unmeasured = fact<"unmeasured">;

/// Other inputs than the samples reach further, so an eighth of the type's range is allowed.
inline constexpr float most_in_float16 = 0x1p13F;

/// Whether activations with this peak suit the type. Below 2^-12 most numbers would be subnormal.
inline bool holds(ElementType type, float peak) {
  return type == ElementType::bfloat16 || (peak >= 0x1p-12F && peak <= most_in_float16);
}

/// Whether rounding a constant changes it by less than one part in 256, as it does unless most of
/// it is subnormal.
inline bool keeps_precision(const Tensor& constant, ElementType type) {
  const std::span<const float> numbers = constant.view<float>();
  const std::vector<float> rounded = constant.cast(type).to_vector<float>();
  double signal = 0;
  double noise = 0;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const double number = std::isfinite(numbers[i]) ? numbers[i] : 0;
    const double error = number != 0 ? number - rounded[i] : 0;
    signal += number * number;
    noise += error * error;
  }
  return noise <= signal * 0x1p-16;
}

/// A tiny term or bound may round to zero. A factor may not.
inline bool is_factor(Node reader, std::size_t port) {
  if (reader.is("BatchNormalization")) {
    return port == 1 || port == 4;
  }
  return port < 2 && !match<op<"Add|Sub|Sum|Min|Max|Clip|Where|Concat|Pad">>(reader);
}

/// Notes what the peaks and the constants say of each value.
inline void note_sizes(const Graph& graph, ElementType type, const Ranges& peaks,
                       const std::vector<bool>& masks, Planner& plan) {
  const float largest = type == ElementType::float16 ? 65504.0F : 3.3e38F;
  const Peaks estimates(graph, peaks);
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    const Value value = graph[static_cast<ValueId>(id)];
    if (value.element_type() != ElementType::float32 || masks[id]) {
      continue;
    }
    if (const Tensor* constant = contents_of(value)) {
      const std::vector<Use> uses = value.readers();
      const auto is_bound = [](Use use) { return use.node.is("Clip") && use.port != 0; };
      const auto multiplies = [](Use use) { return is_factor(use.node, use.port); };
      if (const float peak = peak_of(*constant); peak > largest) {
        plan.mark(std::ranges::all_of(uses, is_bound) ? Value{} : value, huge);
      } else if (std::ranges::any_of(uses, multiplies) && !keeps_precision(*constant, type)) {
        plan.mark(value, wide);
      }
    } else if (value.producer().is("DequantizeLinear")) {
      plan.mark(reach_of(value.producer()) > largest ? value : Value{}, wide);
    } else if (const Range* range = find_peak(value, peaks)) {
      plan.mark(holds(type, std::max(-range->min, range->max)) ? Value{} : value, wide);
    } else if (type == ElementType::float16 && peaks.empty() && estimates[value] == unbounded) {
      plan.mark(value, unmeasured);
    } else if (type == ElementType::float16) {
      plan.mark(estimates[value] > most_in_float16 ? value : Value{}, wide);
    }
  }
}

template <IsFact auto F> using reads = any_op<some_input<marked_value<F>>>;

/// Its result is small, however large its input.
using bounded = op<"Softmax|Sigmoid|HardSigmoid|Tanh|Erf|Sign|Sin|Cos|Atan|Shape|Size|"
                   "QuantizeLinear">;

using makes_huge = all_of<reads<huge>, none_of<bounded>>;

/// With no range at all to estimate from, powers and sums are taken to overflow, until a root or a
/// quotient.
using may_grow = all_of<
    marked_value<unmeasured>,
    one_of<op<"Pow|Exp|Sinh|Cosh|Reciprocal|ReduceSum|ReduceSumSquare|ReduceL1|ReduceProd|CumSum">,
           op<"Mul", as<"x">, as<"x">>,
           all_of<one_of<copy_op, op<"Add|Sub|Mul|Max|Min|Clip|ReduceMean|GlobalAveragePool">>,
                  reads<may_be_huge>>>>;

/// Extents and counters, and all that is computed from those and constants alone.
using counting = one_of<op<"Shape|Size|Range">,
                        any_op<some_input<marked<Fact::shape_arithmetic>>,
                               every_input<one_of<constant, marked<Fact::shape_arithmetic>>>>>;

using is_float32 = element<ElementType::float32>;

/// A small variance would be rounded to zero, and only epsilon would be left to divide by.
inline bool has_tiny_epsilon(Node node) { return node.attribute<float>("epsilon", 1e-5F) < 1e-6F; }

template <IsFact auto... Fs>
using touches = one_of<marked_value<Fs>..., any_op<some_input<one_of<marked_value<Fs>...>>>>;

/// Its exclusions are the nodes that stay float32.
inline Target hazards(ElementType type) {
  Target target("float32");
  target.add(Stage::classify, rules(rule<"huge", makes_huge>(MarkOutputs<huge>{}),
                                    rule<"unmeasured", may_grow>(MarkOutputs<may_be_huge>{})));
  // TensorRT-RTX fails to build a body whose Softmax reads a Cast from outside.
  target.add(exclusion<"captured", all_of<any_op<>, is_float32, where<is_captured>>>);
  target.add(Stage::classify, rule<"counting", counting>(MarkRoot<Fact::shape_arithmetic>{}));
  target.add(Stage::classify, fragile::marking, Direction::consumers_first);
  if (type == ElementType::float16) {
    target.add(Stage::exclude, rule<"precision", touches<fragile::near_pole>>(ExcludeRoot{}));
    target.add(exclusion<"epsilon", op<"BatchNormalization", where<has_tiny_epsilon>>>);
  } else {
    // TensorRT-RTX refuses to build one in bfloat16.
    target.add(exclusion<"no-kernel", op<"ConvTranspose">>);
  }

  // Q/DQ that a layer reads must have its type, or TensorRT would not fuse them.
  target.add(Stage::exclude, rule<"range", all_of<op<"DequantizeLinear">, touches<wide, huge>>>(
                                 MarkOutputs<wide>{}));
  target.add(Stage::exclude,
             rules(rule<"range", touches<wide, huge, may_be_huge>>(ExcludeRoot{}),
                   rule<"precision", touches<fragile::exact, fragile::only_exact>>(ExcludeRoot{}),
                   rule<"counting", marked<Fact::shape_arithmetic>>(ExcludeRoot{})));
  return target;
}

} // namespace qfuse::detail::half
