// Exact rewrites of what the NPU lacks into what it has, and of what it runs in one kernel.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/targets/hard_swish.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::qnn_rewrites {

using namespace pattern;

inline bool is_static(Value value) { return value.shape() && element_count(*value.shape()) > 0; }

using data = all_of<element<ElementType::float32>, where<is_static>, none_of<constant>>;
using parameters = all_of<constant, element<ElementType::float32>>;
using vector = all_of<parameters, rank<1>>;

inline Value reshaped(Editor& edit, Value value, const Shape& shape) {
  return edit.add("Reshape", {value, edit.add_constant(Tensor::list(shape))});
}

inline Value filled(Editor& edit, std::int64_t count, float number) {
  return edit.add_constant(Tensor::list(std::vector(static_cast<std::size_t>(count), number)));
}

/// x scales + shifts, with a number for each channel of a value of this rank
inline Value by_channel(Editor& edit, Value x, std::int64_t rank, const Tensor& scales,
                        const Tensor& shifts) {
  Shape shape(static_cast<std::size_t>(rank - 1), 1);
  shape.front() = scales.shape().front();
  return edit.add("Add", {edit.add("Mul", {x, edit.add_constant(scales.reshaped(shape))}),
                          edit.add_constant(shifts.reshaped(shape))});
}

inline void spell_batch_norm(Editor& edit, Node norm) {
  std::vector<float> scales = norm.input(1).constant()->to_vector<float>();
  std::vector<float> shifts = norm.input(2).constant()->to_vector<float>();
  for (std::size_t i = 0; i < scales.size(); ++i) {
    scales[i] /=
        std::sqrt(norm.input(4).constant()->at<float>(i) + norm.attribute_or("epsilon", 1e-5));
    shifts.at(i) -= scales[i] * norm.input(3).constant()->at<float>(i);
  }
  edit.replace(norm, by_channel(edit, norm.input(0), norm.input(0).rank(), Tensor::list(scales),
                                Tensor::list(shifts)));
}

/// The NPU's own wants a bias of int32, at a scale that follows from its input's.
inline void spell_instance_norm(Editor& edit, Node norm) {
  const Shape shape = norm.input(0).shape().value();
  const std::int64_t pixels = element_count(shape).value() / shape[0] / shape[1];
  const Value even = edit.add("LayerNormalization",
                              {reshaped(edit, norm.input(0), {shape[0], shape[1], pixels}),
                               filled(edit, pixels, 1), filled(edit, pixels, 0)},
                              {{"epsilon", norm.attribute_or("epsilon", 1e-5)}});
  edit.replace(norm, by_channel(edit, reshaped(edit, even, shape), std::ssize(shape),
                                *norm.input(1).constant(), *norm.input(2).constant()));
}

/// As a Gemm it adds its bias before it rounds.
inline void make_gemm(Editor& edit, Node product, Value bias, std::optional<Node> relu, Node last) {
  const Value rows = reshaped(edit, product.input(0), {-1, product.input(1).extent(0)});
  const Value gemm = edit.add("Gemm", {rows, product.input(1), bias});
  edit.rename(gemm.producer(), product.name());
  edit.note_folded(product, gemm.producer());
  edit.replace(last.output(), reshaped(edit, relu ? edit.add("Relu", {gemm}) : gemm,
                                       product.output().shape().value()));
}

inline bool is_bias_of(Value bias, Node product) {
  return bias.extent(0) == product.input(1).extent(1);
}

/// Axes of one element need not move. That takes a window partition or a pixel shuffle of one
/// picture from six axes to five.
inline bool drop_unit_axes(Editor& edit, Node transpose, Node last) {
  const Shape from = transpose.input(0).shape().value();
  Shape kept = from;
  std::erase(kept, 1);
  Ints order;
  for (const std::int64_t axis : *transpose.attribute<Ints>("perm")) {
    if (from.at(static_cast<std::size_t>(axis)) != 1) {
      order.push_back(axis - std::count(from.begin(), from.begin() + axis, 1));
    }
  }
  const Value narrow = reshaped(edit, transpose.input(0).producer().input(0), kept);
  edit.replace(last, reshaped(edit, edit.add("Transpose", {narrow}, {{"perm", order}}),
                              last.output().shape().value()));
  return !kept.empty() && kept.size() < from.size();
}

/// For constant indices, each of which names one element.
inline bool gather_flat(Editor& edit, Node gather) {
  const Shape from = gather.input(0).shape().value();
  const Tensor& indices = *gather.input(1).constant();
  Shape shape = indices.shape();
  if (from.empty() || shape.back() != std::ssize(from)) {
    return false;
  }
  Ints places(indices.size() / from.size());
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::int64_t extent = from[i % from.size()];
    const auto index = indices.at<std::int64_t>(i);
    places[i / from.size()] =
        places[i / from.size()] * extent + (index < 0 ? index + extent : index);
  }
  shape.pop_back();
  edit.replace(gather, edit.add("Gather", {reshaped(edit, gather.input(0), {-1}),
                                           edit.add_constant({shape, std::move(places)})}));
  return true;
}

/// Whether it only repeats each pixel a whole number of times.
inline bool repeats_pixels(Node resize) {
  const Shape from = resize.input(0).shape().value_or(Shape());
  const std::string places = resize.attribute_or("coordinate_transformation_mode", "half_pixel");
  const Tensor* scales = resize.input(2).constant();
  return places.ends_with("half_pixel") &&
         resize.attribute_or("nearest_mode", "round_prefer_floor").starts_with("round") &&
         std::ranges::equal(
             from, resize.output().shape().value_or(Shape()),
             [](std::int64_t in, std::int64_t out) { return in > 0 && out % in == 0; }) &&
         (scales == nullptr || std::ranges::all_of(scales->to_vector<float>(), [](float scale) {
            return scale == std::floor(scale);
          }));
}

/// The NPU takes other pixels than ONNX says, in most forms of a nearest Resize. The same Resize of
/// an axis' indices, which the runtime folds, tells a Gather the right ones.
inline void gather_nearest(Editor& edit, Node resize) {
  const Tensor* scales = resize.input(2).constant();
  const bool has_scales = scales != nullptr && scales->size() != 0;
  Value result = resize.input(0);
  for (std::int64_t axis = 0; axis < resize.input(0).rank(); ++axis) {
    std::vector<float> places(static_cast<std::size_t>(resize.input(0).extent(axis)));
    std::iota(places.begin(), places.end(), 0.0F);
    const std::int64_t extent = resize.output().extent(axis);
    const float scale = has_scales ? scales->at<float>(static_cast<std::size_t>(axis)) : 1;
    if (extent == std::ssize(places) && scale == 1) {
      continue;
    }
    std::vector<Value> inputs = {edit.add_constant(Tensor::list(std::move(places))), {}};
    inputs.resize(has_scales ? 3 : 4);
    inputs.back() = edit.add_constant(has_scales ? Tensor::list(std::vector{scale})
                                                 : Tensor::list(Ints{extent}));
    const Value indices = edit.add("Cast", {edit.add("Resize", inputs, resize.attributes())},
                                   {{"to", static_cast<int>(ElementType::int64)}});
    result = edit.add("Gather", {result, indices}, {{"axis", axis}});
  }
  edit.replace(resize.output(), result);
}

inline bool has_other_arity(Node node) {
  return node.is("Sum") || node.is("Mean") || node.input_count() > 2;
}

inline void make_binary(Editor& edit, Node node) {
  const Op op = node.is("Sum") || node.is("Mean") ? Op("Add") : node.op();
  Value result = node.input(0);
  for (std::size_t port = 1; port < node.input_count(); ++port) {
    result = edit.add(op, {result, node.input(port)});
  }
  const Tensor share = Tensor::scalar(1 / static_cast<float>(node.input_count()));
  edit.replace(node.output(),
               node.is("Mean") ? edit.add("Mul", {result, edit.add_constant(share)}) : result);
}

inline bool is_tiny(Value epsilon) {
  return epsilon.constant() != nullptr && epsilon.constant()->size() == 1 &&
         std::fabs(epsilon.constant()->at<float>(0)) <= 1e-12F;
}

inline bool has_one_result(Node node) { return node.output_count() == 1; }
inline bool lacks_bias(Node norm) { return !norm.input(2) && norm.input(1).rank() == 1; }

inline Tensor selu_gamma(Node selu) {
  return Tensor::scalar(selu.attribute_or("gamma", 1.05070102));
}
inline float selu_alpha(Node selu) { return selu.attribute_or("alpha", 1.67326319); }

template <IsModel M> auto rewriting_rules() {
  using x = as<"x", data>;
  using product =
      as<"product", op<"MatMul", all_of<data, rank<3, 8>>, all_of<parameters, rank<2>>>>;
  using biased = op<"Add", either_order<single_use<product>, as<"bias", vector>>>;
  using layer = one_of<as<"relu", op<"Relu", single_use<biased>>>,
                       all_of<biased, none_of<only_read_by<op<"Relu">>>>>;
  using length = op<"ReduceL2", as<"x">, parameter<"axes", -1>, parameter<"keepdims", 1>>;
  using safe_length = one_of<length, op<"Clip", length, where<is_tiny>, absent_or<none_of<any>>>>;
  using gate =
      op<"HardSigmoid", as<"x">, attribute<"alpha", 1.0F / 6>, default_attribute<"beta", 0.5>>;
  using wide_transpose =
      as<"transpose",
         op<"Transpose", all_of<op<"Reshape">, rank<6, limits::rank>, where<is_static>>,
            has_attribute<"perm">>>;
  using stray_nearest = all_of<
      op<"Resize", data, more_inputs, input<2, absent_or<constant>>,
         default_attribute<"mode", "nearest">,
         default_attribute<"keep_aspect_ratio_policy", "stretch">>,
      data,
      none_of<op<"Resize", has_attribute<"axes">>,
              all_of<op<"Resize", where<repeats_pixels>>, rank<4>>,
              op<"Resize", attribute<"coordinate_transformation_mode", "tf_crop_and_resize">>,
              all_of<op<"Resize", attribute<"coordinate_transformation_mode", "asymmetric">,
                        attribute<"nearest_mode", "floor">>,
                     rank<3, 5>>>>;
  return rules(
      rule<"nearest", stray_nearest>(
          [](const auto& match, Editor& edit) { gather_nearest(edit, match.root()); }),
      preferred(
          rule<"biased-product", such_that<all_of<layer, data>, is_bias_of, "bias", "product">>(
              [](const auto& match, Editor& edit) {
                make_gemm(edit, match["product"_c], match["bias"_c], match["relu"_c], match.root());
              })),
      rule<"wide-product", all_of<product, data, rank<5, 8>>>([](const auto& match, Editor& edit) {
        const Node root = match.root();
        make_gemm(edit, root, filled(edit, root.input(1).extent(1), 0), {}, root);
      }),
      rule<"gemm-term",
           as<"gemm", op<"Gemm", as<"a">, as<"b">, as<"c", all_of<any, none_of<vector>>>,
                         default_attribute<"beta", 1.0>>>,
           op<"Add", op<"Gemm", as<"a">, as<"b">, attributes_of<"gemm">>, as<"c">>>,
      rule<"hard-swish",
           all_of<one_of<spelt_hard_swish<x>, op<"Mul", either_order<x, gate>>>,
                  any_op<in_opset<14>>>,
           op<"HardSwish", as<"x">>>,
      rule<"l2-norm", op<"Div", x, one_of<safe_length, op<"Expand", safe_length, constant>>>,
           op<"LpNormalization", as<"x">, attribute<"axis", -1>>>,
      rule<"norm-bias", op<"LayerNormalization", data, parameters, more_inputs, where<lacks_bias>,
                           where<has_one_result>>>([](const auto& match, Editor& edit) {
        const Node norm = match.root();
        const Value zeros = filled(edit, norm.input(1).extent(0), 0);
        edit.replace(norm,
                     edit.add(norm.op(), {norm.input(0), norm.input(1), zeros}, norm.attributes()));
      }),
      rule<"batch-norm", op<"BatchNormalization", all_of<data, rank<2, 8>>, vector, vector, vector,
                            vector, where<has_one_result>>>(
          [](const auto& match, Editor& edit) { spell_batch_norm(edit, match.root()); }),
      rule<"instance-norm",
           op<"InstanceNormalization", all_of<data, rank<3, 8>>, vector, vector, in_opset<17>>>(
          [](const auto& match, Editor& edit) { spell_instance_norm(edit, match.root()); }),
      rule<"binary", all_of<op<"Sum|Mean|Min|Max", where<has_other_arity>>, data>>(
          [](const auto& match, Editor& edit) { make_binary(edit, match.root()); }),
      rule<"selu", as<"selu", op<"Selu", x>>,
           op<"Mul", op<"Elu", as<"x">, computed_attribute<"alpha", selu_alpha, "selu">>,
              computed_constant<selu_gamma, "selu">>>,
      rule<"softsign", op<"Softsign", x>,
           op<"Div", as<"x">, op<"Add", op<"Abs", as<"x">>, splat<1>>>>,
      rule<"unit-axes", all_of<op<"Reshape", wide_transpose, any>, where<is_static>>>(
          [](const auto& match, Editor& edit) {
            return drop_unit_axes(edit, match["transpose"_c], match.root());
          }),
      rule<"gather-flags", op<"GatherND", all_of<element<ElementType::boolean>, where<is_static>>,
                              constant, default_attribute<"batch_dims", 0>>>(
          [](const auto& match, Editor& edit) { return gather_flat(edit, match.root()); }));
}

} // namespace qfuse::detail::qnn_rewrites
