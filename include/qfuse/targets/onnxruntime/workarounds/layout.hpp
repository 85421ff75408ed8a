// ONNX Runtime runs integer convolutions channels-last, and pushes the Transposes that this takes
// through the operators after them. These rules keep it from those that it then gets wrong.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/shapes/doubtful_shapes.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace layout {

using namespace pattern;

/// A constant input with `groups` entries for each of `axes`, as one for every axis with `neutral`
/// for the others. Nothing if the two do not fit.
template <Element T>
std::optional<Tensor> for_every_axis(Node node, std::size_t port, std::optional<Ints> axes,
                                     std::size_t groups, T neutral) {
  const Tensor& list = *node.input(port).constant();
  axes = normal_axes(std::move(axes), node.input(0).rank());
  if (!axes || axes->empty() || list.size() != groups * axes->size()) {
    return std::nullopt;
  }
  const auto rank = static_cast<std::size_t>(node.input(0).rank());
  std::vector<T> whole(groups * rank, neutral);
  for (std::size_t i = 0; i < list.size(); ++i) {
    const auto axis = static_cast<std::size_t>((*axes)[i % axes->size()]);
    whole[i / axes->size() * rank + axis] = list.at<T>(i);
  }
  return Tensor::list(std::move(whole));
}

inline bool resize_every_axis(Editor& edit, Node node) {
  const auto scales = for_every_axis(node, 2, node.attribute<Ints>("axes", {}), 1, 1.0F);
  if (scales) {
    edit.set_input(node, 2, edit.add_constant(*scales, node.input(2).name()));
    edit.remove_attribute(node, "axes");
  }
  return scales.has_value();
}

inline bool pad_every_axis(Editor& edit, Node node) {
  const auto pads = for_every_axis(node, 1, list_operand(node, "axes", 3), 2, std::int64_t{0});
  if (!pads) {
    return false;
  }
  std::vector<Value> inputs = {node.input(0), edit.add_constant(*pads, node.input(1).name())};
  if (node.input(2)) {
    inputs.push_back(node.input(2));
  }
  edit.replace(node, edit.add("Pad", inputs, node.attributes()));
  return true;
}

/// Its Transpose and the model's may add up to an order in which linear Resize has no kernel.
using passed_through =
    all_of<any_op<>,
           none_of<linear_op,
                   op<"QLinearConv|com.microsoft::QLinearConv|Transpose|Reshape|Flatten|Resize">>>;
using transposed_resize =
    chain<op<"Conv|QLinearConv|com.microsoft::QLinearConv">, through<passed_through>,
          op<"Transpose">, through<passed_through>, op<"Resize", attribute<"mode", "linear">>>;

using misplaced_by_layout = all_of<
    one_of<op<"Resize",
              one_of<has_attribute<"axes">, attribute<"mode", "cubic">, attribute<"antialias", 1>>>,
           op<"Pad", input<3, any>>, transposed_resize>,
    none_of<input<0, one_of<op<"Reshape", op<"Flatten">, any>, op<"Gather", any, rank<1>>>>>>;

/// x = Reshape(Flatten(x), Shape(x)), which copies nothing, and which no Transpose passes. The
/// runtime would fold that Shape to a doubtful extent, so there a Gather copies the whole batch.
inline void stop_transposes(Editor& edit, Node node, bool has_doubtful_shapes) {
  const Value x = node.input(0);
  const Attributes exactly = node.opset() >= 14 ? Attributes{{"allowzero", 1}} : Attributes{};
  const Value same =
      has_doubtful_shapes && is_static(x)
          ? edit.add("Gather", {x, edit.add_constant(Tensor::list(consecutive(x.extent(0))))})
          : edit.add("Reshape", {edit.add("Flatten", {x}), edit.add("Shape", {x})}, exactly);
  edit.rename(same, label(node) + "/channels_first");
  edit.set_type(same, x.type());
  edit.set_input(node, 0, same);
}

inline bool runs_channels_last(Node node) {
  using eight_bit = element<ElementType::uint8, ElementType::int8>;
  using kernel =
      one_of<op<"Conv|AveragePool|GlobalAveragePool|MaxPool", input<0, op<"DequantizeLinear">>>,
             op<"QLinearConv|MaxPool|com.microsoft::QLinearConv|com.microsoft::NhwcMaxPool|"
                "com.microsoft::QLinearAveragePool|com.microsoft::QLinearGlobalAveragePool",
                input<0, eight_bit>>>;
  return match<kernel>(node).has_value();
}

} // namespace layout

/// Gives Resize and Pad a constant list for every axis, in place of one for some `axes`.
template <IsModel M> auto every_axis_rules() {
  using namespace pattern;
  using resize = op<"Resize", any, absent, constant, more_inputs, has_attribute<"axes">>;
  using pad = op<"Pad", any, constant, absent_or<any>, constant>;
  return rules(rule<"resize-every-axis", resize>([](const auto& match, Editor& edit) {
                 return layout::resize_every_axis(edit, match.root());
               }),
               rule<"pad-every-axis", pad>([](const auto& match, Editor& edit) {
                 return layout::pad_every_axis(edit, match.root());
               }));
}

template <IsModel M> RewriteReport spell_out_axes(M& model) {
  return rewrite(model.graph, every_axis_rules<M>());
}

/// Does nothing to a model that has no integer convolution or pool.
template <IsModel M> RewriteReport guard_layout(M& model) {
  if (std::ranges::none_of(model.graph.nodes(), layout::runs_channels_last)) {
    return {};
  }
  const Mandatory guard;
  RewriteReport report = spell_out_axes(model);
  const bool doubts = std::ranges::any_of(model.graph.nodes(), has_doubtful_extent);
  const auto barrier = rule<"channels-first", layout::misplaced_by_layout>(
      [doubts](const auto& match, Editor& edit) {
        layout::stop_transposes(edit, match.root(), doubts);
      });
  return report += rewrite(model.graph, barrier, {.bodies = false});
}

} // namespace qfuse::detail
