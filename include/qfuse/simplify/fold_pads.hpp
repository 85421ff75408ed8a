// Moves a Pad into the `pads` of the Conv or pool that reads it.
#pragma once

#include "qfuse/ops/operands.hpp"
#include "qfuse/simplify/rounds.hpp"

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <string>

namespace qfuse::detail {
namespace padding {

using namespace pattern;

/// The number with which a Pad of mode "constant" fills.
inline std::optional<double> fill_of(Node pad) {
  if (!pad.input(2)) {
    return pad.attribute<float>("value", 0);
  }
  const Tensor* given = pad.input(2).constant();
  return given != nullptr && given->size() == 1 && is_numeric(given->element_type())
             ? std::optional(given->at<double>(0))
             : std::nullopt;
}

/// The amounts in the form of a layer's `pads`, if the Pad only adds, and only to spatial axes.
inline std::optional<Ints> spatial_pads(Node pad) {
  constexpr std::int64_t most = 1 << 20;
  const auto pads = list_operand(pad, "pads", 1);
  if (!pads || pads->size() % 2 != 0) {
    return std::nullopt;
  }
  const std::int64_t count = std::ssize(*pads) / 2;
  const std::int64_t rank = pad.input(3) ? pad.input(0).rank() : count;
  const auto axes = normal_axes(list_operand(pad, "axes", 3, consecutive(count)), rank);
  if (!axes || std::ssize(*axes) != count || rank < 3) {
    return std::nullopt;
  }
  Ints spatial(2 * (rank - 2));
  for (std::int64_t i = 0; i < 2 * count; ++i) {
    const std::int64_t axis = (*axes)[i % count] - 2;
    const std::int64_t amount = (*pads)[i];
    if (amount < 0 || amount > (axis < 0 ? 0 : most)) {
      return std::nullopt;
    }
    if (axis >= 0) {
      spatial[i / count * (rank - 2) + axis] = amount;
    }
  }
  return spatial;
}

/// Whether a layer's own padding would act as the Pad's number does. MaxPool's never wins, which
/// zero does not either where no element is negative.
inline bool fills_alike(Node pad, Node layer) {
  const auto fill = fill_of(pad);
  if (layer.is("MaxPool")) {
    const bool never_negative = match<op<"Relu|Sigmoid|Abs">>(pad.input(0).producer()).has_value();
    return fill && *fill <= (never_negative ? 0 : std::numeric_limits<float>::lowest()) &&
           (never_negative || pad.input(0).element_type() != ElementType::float64);
  }
  return fill == 0 && (layer.is("Conv") || all_equal(layer.attribute<Ints>("pads", {}), 0) ||
                       layer.attribute<std::int64_t>("count_include_pad", 0) != 0);
}

inline bool fold(Editor& edit, Node pad, Node layer) {
  auto pads = spatial_pads(pad);
  if (!pads || layer.opset() < 7) {
    return false;
  }
  const Ints own = layer.attribute<Ints>("pads", Ints(pads->size()));
  const Ints kernel = layer.attribute<Ints>("kernel_shape", {});
  const bool pools = !layer.is("Conv");
  if (own.size() != pads->size() || (pools && 2 * kernel.size() != own.size()) ||
      (layer.attribute<std::string>("auto_pad", "") == "VALID" && !all_equal(own, 0))) {
    return false;
  }
  for (std::size_t i = 0; i < own.size(); ++i) {
    // Runtimes refuse a pool with a window that holds nothing but padding.
    if (own[i] < 0 || own[i] >= (pools ? kernel[i % kernel.size()] - (*pads)[i] : 1 << 30)) {
      return false;
    }
    (*pads)[i] += own[i];
  }
  // From opset 19, ONNX Runtime counts the padding at the end of one axis by that of another.
  if (layer.is("AveragePool") && layer.opset() >= 19 && !all_equal(*pads, pads->front())) {
    return false;
  }
  edit.note_folded(pad, layer);
  edit.set_input(layer, 0, pad.input(0));
  edit.remove_attribute(layer, "auto_pad");
  edit.set_attribute(layer, {"pads", *pads});
  if (layer.is("AveragePool")) {
    edit.set_attribute(layer, {"count_include_pad", 1});
  }
  return true;
}

/// With `ceil_mode` padding decides whether there is a last window, and MaxPool's indices count it.
inline bool has_plain_windows(Node pool) {
  return pool.attribute<std::int64_t>("ceil_mode", 0) == 0 && has_one_result(pool) &&
         all_equal(pool.attribute<Ints>("dilations", {}), 1);
}

/// Behind a DequantizeLinear, the layer would become one that a runtime runs on integers.
using constant_pad = op<"Pad", all_of<any, none_of<op<"DequantizeLinear", more_inputs>>>,
                        more_inputs, default_attribute<"mode", "constant">>;

using padded_layer = such_that<
    all_of<as<"layer", op<"Conv|AveragePool|MaxPool", as<"pad", constant_pad>, more_inputs>>,
           one_of<op<"Conv", more_inputs>, any_op<where<has_plain_windows>>>,
           one_of<default_attribute<"auto_pad", "NOTSET">, attribute<"auto_pad", "VALID">>>,
    fills_alike, "pad", "layer">;

/// Conv(Pad(x, p), pads = q) = Conv(x, pads = p + q)
inline constexpr auto folding_rule = rule<"fold-pad", padded_layer>(
    [](const auto& match, Editor& edit) { return fold(edit, match["pad"_c], match.root()); });

} // namespace padding

template <IsModel M> RewriteReport fold_pads(M& model) {
  return rewrite(model.graph, padding::folding_rule);
}

} // namespace qfuse::detail
