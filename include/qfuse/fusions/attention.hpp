// Softmax(scale Q Kᵀ + masks) V = MultiHeadAttention. The projections stay outside it, so they are
// quantized as any other layer is. The rule adds Transposes and Reshapes that undo those around it,
// and other rules then cancel both.
#pragma once

#include "qfuse/fusions/parts.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/splice.hpp"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <vector>

namespace qfuse::detail::fusions {

/// Adding such a number gives the same as overwriting a score with it.
inline bool is_overwhelming(Value fill) {
  return is_one_number(fill) && fill.element_type() == ElementType::float32 &&
         number_in(fill) <= -1e20;
}

inline bool is_minus_infinity(Value fill) {
  return is_one_number(fill) && std::isinf(number_in(fill)) && number_in(fill) < 0;
}

inline bool is_finite_constant(Value value) {
  return value.constant() != nullptr &&
         std::ranges::all_of(value.constant()->to_vector<float>(),
                             [](float item) { return std::isfinite(item); });
}

inline bool fills_in_place(Node guard) {
  return have_same_shape(guard.output(), guard.input(2)) ||
         (is_one_number(guard.input(1)) && guard.input(1).rank() <= 3);
}

using scaling = one_of<times<previous, number>, op<"Div", previous, number>>;
template <FixedString Name>
using scaled = chain<as<Name, all_of<real, rank<3, 4>>>, maybe<as<Name + "_scaling", scaling>>>;

using fill =
    hinted<one_of<where<is_overwhelming, "a huge negative number">, where<is_minus_infinity>>,
           all_of<rank<0>, one_of<splat<-1e30>, splat<-std::numeric_limits<double>::infinity()>>>>;
using filling = one_of<op<"Where", any, fill, previous>, op<"Where", any, previous, fill>>;
using reshaping = op<"Reshape", previous, any>;
using masking = all_of<one_of<plus<previous, any>, reshaping>, rank<2, 8>>;
using nan_guard = op<"Where", op<"IsNaN", previous>, splat<0>, previous,
                     where<fills_in_place, "a zero that broadcasts nothing">>;
using recast = all_of<op<"Cast">, real>;

using softmax_of_scores =
    chain<as<"scores", op<"MatMul", scaled<"q">, scaled<"k">>>, maybe<as<"scaling", scaling>>,
          maybe<as<"filling", filling>>, repeat<0, 4, as<"masking", masking>>, maybe<recast>,
          as<"softmax", op<"Softmax", parameter<"axis", -1>>>, maybe<recast>,
          maybe<as<"guard", nan_guard>>, maybe<as<"reshaping", reshaping>>>;
using attention = op<"MatMul", softmax_of_scores, as<"v", all_of<real, rank<3, 4>>>>;

inline double factor_of(std::optional<Node> step) {
  if (!step) {
    return 1;
  }
  const double given = number_in(step->input(is_one_number(step->input(1)) ? 1 : 0));
  return step->is("Mul") ? given : 1 / given;
}

/// The sum of the masks, laid out as the scores are at the step that it has come to.
class Bias {
public:
  /// Takes the steps from the scores to the weights of a matched `attention`.
  template <Pattern P>
  Bias(Editor& edit, const RuleMatch<P>& match)
      : edit_(edit), scores_(match["scores"_c].output()), at_(scores_) {
    pass(match["scaling"_c].value_or(Node()));
    pass(match["filling"_c].value_or(Node()));
    for (const Node step : match["masking"_c]) {
      pass(step);
    }
    pass(match["reshaping"_c].value_or(Node()));
  }

  [[nodiscard]] bool is_reshaped() const { return reshaped_; }
  [[nodiscard]] bool is_empty() const { return !sum_; }
  [[nodiscard]] Value sum() const { return sum_; }

  /// Whether no row can be minus infinity all through.
  [[nodiscard]] bool is_finite() const {
    using finite = where<is_finite_constant>;
    return !sum_ || is_finite_constant(sum_) ||
           match<op<"Where", any, finite, finite>>(sum_.producer());
  }

  /// As [batch or 1, heads or 1, queries, keys], the only form that the runtime takes.
  Value finish() {
    if (reshaped_) {
      move_to(scores_);
    }
    const Extent queries = scores_.symbolic_extent(-2);
    const Extent keys = scores_.symbolic_extent(-1);
    if (sum_ && scores_.rank() == 3) {
      return transposed(edit_, expanded(edit_, sum_, {1, 1, queries, keys}), {1, 0, 2, 3});
    }
    const bool fits =
        sum_.rank() == 4 && sum_.symbolic_extent(2) == queries && sum_.symbolic_extent(3) == keys;
    return !sum_ || fits ? sum_ : expanded(edit_, sum_, {1, 1, queries, keys});
  }

  /// The extents of the masks along an axis of the scores, counted from the end. Between Reshapes a
  /// mask has other axes, and is known not to enlarge the scores.
  [[nodiscard]] SymbolicShape extents(std::int64_t axis) const {
    SymbolicShape found;
    for (const Value mask : reshaped_ ? std::vector<Value>() : masks_) {
      found.push_back(mask.rank() >= -axis ? mask.symbolic_extent(axis) : 1);
    }
    return found;
  }

private:
  void pass(Node step) {
    if (step.is("Reshape")) {
      reshaped_ = true;
      move_to(step.output());
    } else if (step.is("Add")) {
      const Value mask = step.input(step.input(0) == at_ ? 1 : 0);
      add(mask, mask);
    } else if (step.is("Where")) {
      const Value zero = edit_.add_constant(Tensor::scalar(0.0F).cast(at_.element_type()));
      const bool fills_first = step.input(2) == at_;
      add(edit_.add("Where", {step.input(0), fills_first ? step.input(1) : zero,
                              fills_first ? zero : step.input(2)}),
          step.input(0));
    }
    at_ = step ? step.output() : at_;
  }

  /// `like` has the shape of `mask`, which has no type if it is new.
  void add(Value mask, Value like) {
    masks_.push_back(like);
    sum_ = sum_ ? edit_.add("Add", {sum_, mask}) : mask;
  }

  void move_to(Value place) {
    if (sum_) {
      sum_ = edit_.add("Reshape", {expanded(edit_, sum_, at_.symbolic_shape()),
                                   edit_.add_shape(place.symbolic_shape())});
    }
  }

  Editor& edit_;
  Value scores_;
  Value at_;
  Value sum_;
  std::vector<Value> masks_;
  bool reshaped_ = false;
};

/// Q is [batch, heads, queries, size], K [batch, heads, size, keys] and V [batch, heads, keys,
/// size]. With three axes, each item of the batch has one head.
struct Operands {
  Value q;
  Value k;
  Value v;
  Value result;
  double scale;

  /// Those of a matched `attention`.
  template <Pattern P>
  explicit Operands(const RuleMatch<P>& match)
      : q(match["q"_c]), k(match["k"_c]), v(match["v"_c]), result(match.root().output()),
        scale(factor_of(match["q_scaling"_c]) * factor_of(match["k_scaling"_c]) *
              factor_of(match["scaling"_c])) {}

  [[nodiscard]] std::int64_t heads() const { return q.rank() == 3 ? 1 : q.extent(1); }

  [[nodiscard]] bool are_regular() const {
    const auto fits = [this](Value value) {
      return value.rank() == q.rank() && value.element_type() == q.element_type() &&
             (q.rank() == 3 || value.extent(1) == heads());
    };
    return heads() > 0 && q.extent(-1) > 0 && v.extent(-1) > 0 && fits(k) && fits(v) &&
           fits(result) && std::isnormal(static_cast<float>(scale)) && scale > 0;
  }
};

/// MatMul and Add broadcast, and the fused operator does not. So unless an operand is known to have
/// the result's extent, it is broadcast with each of the others.
inline Value broadcast(Editor& edit, Value operand, std::size_t rank, std::size_t axis, Extent own,
                       Extent wanted, const SymbolicShape& others) {
  for (auto other = others.begin(); own != wanted && other != others.end(); ++other) {
    if (*other != 1 && *other != own && std::find(others.begin(), other, *other) == other) {
      SymbolicShape extents(rank, 1);
      extents[axis] = *other;
      operand = expanded(edit, operand, extents);
    }
  }
  return operand;
}

inline bool may_be_empty(const Operands& in) {
  return in.result.extent(0) <= 0 || in.result.extent(-2) <= 0 || in.k.extent(-1) <= 0;
}

/// The `pads` that give each empty axis one row. MultiHeadAttention divides by the batch and by the
/// lengths. With no keys, that one of zeros gives the zeros that the pieces do.
inline Value pads_for_empty_axes(Editor& edit, Value x, std::size_t rank) {
  const Value is_empty = edit.add("Equal", {edit.add("Shape", {x}), list(edit, {0})});
  const Value ends = edit.add("Cast", {is_empty}, {{"to", static_cast<int>(ElementType::int64)}});
  return edit.add("Concat", {list(edit, Ints(rank, 0)), ends}, {{"axis", 0}});
}

/// The real values that a graph is given, and from which a value follows.
inline std::set<ValueId> real_sources(Value value) {
  std::set<ValueId> sources;
  walk_back({value}, [&](Value next) {
    const bool is_real = next.constant() == nullptr && is_floating(next.element_type());
    if (is_real && !next.producer()) {
      sources.insert(next.id());
    }
    return is_real;
  });
  return sources;
}

/// A Where hides NaN in a key, such as an unused slot of a cache, and a mask that is added does
/// not. NaN in a value gets through either way, so keys from the sources of the values are safe.
inline bool may_hide_nan(const Operands& in) {
  return !std::ranges::includes(real_sources(in.v), real_sources(in.k));
}

/// Returns the fused node, and the value that has the numbers of the pieces.
inline std::pair<Node, Value> add_attention(Editor& edit, const Operands& in, Bias& bias) {
  const bool flat = in.q.rank() == 3;
  // Keys and values that come heads first, from a cache or repeated for groups, can stay so.
  const bool heads_first =
      !flat && !in.v.producer().is("Transpose") && in.v.extent(-1) == in.q.extent(-1);
  const auto merged = [&](Value x, Ints perm, std::int64_t size) {
    return with_heads_merged(edit, transposed(edit, x, std::move(perm)), in.heads() * size);
  };
  Value q = flat ? in.q : merged(in.q, {0, 2, 1, 3}, in.q.extent(-1));
  Value k = flat          ? transposed(edit, in.k, {0, 2, 1})
            : heads_first ? transposed(edit, in.k, {0, 1, 3, 2})
                          : merged(in.k, {0, 3, 1, 2}, in.q.extent(-1));
  Value v = flat || heads_first ? in.v : merged(in.v, {0, 2, 1, 3}, in.v.extent(-1));

  const Extent batch = in.result.symbolic_extent(0);
  const Extent queries = in.result.symbolic_extent(-2);
  SymbolicShape batches = bias.extents(-in.q.rank());
  for (const Value operand : {in.q, in.k, in.v}) {
    batches.push_back(operand.symbolic_extent(0));
  }
  q = broadcast(edit, q, 3, 0, in.q.symbolic_extent(0), batch, batches);
  q = broadcast(edit, q, 3, 1, in.q.symbolic_extent(-2), queries, bias.extents(-2));
  k = broadcast(edit, k, heads_first ? 4 : 3, 0, in.k.symbolic_extent(0), batch, batches);
  v = broadcast(edit, v, heads_first ? 4 : 3, 0, in.v.symbolic_extent(0), batch, batches);

  std::vector<Value> inputs = {q, k, v};
  if (!bias.is_empty()) {
    inputs.insert(inputs.end(), {Value{}, Value{}, bias.finish()});
  }
  const bool pads = may_be_empty(in);
  if (pads) {
    const Value for_keys = pads_for_empty_axes(edit, k, heads_first ? 4 : 3);
    inputs[0] = edit.add("Pad", {q, pads_for_empty_axes(edit, q, 3)});
    inputs[1] = edit.add("Pad", {k, for_keys});
    inputs[2] = edit.add("Pad", {v, for_keys});
    if (Value& mask = inputs.back(); !bias.is_empty()) {
      mask = edit.add("Pad", {mask, pads_for_empty_axes(edit, mask, 4)});
    }
  }
  const Value fused = edit.add("com.microsoft::MultiHeadAttention", inputs,
                               {{"num_heads", in.heads()}, {"scale", in.scale}});
  const std::int64_t width = in.heads() * in.v.extent(-1);
  Value result = fused;
  if (pads) {
    edit.set_type(fused, {in.q.element_type(), Shape{dynamic, dynamic, width}});
    const Value axes = list(edit, {0, 1});
    const Value ends = edit.add("Gather", {edit.add("Shape", {q}), axes});
    result = edit.add("Slice", {fused, list(edit, {0, 0}), ends, axes});
  }
  edit.set_type(result, in.q.element_type(), {batch, queries, width});
  return {fused.producer(), result};
}

template <Pattern P> bool fuse_attention(const RuleMatch<P>& match, Editor& edit) {
  const Operands in(match);
  const Value scores = match["scores"_c].output();
  const Node softmax = match["softmax"_c];
  if (!in.are_regular()) {
    return edit.decline("its heads, their size or its scale are not fixed and alike");
  }
  if (match["filling"_c] && may_hide_nan(in)) {
    return edit.decline("its keys may hold NaN that only its mask hides");
  }
  if (edit.graph().opset() < (may_be_empty(in) ? 11 : 9)) {
    return edit.decline(needs_opset(17));
  }
  Bias bias(edit, match);
  const Value weights = match.root().input(0);
  const Extent keys = scores.symbolic_extent(-1);
  const bool keeps_shape =
      bias.is_reshaped()
          ? have_same_shape(scores, weights) && softmax.output().symbolic_extent(-1) == keys
          : bias.is_empty() || in.v.symbolic_extent(-2) == keys ||
                weights.symbolic_extent(-1) == keys;
  if (!keeps_shape) {
    return edit.decline("its masks or Reshapes may change the shape of the scores");
  }
  const bool may_be_nan = match["guard"_c] && !bias.is_finite();
  auto [fused, result] = add_attention(edit, in, bias);
  if (may_be_nan) {
    // A row that is masked whole is NaN, in the result as in the weights.
    const Value zero = edit.add_constant(Tensor::scalar(0.0F).cast(in.q.element_type()));
    result = edit.add("Where", {edit.add("IsNaN", {result}), zero, result});
  }
  if (in.q.rank() == 4) {
    result = with_heads_split(edit, result, in.heads(), in.v.extent(-1));
    result = transposed(edit, result, {0, 2, 1, 3});
  }
  edit.rename(fused, match.root().name());
  edit.replace(match.root().output(), result);
  for (const Node part : {scores.producer(), softmax, match.root()}) {
    edit.note_folded(part, fused);
    edit.erase(part);
  }
  return true;
}

template <IsModel M> auto attention_rules() {
  return rules(rule<"attention", attention>(
      [](const auto& match, Editor& edit) { return fuse_attention(match, edit); }));
}

} // namespace qfuse::detail::fusions
