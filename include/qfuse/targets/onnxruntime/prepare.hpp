// What a model needs, before Q/DQ goes in, for ONNX Runtime to run it fast and right.
#pragma once

#include "qfuse/emit/matrices.hpp"
#include "qfuse/emit/scales.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/plan/inner_layers.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/simplify/folds.hpp"
#include "qfuse/targets/extent_names.hpp"
#include "qfuse/targets/onnxruntime/einsum.hpp"
#include "qfuse/targets/onnxruntime/gates.hpp"
#include "qfuse/targets/onnxruntime/workarounds/powers.hpp"
#include "qfuse/targets/widening.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <vector>

namespace qfuse::detail::onnxruntime_rewrites {

using namespace pattern;

inline bool has_one_output(Node node) { return node.output_count() == 1; }

inline bool is_dilated(Node pool) {
  const Ints* dilations = pool.attribute<Ints>("dilations");
  return dilations != nullptr &&
         std::any_of(dilations->begin(), dilations->end(), [](auto step) { return step != 1; });
}

inline bool has_layers_in_bodies(const Graph& graph) {
  bool any = false;
  for_each_body(graph, [&](Node /*owner*/, const Attribute& attribute) {
    any = any || count_weight_readers(*attribute.body()) != 0;
  });
  return any;
}

inline bool is_outer_weight(Value value) {
  return Access::vertex(value).role == Role::captured && value.constant() != nullptr &&
         value.rank() >= 2;
}

/// Folding leaves these alone, since each body would get a copy. Layers need their weights as
/// constants, though, and equal copies are stored once in the end.
using rearranged_outer_weight = op<"Transpose|Reshape|Slice|Split|Squeeze|Unsqueeze|Cast",
                                   input<0, where<is_outer_weight>>, every_input<constant>>;

/// A layer's weight that is also the table of a lookup, once it is transposed.
inline bool is_tied_table(Node transpose) {
  const auto is_layer = [](Use use) { return is_weighted_layer(use.node); };
  return transpose.output().element_type() == ElementType::float32 &&
         std::ranges::any_of(transpose.input(0).readers(), is_layer) &&
         std::ranges::any_of(transpose.output().readers(), [](Use use) {
           return use.port == 0 && match<op<"Gather", default_attribute<"axis", 0>>>(use.node);
         });
}

/// Folding leaves these alone too, since the matrix would then be there twice. But the integers of
/// a matrix and of its transpose are stored once.
using shared_transpose =
    op<"Transpose", all_of<constant, rank<2>, element<ElementType::float32, ElementType::float16>>,
       none_of<attribute<"perm", ints<0, 1>>>,
       one_of<input<0, where<is_outer_weight>>, where<is_tied_table>>>;

/// Makes a constant of each weight that has to be rearranged from one that others read too.
template <IsModel M> void fold_shared_weights(M& model, bool bodies) {
  // Both branches of a decoder transpose the embedding table, and one result serves them. A key
  // keeps its tensor alive.
  std::map<std::shared_ptr<const Tensor>, Tensor> transposes;
  rewrite(model.graph,
          rules(rule<"shared-transpose", shared_transpose>([&](const auto& match, Editor& edit) {
                  const Value matrix = match.root().input(0);
                  const auto [known, is_new] =
                      transposes.try_emplace(Access::vertex(matrix).details->constant);
                  known->second = is_new ? transposed(*matrix.constant()) : known->second;
                  edit.replace(match.root().output(), edit.add_constant(known->second));
                }),
                rule<"own-weight", rearranged_outer_weight>([](const auto& match, Editor& edit) {
                  const Value outer = match.root().input(0);
                  edit.set_input(match.root(), 0,
                                 edit.add_constant(*outer.constant(), outer.name()));
                })),
          {.bodies = bodies});
  if (bodies) {
    fold_constants(model, {}, quantizing_allowance);
  }
}

inline constexpr auto einsum_rule = rule<"einsum", einsum::with_weight<ElementType::float32>>(
    [](const auto& match, Editor& edit) { return einsum::write_product(edit, match.root()); });

template <IsModel M> void prepare(M& model) {
  // The runtime crashes as it folds a Pad into a Conv across a Cast, so the Pad is widened too.
  using half = all_of<op<"Conv|Gemm|MatMul|BatchNormalization|Relu|Clip|Add|Mul|Concat|MaxPool|"
                         "AveragePool|GlobalAveragePool|Pad",
                         where<has_one_output>>,
                      element<ElementType::float16>>;
  using half_einsum =
      all_of<einsum::with_weight<ElementType::float16>, element<ElementType::float16>>;
  using undilated = op<"AveragePool", has_attribute<"dilations">, none_of<where<is_dilated>>>;
  guard_powers(model);
  const bool bodies = has_layers_in_bodies(model.graph);
  fold_shared_weights(model, bodies);
  rewrite(
      model.graph,
      rules(rule<"widen", half>([](const auto& match, Editor& edit) { widen(edit, match.root()); }),
            rule<"widen-einsum", half_einsum>(
                [](const auto& match, Editor& edit) { widen(edit, match.root()); }),
            rule<"unit-dilations", undilated>([](const auto& match, Editor& edit) {
              edit.remove_attribute(match.root(), "dilations");
            })),
      {.bodies = bodies});
  if (rewrite(model.graph, einsum_rule).total() != 0) {
    infer_shapes(model);
    fold_shared_weights(model, true);
  }
  fold_scale_and_bias(model);
  rewrite(model.graph, gate_rules<M>(), {.bodies = false});
  separate_extent_names(model);
}

} // namespace qfuse::detail::onnxruntime_rewrites
