// ONNX Runtime runs integer convolutions channels-last, and pushes the Transposes that this takes
// through the operators after them. These rules keep it from those that it then gets wrong.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace qfuse::detail::onnxruntime_rewrites {

using namespace pattern;

/// A list with `groups` entries for each of `axes` as one for every axis, with `neutral` for the
/// others.
template <Element T>
Tensor for_every_axis(const Tensor& list, const Ints& axes, std::int64_t rank, std::size_t groups,
                      T neutral) {
  const auto count = static_cast<std::size_t>(rank);
  std::vector<T> whole(groups * count, neutral);
  for (std::size_t i = 0; i < groups * axes.size(); ++i) {
    const std::int64_t axis = axes[i % axes.size()];
    whole.at(i / axes.size() * count + static_cast<std::size_t>(axis < 0 ? axis + rank : axis)) =
        list.at<T>(i);
  }
  return Tensor::list(std::move(whole));
}

inline bool is_filled_list(Value value) { return value.constant()->size() != 0; }
using list = all_of<constant, where<is_filled_list>>;
using image = rank<3, 8>;

using resize_by_axes =
    op<"Resize", image, absent, as<"scales", list>, more_inputs, has_attribute<"axes">>;
using pad_by_axes = op<"Pad", image, as<"pads", list>, absent_or<any>, as<"axes", list>>;

using misplaced_by_layout =
    all_of<one_of<op<"Resize", one_of<has_attribute<"axes">, attribute<"mode", "cubic">,
                                      attribute<"antialias", 1>>>,
                  op<"Pad", input<3, any>>>,
           none_of<input<0, op<"Reshape", op<"Flatten">, any>>>>;

/// x = Reshape(Flatten(x), Shape(x)), which copies nothing, and which no Transpose passes.
inline void stop_transposes(Editor& edit, Node node) {
  const Value x = node.input(0);
  const Value same = edit.add("Reshape", {edit.add("Flatten", {x}), edit.add("Shape", {x})});
  edit.rename(same, label(node) + "/channels_first");
  edit.set_type(same, x.type());
  edit.set_input(node, 0, same);
}

template <IsModel M> void guard_layout(M& model) {
  const auto is_integer_image = [](Node node) {
    return match<op<"Conv|AveragePool|GlobalAveragePool", input<0, op<"DequantizeLinear">>>>(node)
        .has_value();
  };
  if (std::ranges::none_of(model.graph.nodes(), is_integer_image)) {
    return;
  }
  const auto guards = rules(
      rule<"resize-every-axis", resize_by_axes>([](const auto& match, Editor& edit) {
        const Node node = match.root();
        const Value scales = match["scales"_c];
        const Tensor whole = for_every_axis(*scales.constant(), *node.attribute<Ints>("axes"),
                                            node.input(0).rank(), 1, 1.0F);
        edit.set_input(node, 2, edit.add_constant(whole, scales.name()));
        edit.remove_attribute(node, "axes");
      }),
      rule<"pad-every-axis", pad_by_axes>([](const auto& match, Editor& edit) {
        const Node node = match.root();
        const Value pads = match["pads"_c];
        const Value axes = match["axes"_c];
        const Tensor whole =
            for_every_axis(*pads.constant(), axes.constant()->to_vector<std::int64_t>(),
                           node.input(0).rank(), 2, std::int64_t{0});
        std::vector<Value> inputs = {node.input(0), edit.add_constant(whole, pads.name())};
        if (node.input(2)) {
          inputs.push_back(node.input(2));
        }
        edit.replace(node, edit.add("Pad", inputs, node.attributes()));
      }),
      rule<"channels-first", misplaced_by_layout>(
          [](const auto& match, Editor& edit) { stop_transposes(edit, match.root()); }));
  rewrite(model.graph, guards, {.bodies = false});
}

} // namespace qfuse::detail::onnxruntime_rewrites
