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

using transposed_outer_matrix =
    op<"Transpose",
       all_of<where<is_outer_weight>, rank<2>, element<ElementType::float32, ElementType::float16>>,
       none_of<attribute<"perm", ints<0, 1>>>>;

template <IsModel M> void fold_in_bodies(M& model) {
  // Both branches of a decoder transpose the embedding table, and one result serves them. A key
  // keeps its tensor alive.
  std::map<std::shared_ptr<const Tensor>, Tensor> transposes;
  rewrite(
      model.graph,
      rules(rule<"outer-transpose", transposed_outer_matrix>([&](const auto& match, Editor& edit) {
              const Value outer = match.root().input(0);
              const auto [known, is_new] =
                  transposes.try_emplace(Access::vertex(outer).details->constant);
              known->second = is_new ? transposed(*outer.constant()) : known->second;
              edit.replace(match.root().output(), edit.add_constant(known->second));
            }),
            rule<"own-weight", rearranged_outer_weight>([](const auto& match, Editor& edit) {
              const Value outer = match.root().input(0);
              edit.set_input(match.root(), 0, edit.add_constant(*outer.constant(), outer.name()));
            })));
  fold_constants(model, {}, quantizing_allowance);
}

inline bool is_read_by_layer(Value weight) {
  return std::ranges::any_of(weight.readers(), [](Use use) { return is_weighted_layer(use.node); });
}

/// A table that is stored as the last layer's weight. Folding leaves it alone, since it would then
/// be there twice, but their integers are stored once.
using transposed_head =
    op<"Gather",
       as<"table",
          op<"Transpose",
             all_of<constant, rank<2>, element<ElementType::float32>, where<is_read_by_layer>>,
             none_of<attribute<"perm", ints<0, 1>>>>>,
       any, default_attribute<"axis", 0>>;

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
  if (bodies) {
    fold_in_bodies(model);
  }
  rewrite(
      model.graph,
      rules(rule<"widen", half>([](const auto& match, Editor& edit) { widen(edit, match.root()); }),
            rule<"widen-einsum", half_einsum>(
                [](const auto& match, Editor& edit) { widen(edit, match.root()); }),
            rule<"tied-transpose", transposed_head>([](const auto& match, Editor& edit) {
              const Node table = match["table"_c];
              edit.replace(table.output(),
                           edit.add_constant(transposed(*table.input(0).constant())));
            }),
            rule<"unit-dilations", undilated>([](const auto& match, Editor& edit) {
              edit.remove_attribute(match.root(), "dilations");
            })),
      {.bodies = bodies});
  if (rewrite(model.graph, einsum_rule).total() != 0) {
    infer_shapes(model);
    fold_in_bodies(model);
  }
  fold_scale_and_bias(model);
  rewrite(model.graph, gate_rules<M>(), {.bodies = false});
  separate_extent_names(model);
}

} // namespace qfuse::detail::onnxruntime_rewrites
