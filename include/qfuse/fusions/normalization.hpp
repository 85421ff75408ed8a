// LayerNorm and RMSNorm: first the bare operator, then its scale and bias, then the Add before it.
#pragma once

#include "qfuse/fusions/parts.hpp"
#include "qfuse/model/model.hpp"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace qfuse::detail::fusions {

template <FixedString Reduction, Pattern P>
using over_last_axis = op<Reduction, P, parameter<"axes", -1>, parameter<"keepdims", 1>>;

/// Whether a node divides a sum over the last axis by the number of its terms.
inline bool divides_by_count(Node node) {
  const bool sum_is_first = node.input(0).constant() == nullptr;
  const double given = number_in(node.input(sum_is_first ? 1 : 0));
  const auto count =
      static_cast<double>(node.input(sum_is_first ? 0 : 1).producer().input(0).extent(-1));
  return count > 0 && std::abs((node.is("Div") ? given / count : given * count) - 1) < 1e-6;
}

template <Pattern P>
using mean = one_of<over_last_axis<"ReduceMean", P>,
                    all_of<one_of<op<"Div", over_last_axis<"ReduceSum", P>, number>,
                                  times<over_last_axis<"ReduceSum", P>, number>>,
                           any_op<where<divides_by_count, "a mean">>>>;

template <FixedString Name, Pattern P = any>
using squared = one_of<op<"Pow", as<Name, P>, splat<2>>, op<"Mul", as<Name, P>, as<Name>>>;

/// √(variance + epsilon), and its inverse.
template <Pattern Variance> struct Deviation {
  using spread = plus<Variance, as<"epsilon", number>>;
  using root = op<"Sqrt", spread>;
  using inverse =
      one_of<op<"Reciprocal", root>, op<"Div", splat<1>, root>, op<"Pow", spread, splat<-0.5>>>;
};

/// v / √(mean(v²) + epsilon), where v matches P and is captured as `Name`.
template <FixedString Name, Pattern P> struct Normalized : Deviation<mean<squared<Name>>> {
  using type = shaped_like_x<one_of<op<"Div", as<Name, P>, typename Normalized::root>,
                                    times<as<Name, P>, typename Normalized::inverse>>>;
};

inline bool is_mean_of(Value value, Value x) {
  const auto found = match<mean<as<"x">>>(value.producer());
  return found && (*found)["x"_c] == x;
}

inline bool is_centred(Value value, Value x) {
  const Node sub = value.producer();
  return sub.is("Sub") && sub.input(0) == x && is_mean_of(sub.input(1), x);
}

/// mean((x - mean(x))²), or mean(x²) - mean(x)², which may be clamped at zero.
inline bool is_variance_of(Value value, Value x) {
  if (const auto found = match<mean<squared<"v">>>(value.producer())) {
    return is_centred((*found)["v"_c], x);
  }
  using difference = op<"Sub", mean<squared<"v">>, squared<"m">>;
  const auto found = match<
      one_of<difference, op<"Relu", difference>, op<"Max", either_order<difference, splat<0>>>>>(
      value.producer());
  return found && (*found)["v"_c] == x && is_mean_of((*found)["m"_c], x);
}

/// The parts of k = scale / √(variance(x) + epsilon), where the scale may be missing.
struct NormFactor {
  Value scale;
  Value epsilon;

  static std::optional<NormFactor> of(Value k, Value x) {
    using inverse = Deviation<as<"variance">>::inverse;
    const auto found = match<one_of<inverse, times<inverse, as<"scale", constant>>>>(k.producer());
    if (!found || !is_variance_of((*found)["variance"_c], x)) {
      return std::nullopt;
    }
    return NormFactor{(*found)["scale"_c].value_or(Value{}), (*found)["epsilon"_c]};
  }
};

inline Value ones_for(Editor& edit, Value x) {
  const Tensor ones = Tensor::list(Floats(static_cast<std::size_t>(x.extent(-1)), 1));
  return edit.add_constant(ones.cast(x.element_type()));
}

inline bool fuse_norm(Editor& edit, const MatchedNodes& match, Op norm, Value x, Value epsilon) {
  if (const std::int64_t opset = norm == "LayerNormalization" ? 17 : 23;
      edit.graph().opset() < opset) {
    return edit.decline(needs_opset(opset));
  }
  edit.fuse(match, norm, {x, ones_for(edit, x)}, {{"axis", -1}, {"epsilon", number_in(epsilon)}});
  return true;
}

/// Whether a constant has one number for each channel of x, and broadcasts nothing else.
inline bool is_per_channel(Value x, Value constant) {
  return constant.rank() <= x.rank() && constant.extent(-1) == x.extent(-1) &&
         std::cmp_equal(constant.constant()->size(), x.extent(-1));
}

inline Value as_vector(Editor& edit, Value constant) {
  return constant.rank() == 1
             ? constant
             : edit.add_constant(constant.constant()->reshaped({constant.extent(-1)}));
}

/// Keras and Flax fold the scale into the factor k. `scale` and `bias` may be null.
inline bool fuse_factored_norm(Editor& edit, Node root, Value x, Value k, Value bias) {
  const std::optional<NormFactor> factor = NormFactor::of(k, x);
  const auto fits = [x](Value constant) { return !constant || is_per_channel(x, constant); };
  if (!factor || !fits(factor->scale) || !fits(bias) || !have_same_shape(x, root.output())) {
    return false;
  }
  if (edit.graph().opset() < 17) {
    return edit.decline(needs_opset(17));
  }
  std::vector<Value> inputs = {x,
                               factor->scale ? as_vector(edit, factor->scale) : ones_for(edit, x)};
  if (bias) {
    inputs.push_back(as_vector(edit, bias));
  }
  edit.replace(root, edit.add("LayerNormalization", inputs,
                              {{"axis", -1}, {"epsilon", number_in(factor->epsilon)}}));
  return true;
}

inline bool has_one_output(Node node) { return node.output_count() == 1; }

template <FixedString Ops, Pattern... Parts>
using norm =
    as<"norm", op<Ops, Parts..., parameter<"axis", -1>, where<has_one_output, "one output">>>;

template <Pattern P> using per_channel = such_that<P, is_per_channel, "x", "channels">;

inline void fuse_skip(Editor& edit, Node norm, Node add) {
  std::vector<Value> inputs = {add.input(0), add.input(1), norm.input(1)};
  if (norm.input(2)) {
    inputs.push_back(norm.input(2));
  }
  const bool sum_is_used = add.output().use_count() > 1;
  const Node fused = edit.add_node(
      norm.is("RMSNormalization") ? Op("com.microsoft::SkipSimplifiedLayerNormalization")
                                  : Op("com.microsoft::SkipLayerNormalization"),
      inputs, sum_is_used ? 4 : 1, {{"epsilon", norm.attribute_or("epsilon", 1e-5)}});
  edit.replace(norm, fused.output());
  if (sum_is_used) {
    edit.omit(fused.output(1));
    edit.omit(fused.output(2));
    edit.replace(add.output(), fused.output(3));
  }
  edit.note_folded(add, fused);
}

/// Whether the fused operator takes these: two summands of one shape, and a vector of their type.
inline bool fits_skip(Value x, Value skip, Node norm) {
  const auto is_vector = [&](Value value) {
    return value.rank() == 1 && value.extent(0) == x.extent(-1) &&
           value.element_type() == x.element_type();
  };
  return have_same_shape(x, skip) && is_vector(norm.input(1)) &&
         (!norm.input(2) || is_vector(norm.input(2)));
}

template <IsModel M> auto normalization_rules() {
  using x = as<"x", all_of<real, fixed_width>>;
  using channels = as<"channels", constant>;
  using centred = op<"Sub", x, mean<as<"x">>>;
  using shift = one_of<op<"Sub", as<"bias", constant>, times<as<"mean">, as<"k">>>,
                       times<op<"Neg", as<"mean">>, as<"k">>,
                       plus<times<op<"Neg", as<"mean">>, as<"k">>, as<"bias", constant>>>;
  using unscaled = norm<"LayerNormalization|RMSNormalization", x, splat<1>>;
  using unshifted = norm<"LayerNormalization", x, any>;
  return rules(
      // (x - mean(x)) / √(variance(x) + epsilon)
      rule<"layer-norm", Normalized<"centred", centred>::type>([](const auto& match, Editor& edit) {
        return fuse_norm(edit, match, "LayerNormalization", match["x"_c], match["epsilon"_c]);
      }),
      // (x - mean(x)) k, as Flax writes it
      rule<"flax-layer-norm", times<op<"Sub", x, as<"mean">>, as<"k">>>(
          [](const auto& match, Editor& edit) {
            return is_mean_of(match["mean"_c], match["x"_c]) &&
                   fuse_factored_norm(edit, match.root(), match["x"_c], match["k"_c], {});
          }),
      // x k + (bias - mean(x) k), as Keras writes it
      rule<"keras-layer-norm", plus<times<x, as<"k">>, shift>>([](const auto& match, Editor& edit) {
        return is_mean_of(match["mean"_c], match["x"_c]) &&
               fuse_factored_norm(edit, match.root(), match["x"_c], match["k"_c],
                                  match["bias"_c].value_or(Value{}));
      }),
      // x / √(mean(x²) + epsilon)
      rule<"rms-norm", Normalized<"x", all_of<real, fixed_width,
                                              none_of<op<"Sub", as<"u">, mean<as<"u">>>>>>::type>(
          [](const auto& match, Editor& edit) {
            return fuse_norm(edit, match, "RMSNormalization", match["x"_c], match["epsilon"_c]);
          }),
      // Norm(x, 1) * scale = Norm(x, scale)
      rule<"norm-scale", per_channel<times<single_use<unscaled>, channels>>>(
          [](const auto& match, Editor& edit) {
            const Node bare = match["norm"_c];
            edit.fuse(match, bare.op(), {match["x"_c], as_vector(edit, match["channels"_c])},
                      bare.attributes());
          }),
      // LayerNorm(x, scale) + bias = LayerNorm(x, scale, bias)
      rule<"norm-bias", per_channel<plus<single_use<unshifted>, channels>>>(
          [](const auto& match, Editor& edit) {
            const Node bare = match["norm"_c];
            edit.fuse(match, bare.op(),
                      {match["x"_c], bare.input(1), as_vector(edit, match["channels"_c])},
                      bare.attributes());
          }));
}

/// Norm(x + skip) = SkipNorm(x, skip), which also gives the sum
template <IsModel M> auto skip_rule() {
  using x = as<"x", all_of<real, fixed_width>>;
  using summed = as<"add", op<"Add", all_of<x, rank<2, 3>>, as<"skip">>>;
  using skipped = norm<"LayerNormalization|RMSNormalization", summed, more_inputs>;
  return rules(rule<"skip-norm", such_that<skipped, fits_skip, "x", "skip", "norm">>(
      [](const auto& match, Editor& edit) { fuse_skip(edit, match["norm"_c], match["add"_c]); }));
}

} // namespace qfuse::detail::fusions
