// The experimental operators that ONNX dropped at opset 10, in standard operators.
// ONNX Runtime runs them only below opset 10, and its kernels are what defines them here.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse::detail::upgrade {

using namespace pattern;

[[noreturn]] inline void refuse(Node node, std::string_view why) {
  throw ModelError("cannot raise the opset of " + describe(node) + ": " + std::string(why) +
                   "; export the model at a newer opset");
}

inline constexpr FixedString experimental_ops =
    "::Affine|::Crop|::DynamicSlice|::ImageScaler|::ParametricSoftplus|::Scale|::ScaledTanh|"
    "::ConstantFill|::GivenTensorFill|::GRUUnit";

inline bool is_experimental(Op op) {
  bool found = false;
  for_each_name(experimental_ops.view(),
                [&](std::string_view name) { found = found || name == op.name(); });
  return found;
}

inline bool has_untyped_result(Node node) {
  return node.output().element_type() == ElementType::unknown &&
         node.input(0).element_type() != ElementType::unknown;
}

/// onnx infers nothing past these operators, and other steps need the types that follow them.
template <IsModel M> void type_experimental_ops(M& model) {
  using like_its_input =
      op<"::Affine|::Crop|::DynamicSlice|::ImageScaler|::ParametricSoftplus|::Scale|::ScaledTanh|"
         "ThresholdedRelu|MeanVarianceNormalization",
         where<has_untyped_result>>;
  const auto typing =
      rule<"type-experimental", like_its_input>([](const auto& match, Editor& edit) {
        const Node node = match.root();
        Type type = node.input(0).type();
        if (type.shape && (node.is("::Crop") || node.is("::DynamicSlice"))) {
          type.shape->assign(type.shape->size(), dynamic);
        }
        edit.set_type(node.output(), std::move(type));
      });
  while (rewrite(model.graph, typing).total() != 0) {
    infer_shapes(model);
  }
}

/// Numbers in the type of a node's input.
inline Value add_like_input(Editor& edit, Node node, const Tensor& numbers, const char* name) {
  if (!is_floating(node.input(0).element_type())) {
    refuse(node, "its input is not known to be of floats");
  }
  return edit.add_constant(numbers.cast(node.input(0).element_type()), label(node) + "/" + name);
}

/// `x` times one of a node's attributes.
inline Value scaled_by(Editor& edit, Node node, Value x, const char* name) {
  const Tensor factor = Tensor::scalar(node.attribute<float>(name, 1));
  return edit.add("Mul", {x, add_like_input(edit, node, factor, name)});
}

/// scale · x + bias[channel]
inline Value image_scaler(Editor& edit, Node node) {
  const Value scaled = scaled_by(edit, node, node.input(0), "scale");
  const auto bias = node.attribute<Floats>("bias", {});
  if (bias.empty()) {
    return scaled;
  }
  Shape shape(static_cast<std::size_t>(std::max<std::int64_t>(node.input(0).rank(), 4) - 1), 1);
  shape[0] = std::ssize(bias);
  return edit.add("Add", {scaled, add_like_input(edit, node, {shape, bias}, "bias")});
}

/// alpha · x + beta
inline Value affine(Editor& edit, Node node) {
  const Tensor beta = Tensor::scalar(node.attribute<float>("beta", 0));
  const Value scaled = scaled_by(edit, node, node.input(0), "alpha");
  return edit.add("Add", {scaled, add_like_input(edit, node, beta, "beta")});
}

/// alpha · f(beta · x)
inline Value scaled_activation(Editor& edit, Node node) {
  const Op function = node.is("::ScaledTanh") ? Op("Tanh") : Op("Softplus");
  const Value inner = edit.add(function, {scaled_by(edit, node, node.input(0), "beta")});
  return scaled_by(edit, node, inner, "alpha");
}

/// `border` is left, top, right and bottom. `scale`, if set, is the result's height and width.
inline Value crop(Editor& edit, Node node) {
  const auto border = node.attribute<Ints>("border", {});
  const auto size = node.attribute<Ints>("scale", {});
  const auto fit = [](const Ints& list) {
    return std::all_of(list.begin(), list.end(), [](std::int64_t number) {
      return number >= 0 && number <= limits::tensor_elements;
    });
  };
  if (border.size() != 4 || (!size.empty() && size.size() != 2) || !fit(border) || !fit(size)) {
    refuse(node, "its border or its scale is not valid");
  }
  const auto end = [](std::int64_t margin) {
    return margin == 0 ? std::numeric_limits<std::int64_t>::max() : -margin;
  };
  const Ints ends = size.empty() ? Ints{end(border[3]), end(border[2])}
                                 : Ints{border[1] + size[0], border[0] + size[1]};
  return edit.add("Slice",
                  {node.input(0), edit.add_constant(Tensor::list({border[1], border[0]})),
                   edit.add_constant(Tensor::list(ends)), edit.add_constant(Tensor::list({2, 3}))});
}

/// Before opset 9 it has two switches in place of `axes`.
inline Value mean_variance_normalization(Editor& edit, Node node) {
  const Value x = node.input(0);
  const Ints axes =
      node.attribute<std::int64_t>("across_channels", 0) != 0 ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  if (node.attribute<std::int64_t>("normalize_variance", 1) == 0) {
    return edit.add("Sub", {x, edit.add("ReduceMean", {x}, {{"axes", axes}})});
  }
  return edit.add("MeanVarianceNormalization", {x}, {{"axes", axes}});
}

/// The action that replaces a node by what `build` gives for it.
struct Respell {
  Value (*build)(Editor&, Node);

  template <Pattern P> void operator()(const RuleMatch<P>& match, Editor& edit) const {
    edit.replace(match.root(), build(edit, match.root()));
  }
};

template <IsModel M> void replace_experimental_ops(M& model, std::int64_t opset) {
  using switched =
      op<"MeanVarianceNormalization",
         one_of<has_attribute<"across_channels">, has_attribute<"normalize_variance">>>;
  const auto at_9 = rule<"mean-variance-9", switched>(Respell{mean_variance_normalization});
  const auto at_10 = rules(
      rule<"image-scaler", op<"::ImageScaler">>(Respell{image_scaler}),
      rule<"affine", op<"::Affine">>(Respell{affine}),
      rule<"scaled-activation", op<"::ScaledTanh|::ParametricSoftplus">>(
          Respell{scaled_activation}),
      rule<"scale", op<"::Scale">>(Respell{
          [](Editor& edit, Node node) { return scaled_by(edit, node, node.input(0), "scale"); }}),
      rule<"crop", op<"::Crop">>(Respell{crop}),
      rule<"dynamic-slice", op<"::DynamicSlice">>(
          Respell{[](Editor& edit, Node node) { return edit.add("Slice", node.inputs()); }}),
      rule<"other-experimental", op<experimental_ops>>([](const auto& match, Editor& /*edit*/) {
        refuse(match.root(), "it is experimental, and has no later form");
      }));
  if (opset == 9) {
    rewrite(model.graph, at_9, {.once = true});
  } else if (opset > 9) {
    rewrite(model.graph, rules(at_9, at_10), {.once = true});
  }
}

} // namespace qfuse::detail::upgrade
