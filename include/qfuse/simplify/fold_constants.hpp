// Computes what exporters leave in front of weights and shapes. Q/DQ nodes are never folded.
#pragma once

#include "qfuse/evaluate/arithmetic.hpp"
#include "qfuse/evaluate/evaluate.hpp"
#include "qfuse/evaluate/sums.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/rewrite/settle.hpp"
#include "qfuse/shapes/doubtful_shapes.hpp"
#include "qfuse/simplify/branches.hpp"
#include "qfuse/simplify/fold_budget.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace folding {

using namespace pattern;

/// Puts results in place, and remembers whose shapes may follow from them.
class Folder {
public:
  Folder(Model& model, bool with_shapes, std::int64_t allowance)
      : folds_shapes(with_shapes), graph_(&model.graph), budget_(model, allowance) {}

  /// Whether static extents count as constants.
  const bool folds_shapes;

  bool fold(Editor& edit, Value old, const evaluate::Result& result) {
    if (!result || !budget_.admit(old, *result)) {
      return false;
    }
    note_readers(edit, old, *result);
    edit.replace(old, edit.add_constant(*result));
    return true;
  }

  void note_readers(const Editor& edit, Value old, const Tensor& contents) {
    const bool may_be_extents = contents.size() <= 2 * limits::rank && contents.shape().size() <= 1;
    for (const Use use : old.readers()) {
      if (!is_static(old) || (may_be_extents && reads_extents(use))) {
        anywhere_ = anywhere_ || (&edit.graph() != graph_ && !is_static(use.node.output()));
        if (&edit.graph() == graph_) {
          readers_.push_back(use.node.id());
        }
      }
    }
  }

  /// A branch may know extents that its If, which had to allow for both, did not.
  void note_inlining() { anywhere_ = true; }

  /// Whether a node that is still there, and lacks a shape, has gained an operand that may give it.
  bool take_news() {
    const bool news = std::any_of(readers_.begin(), readers_.end(), [this](NodeId id) {
      const Node node = (*graph_)[id];
      return node && (!is_static(node.output()) || has_body(node));
    });
    readers_.clear();
    return std::exchange(anywhere_, false) || news;
  }

private:
  static bool reads_extents(Use use) {
    constexpr OpList indifferent("Conv|ConvTranspose|Gemm|MatMul|BatchNormalization|PRelu|Clip|Pow|"
                                 "LayerNormalization|InstanceNormalization|QuantizeLinear|"
                                 "DequantizeLinear");
    constexpr OpList arithmetic("Add|Sub|Mul|Div");
    const auto op = OpAccess::id(use.node.op());
    return !indifferent.set.contains(op) &&
           !(arithmetic.set.contains(op) && is_floating(use.node.output().element_type()));
  }

  const Graph* graph_;
  FoldBudget budget_;
  std::vector<NodeId> readers_;
  bool anywhere_ = false;
};

inline bool has_numeric_constants(Node node) {
  for (std::size_t port = 0; port < node.input_count(); ++port) {
    const Value input = node.input(port);
    if (input ? input.constant() == nullptr || !is_numeric(input.element_type()) : port == 0) {
      return false;
    }
  }
  return node.input_count() != 0;
}

inline evaluate::Result if_static(evaluate::Result extents) {
  return extents && !contains(extents->to_vector<std::int64_t>(), dynamic) ? extents : std::nullopt;
}

inline evaluate::Result shape_of(Node node) { return if_static(evaluate::extents(node)); }

inline evaluate::Result size_of(Node node) {
  return Tensor::scalar(element_count(*node.input(0).shape()).value());
}

inline evaluate::Result part_of_shape(Node node) {
  const Tensor extents = evaluate::extents(node.input(0).producer());
  return if_static(node.is("Slice") ? evaluate::slice_of(node, extents)
                                    : evaluate::gather_of(node, extents));
}

inline bool is_decided(Node node) { return taken_branch(node) != nullptr; }

/// Whether broadcasting to `other` does all that the Expand does.
inline bool is_implied_expansion(Node expand, Value other) {
  const auto target = list_operand(expand, "shape", 1);
  return expand.opset() >= 7 && target && broadcast_shape(*target, *other.shape()) == other.shape();
}

using expanded_factor =
    such_that<op<"Mul|Div", either_order<as<"other", constant>,
                                         as<"expand", op<"Expand", constant, constant>>>>,
              is_implied_expansion, "expand", "other">;

template <FixedString Names>
using of_constants = all_of<op<Names, where<has_numeric_constants>>, none_of<unpacks_weight>>;
using shape_query = op<"Shape", rank<0, limits::rank>>;

/// Whether a constant list of one number stands where onnx defines a scalar. ONNX Runtime runs
/// that, but refuses to load it once folding has made the number a constant.
inline bool is_listed_scalar(Node node, Value operand) {
  return operand.constant() != nullptr && operand.shape() == Shape{1} &&
         (node.is("Range") || !is_floating(operand.element_type()));
}

using listed_scalar = op<"Range|DFT|STFT|MelWeightMatrix|HannWindow|HammingWindow|BlackmanWindow",
                         some_input<all_of<constant, rank<1>>>>;

inline bool unlist_scalars(Editor& edit, Node node) {
  bool found = false;
  for (std::size_t port = 0; port < node.input_count(); ++port) {
    if (const Value list = node.input(port); is_listed_scalar(node, list)) {
      edit.set_input(node, port, edit.add_constant(list.constant()->reshaped({}), list.name()));
      found = true;
    }
  }
  return found;
}

/// The action that replaces a node by what `compute` gives for it.
struct Compute {
  Folder* folder;
  evaluate::Result (*compute)(Node);

  template <Pattern P> bool operator()(const RuleMatch<P>& match, Editor& edit) const {
    return folder->fold(edit, match.root().output(), compute(match.root()));
  }
};

template <IsModel M> auto rule_set(Folder& folder) {
  const auto by = [&](evaluate::Result (*compute)(Node)) { return Compute{&folder, compute}; };
  const auto by_shape = [&](evaluate::Result (*compute)(Node)) {
    return by(folder.folds_shapes ? compute : [](Node) { return evaluate::Result(); });
  };
  return rules(
      // If(c) = the branch that c chooses
      rule<"fold-if", op<"If", where<is_decided>>>([&](const auto& match, Editor& edit) {
        folder.note_inlining();
        return inline_branch(edit, match.root());
      }),
      // c · Expand(d) = c · d, which needs no room for the expansion
      rule<"fold-broadcast", expanded_factor>([](const auto& match, Editor& edit) {
        const Node expand = match["expand"_c];
        const std::size_t port = match.root().input(0) == expand.output() ? 0 : 1;
        edit.set_input(match.root(), port, expand.input(0));
      }),
      // Identity(c) = c, with no second copy
      rule<"fold-identity", op<"Identity", constant>>([&](const auto& match, Editor& edit) {
        folder.note_readers(edit, match.root().output(), evaluate::operand(match.root()));
        edit.bypass(match.root());
      }),
      // Range([a], b, c) = Range(a, b, c)
      rule<"fold-scalar", listed_scalar>(
          [](const auto& match, Editor& edit) { return unlist_scalars(edit, match.root()); }),
      // f(c, ...) = its value
      rule<"fold-reshape", of_constants<"Reshape|Flatten|Squeeze|Unsqueeze">>(
          by(evaluate::reshape)),
      rule<"fold-transpose", of_constants<"Transpose">>(by(evaluate::transpose)),
      rule<"fold-concat", of_constants<"Concat">>(by(evaluate::concat)),
      rule<"fold-slice", of_constants<"Slice">>(by(evaluate::slice)),
      rule<"fold-gather", of_constants<"Gather">>(by(evaluate::gather)),
      rule<"fold-expand", of_constants<"Expand">>(by(evaluate::expand)),
      rule<"fold-tile", of_constants<"Tile">>(by(evaluate::tile)),
      rule<"fold-fill", of_constants<"ConstantOfShape">>(by(evaluate::constant_of_shape)),
      rule<"fold-range", of_constants<"Range">>(by(evaluate::range)),
      rule<"fold-where", of_constants<"Where">>(by(evaluate::select)),
      rule<"fold-product", of_constants<"ReduceProd">>(by(evaluate::reduction)),
      rule<"fold-reduction", of_constants<"ReduceSum|ReduceSumSquare|ReduceMean|ReduceL1|ReduceL2|"
                                          "ReduceMax|ReduceMin">>(by(evaluate::reduction)),
      rule<"fold-normalization", of_constants<"LpNormalization">>(by(evaluate::lp_normalization)),
      rule<"fold-matmul", of_constants<"MatMul">>(by(evaluate::matrix_product)),
      rule<"fold-clip", of_constants<"Clip">>(by(evaluate::clip)),
      rule<"fold-cast",
           all_of<op<"Cast|CastLike", constant, more_inputs>, none_of<unpacks_weight>>>(
          by(evaluate::cast)),
      rule<"fold-unary", of_constants<"Not|Neg|Abs|Floor|Ceil|Sqrt|Reciprocal">>(
          by(evaluate::elementwise<1>)),
      rule<"fold-binary", of_constants<"Add|Sub|Mul|Div|Mod|Pow|Min|Max|Equal|Less|Greater">>(
          by(evaluate::elementwise<2>)),
      rule<"fold-logic", of_constants<"LessOrEqual|GreaterOrEqual|And|Or|Xor">>(
          by(evaluate::elementwise<2>)),
      rule<"fold-split", of_constants<"Split">>([&](const auto& match, Editor& edit) {
        const std::vector<Value> outputs = match.root().outputs();
        const std::vector<Tensor> parts = evaluate::split(match.root());
        for (std::size_t port = 0; port < parts.size(); ++port) {
          folder.fold(edit, outputs[port], parts[port]);
        }
      }),
      // Shape(x), Size(x) and Shape(x)[i] = the extents, where those are static
      rule<"fold-shape", shape_query>(by_shape(shape_of)),
      rule<"fold-size", op<"Size", where<is_static>>>(by_shape(size_of)),
      rule<"fold-extent", op<"Gather|Slice", shape_query, more_inputs>>(by_shape(part_of_shape)));
}

template <IsModel M> RewriteReport run(M& model, Folder& folder, const RewriteOptions& options) {
  return with_sure_shapes(model,
                          [&] { return rewrite(model.graph, rule_set<M>(folder), options); });
}

template <IsModel M>
RewriteReport run_rounds(M& model, bool with_shapes, const RewriteOptions& options,
                         std::int64_t allowance) {
  Folder folder(model, with_shapes, allowance);
  RewriteReport report = run(model, folder, options);
  // A chain of shapes that each wait for the last takes a round for each.
  const auto round = [&] {
    if (!folder.take_news()) {
      return RewriteReport();
    }
    infer_shapes(model);
    return run(model, folder, options);
  };
  return report += until_settled(round, most_inferring_rounds);
}

inline bool has_bodies(const Graph& graph) {
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    if (has_body(graph[static_cast<NodeId>(id)])) {
      return true;
    }
  }
  return false;
}

} // namespace folding

template <IsModel M>
RewriteReport fold_constants(M& model, RewriteOptions options, std::int64_t allowance) {
  std::optional<M> before;
  if (folding::has_bodies(model.graph)) {
    before = model;
  }
  RewriteReport report = folding::run_rounds(model, true, options, allowance);
  if (!before || !has_fixed_condition(model.graph)) {
    return report;
  }
  // ONNX Runtime fails to load an If that it can decide and whose branch holds a weight. So an
  // extent that would let it decide one, but does not let these rules, must stay unknown to it.
  model = std::move(*before);
  return folding::run_rounds(model, false, options, allowance);
}

/// Takes turns at `prepare` and at folding, since one decided If may decide the next. For the
/// reason above, nothing changes if that would leave an If that only the runtime can decide.
template <IsModel M, std::invocable<M&> Prepare>
RewriteReport fold_unless_ifs_stay(M& model, const Prepare& prepare) {
  M folded = model;
  const auto round = [&] {
    RewriteReport found = prepare(folded);
    return found.total() == 0 ? RewriteReport() : found += fold_constants(folded);
  };
  RewriteReport report = until_settled(round, most_inferring_rounds);
  if (report.total() == 0 || has_fixed_condition(folded.graph)) {
    return {};
  }
  model = std::move(folded);
  return report;
}

} // namespace qfuse::detail
