// One rule for each change of an operator that a node must follow to keep its results. Changes that
// only add types, or attributes whose defaults keep the old meaning, need none.
#pragma once

#include "qfuse/model/opsets/experimental_ops.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse::detail::upgrade {

/// How a model gets to opset 13.
enum class Manner : std::uint8_t {
  exact,
  /// It may end at 14: see `raise`.
  at_least
};

/// The opset of a model, and the one that it is to have.
struct Versions {
  std::int64_t from;
  std::int64_t to;

  [[nodiscard]] bool cross(std::int64_t opset) const { return from < opset && opset <= to; }

  /// An action for a change that came with `opset`. It declines unless these versions cross that.
  template <std::invocable<Editor&, Node> Change>
  [[nodiscard]] auto at(std::int64_t opset, Change change) const {
    return [applies = cross(opset), change](const auto& match, Editor& edit) {
      if (applies) {
        change(edit, match.root());
      }
      return applies;
    };
  }
};

inline constexpr FixedString softmaxes = "Softmax|LogSoftmax|Hardmax";
inline constexpr FixedString reductions =
    "ReduceL1|ReduceL2|ReduceLogSum|ReduceLogSumExp|ReduceMax|"
    "ReduceMean|ReduceMin|ReduceProd|ReduceSumSquare";

/// Whether one of the rules below may have to change or refuse a node of this operator.
inline bool may_change(Op op, Versions versions) {
  const auto changed = [&](std::int64_t opset, std::string_view names) {
    return versions.cross(opset) && OpList(names).set.contains(OpAccess::id(op));
  };
  return (versions.cross(10) && is_experimental(op)) ||
         changed(9, "BatchNormalization|Scan|Upsample|MeanVarianceNormalization") ||
         changed(10, "Slice|TopK|Dropout|Upsample") || changed(11, "Clip|Pad|Resize|Scatter") ||
         changed(12, "Dropout") || changed(13, softmaxes.view()) ||
         changed(13, "Resize|Squeeze|Unsqueeze|ReduceSum|Split") ||
         changed(14, "BatchNormalization") || changed(16, "RoiAlign") ||
         changed(18, reductions.view()) || changed(18, "Split") || changed(19, "AveragePool") ||
         changed(20, "DFT|GridSample") || changed(21, "GroupNormalization");
}

/// Turns an attribute, if it is set, into a constant input. A float takes the type `real`.
inline void move_to_input(Editor& edit, Node node, std::string_view name, std::size_t port,
                          ElementType real = ElementType::float32) {
  for (const Attribute& attribute : node.attributes()) {
    if (auto tensor = attribute.name() == name ? constant_from(attribute) : std::nullopt) {
      // As an attribute an empty list of axes means all of them, and as an input it may mean none.
      if (tensor->size() == 0 && (name == "axes" || name == "split")) {
        edit.remove_attribute(node, name);
        return;
      }
      if (tensor->element_type() == ElementType::float32) {
        if (real == ElementType::unknown) {
          throw ModelError("cannot raise the opset of " + describe(node) + ": its type is unknown");
        }
        tensor = tensor->cast(real);
      }
      edit.set_input(node, port, edit.add_constant(*tensor, label(node) + "/" + std::string(name)));
      edit.remove_attribute(node, name);
      return;
    }
  }
}

/// Upsample and Resize-10 place samples asymmetrically. Nearest rounds down when it enlarges and,
/// in ONNX Runtime, up when it shrinks.
inline void to_resize_11(Editor& edit, Node node, std::int64_t opset) {
  const auto* listed = node.attribute<Floats>("scales");
  const Value scales = listed != nullptr ? edit.add_constant(Tensor::list(*listed)) : node.input(1);
  const bool nearest = node.attribute<std::string>("mode", "nearest") == "nearest";
  const Value roi = opset < 13 ? edit.add_constant(Tensor::list(Floats{}), "roi") : Value{};
  bool shrinks = false;
  if (nearest && node.is("Resize")) {
    const Floats factors =
        scales.constant() != nullptr ? scales.constant()->to_vector<float>() : Floats{};
    shrinks = std::any_of(factors.begin(), factors.end(), [](float factor) { return factor < 1; });
    if (factors.empty() || (shrinks && std::any_of(factors.begin(), factors.end(),
                                                   [](float factor) { return factor > 1; }))) {
      // Either rounding is needed, by axis: enlarge first, then shrink.
      const Value one = edit.add_constant(Tensor::scalar(1.0F));
      Value result = node.input(0);
      for (const bool down : {false, true}) {
        result =
            edit.add("Resize", {result, roi, edit.add(down ? Op("Min") : Op("Max"), {scales, one})},
                     {{"coordinate_transformation_mode", "asymmetric"},
                      {"nearest_mode", down ? "ceil" : "floor"}});
      }
      edit.replace(node, result);
      return;
    }
  }
  edit.replace(node, edit.add("Resize", {node.input(0), roi, scales},
                              {{"mode", nearest ? "nearest" : "linear"},
                               {"coordinate_transformation_mode", "asymmetric"},
                               {"nearest_mode", shrinks ? "ceil" : "floor"}}));
}

/// Resize-11 needs its `roi` and `scales`, if only as empty tensors. Later they are left out.
inline void drop_empty_inputs(Editor& edit, Node node) {
  for (std::size_t port = 1; port < node.input_count(); ++port) {
    if (node.input(port).extent(0) == 0) {
      edit.set_input(node, port, {});
    }
  }
}

/// Without `allowzero`, Reshape takes a 0 to mean its input's extent. That is right for the axes
/// that a Flatten at `axis` keeps, and for any other that cannot be empty.
inline bool needs_allowzero(Value x, std::int64_t axis) {
  axis += axis < 0 ? x.rank() : 0;
  bool needs = x.rank() == dynamic;
  for (std::int64_t other = axis == 1 ? 2 : axis == 0 ? 0 : 1; other < x.rank(); ++other) {
    needs = needs || x.extent(other) <= 0;
  }
  return needs;
}

inline bool is_on_last_axis(Node softmax) {
  const auto axis = softmax.attribute<std::int64_t>("axis", 1);
  return axis == -1 || (softmax.input(0).rank() != dynamic && axis == softmax.input(0).rank() - 1);
}

/// x with each extent of 0 padded to 1.
inline Value add_nonempty(Editor& edit, Value x, Value shape) {
  const Value missing =
      edit.add("Sub", {edit.add("Max", {shape, edit.add_constant(Tensor::list({1}))}), shape});
  const Value none = edit.add("Sub", {shape, shape});
  return edit.add("Pad", {x, edit.add("Concat", {none, missing}, {{"axis", 0}})});
}

/// Softmax-11 works on all axes from `axis` on together; Softmax-13 on that axis alone. Returns
/// whether the result uses `allowzero`, of opset 14. If it may not, it never reshapes an empty
/// tensor, and an Expand takes the padding off again.
inline bool to_softmax_13(Editor& edit, Node node, Manner manner) {
  const bool may_use_14 = manner == Manner::at_least;
  const auto axis = node.attribute<std::int64_t>("axis", 1);
  if (is_on_last_axis(node)) {
    edit.set_attribute(node, {"axis", axis});
    return false;
  }
  const bool may_be_empty = needs_allowzero(node.input(0), axis);
  const Value shape = may_be_empty && !may_use_14 ? edit.add("Shape", {node.input(0)}) : Value{};
  const Value x = shape ? add_nonempty(edit, node.input(0), shape) : node.input(0);
  const Value rows =
      edit.add(node.op(), {edit.add("Flatten", {x}, {{"axis", axis}})}, {{"axis", -1}});
  edit.rename(rows.producer(), node.name());
  const bool allows = may_be_empty && may_use_14;
  const Value result = edit.add("Reshape", {rows, edit.add("Shape", {x})},
                                allows ? Attributes{{"allowzero", 1}} : Attributes{});
  edit.replace(node.output(), shape ? edit.add("Expand", {result, shape}) : result);
  return allows;
}

/// From opset 10 the mask is boolean, and from 12 the ratio is an input.
inline void raise_dropout(Editor& edit, Node node, Versions versions) {
  if (node.output(1).use_count() != 0) {
    if (versions.cross(10)) {
      refuse(node, "its mask is used, and later has another type");
    }
    // Outside training ONNX Runtime's mask is all false, and from opset 12 all true.
    const Tensor none = Tensor::list({0}).cast(ElementType::boolean);
    edit.replace(node.output(1), edit.add("ConstantOfShape", {edit.add("Shape", {node.input(0)})},
                                          {{"value", none}}));
  }
  if (node.output(1)) {
    edit.set_type(node.output(1), {ElementType::boolean, node.output().shape()});
  }
  if (versions.cross(12)) {
    move_to_input(edit, node, "ratio", 1);
  }
}

/// Returns whether the result needs opset 14.
template <IsModel M> bool raise_up_to_13(M& model, Versions v, Manner manner) {
  bool uses_14 = false;
  const auto to_input = [](const char* name) {
    return [name](Editor& edit, Node node) { move_to_input(edit, node, name, 1); };
  };
  const auto no_later_form = [](const char* why) {
    return [why](Editor& /*edit*/, Node node) { refuse(node, why); };
  };
  const auto steps = rules(
      rule<"batch-norm-9", op<"BatchNormalization">>(
          v.at(9,
               [](Editor& edit, Node node) {
                 if (node.attribute<std::int64_t>("spatial", 1) != 1) {
                   refuse(node, "spatial=0 has no later form");
                 }
                 edit.remove_attribute(node, "spatial");
               })),
      rule<"scan-9", op<"Scan">>(v.at(9, no_later_form("its batch axis has no later form"))),
      rule<"slice-10", op<"Slice">>(v.at(10,
                                         [](Editor& edit, Node node) {
                                           move_to_input(edit, node, "starts", 1);
                                           move_to_input(edit, node, "ends", 2);
                                           move_to_input(edit, node, "axes", 3);
                                         })),
      rule<"top-k-10", op<"TopK">>(v.at(
          10,
          [](Editor& edit, Node node) {
            edit.set_input(node, 1,
                           edit.add_constant(Tensor::list({node.attribute<std::int64_t>("k", 0)})));
            edit.remove_attribute(node, "k");
          })),
      rule<"dropout-12", op<"Dropout">>(v.at(
          v.cross(10) ? 10 : 12, [v](Editor& edit, Node node) { raise_dropout(edit, node, v); })),
      rule<"clip-11", op<"Clip">>(
          v.at(11,
               [](Editor& edit, Node node) {
                 move_to_input(edit, node, "min", 1, node.input(0).element_type());
                 move_to_input(edit, node, "max", 2, node.input(0).element_type());
               })),
      rule<"pad-11", op<"Pad">>(v.at(11,
                                     [](Editor& edit, Node node) {
                                       move_to_input(edit, node, "pads", 1);
                                       move_to_input(edit, node, "value", 2,
                                                     node.input(0).element_type());
                                     })),
      rule<"resize-11", op<"Upsample|Resize">>(
          v.at(11, [v](Editor& edit, Node node) { to_resize_11(edit, node, v.to); })),
      rule<"upsample-10", op<"Upsample">>(
          v.at(10,
               [](Editor& edit, Node node) {
                 move_to_input(edit, node, "scales", 1);
                 edit.replace(node, edit.add("Resize", node.inputs(), node.attributes()));
               })),
      rule<"upsample-9", op<"Upsample">>(v.at(9, to_input("scales"))),
      rule<"resize-13",
           op<"Resize", attribute<"coordinate_transformation_mode", "tf_half_pixel_for_nn">>>(
          v.at(13, no_later_form("tf_half_pixel_for_nn has no later form"))),
      rule<"resize-inputs-13", op<"Resize">>(v.at(13, drop_empty_inputs)),
      rule<"scatter-11", op<"Scatter">>(
          v.at(11,
               [](Editor& edit, Node node) {
                 edit.replace(node, edit.add("ScatterElements", node.inputs(), node.attributes()));
               })),
      rule<"softmax-13", op<softmaxes>>(
          v.at(13, [&](Editor& edit,
                       Node node) { uses_14 = to_softmax_13(edit, node, manner) || uses_14; })),
      rule<"axes-13", op<"Squeeze|Unsqueeze|ReduceSum">>(v.at(13, to_input("axes"))),
      rule<"split-13", op<"Split">>(v.at(13, to_input("split"))));
  rewrite(model.graph, steps, {.once = true});
  return uses_14;
}

/// GroupNormalization-18 has a scale and a bias for each group, and 21 for each channel.
inline void to_group_norm_21(Editor& edit, Node node) {
  const Value x = node.input(0);
  const auto groups = node.attribute<std::int64_t>("num_groups", 0);
  if (groups <= 0 || (x.extent(1) != dynamic && x.extent(1) % groups != 0)) {
    refuse(node, "its channels cannot be divided into num_groups");
  }
  const auto list = [&](std::int64_t one) { return edit.add_constant(Tensor::list({one})); };
  for (std::size_t port = 1; port <= 2 && x.extent(1) != groups; ++port) {
    const Value repeats =
        x.extent(1) != dynamic
            ? list(x.extent(1) / groups)
            : edit.add("Div", {edit.add("Shape", {x}, {{"start", 1}, {"end", 2}}), list(groups)});
    const Value column = edit.add("Unsqueeze", {node.input(port), list(1)});
    const Value table = edit.add("Expand", {column, repeats});
    edit.set_input(node, port, edit.add("Reshape", {table, list(-1)}));
  }
  // The default would round the statistics to float32.
  if (x.element_type() == ElementType::float64) {
    edit.set_attribute(node, {"stash_type", static_cast<int>(ElementType::float64)});
  }
}

inline bool counts_uneven_padding(Node pool) {
  const Ints pads = pool.attribute_or("pads", Ints{});
  return pool.attribute_or("count_include_pad", 0) != 0 && pool.attribute_or("ceil_mode", 0) == 0 &&
         std::ranges::adjacent_find(pads, std::not_equal_to()) != pads.end();
}

/// AveragePool(x, pads) = AveragePool(Pad(x, pads)). From opset 19, ONNX Runtime before 1.32 counts
/// uneven padding wrongly.
inline void pad_apart(Editor& edit, Node pool) {
  Ints pads = pool.attribute_or("pads", Ints{});
  pads.insert(pads.begin() + std::ssize(pads) / 2, 2, 0);
  pads.insert(pads.begin(), 2, 0);
  edit.insert_before(pool, 0, "Pad", {edit.add_constant(Tensor::list(std::move(pads)), "pads")});
  edit.remove_attribute(pool, "pads");
  edit.remove_attribute(pool, "count_include_pad");
  // This also keeps the runtime from folding the Pad back in.
  edit.set_attribute(pool, {"auto_pad", "VALID"});
}

/// `num_outputs` must not exceed the extent, so the parts of an axis that may be empty get sizes.
inline void state_equal_parts(Editor& edit, Node split) {
  const Value x = split.input(0);
  const auto axis = split.attribute<std::int64_t>("axis", 0);
  const auto count = static_cast<std::int64_t>(split.output_count());
  if (x.extent(axis) > 0) {
    edit.replace(split, edit.add_node("Split", {x}, split.output_count(),
                                      {{"axis", axis}, {"num_outputs", count}}));
    return;
  }
  const auto list = [&](Ints numbers) {
    return edit.add_constant(Tensor::list(std::move(numbers)));
  };
  const Value extents =
      edit.add("Gather", {edit.add("Shape", {x}), list(Ints(split.output_count(), axis))});
  edit.replace(split, edit.add_node("Split", {x, edit.add("Div", {extents, list({count})})},
                                    split.output_count(), {{"axis", axis}}));
}

template <IsModel M> void raise_beyond_13(M& model, Versions v) {
  const auto steps = rules(
      rule<"batch-norm-14", op<"BatchNormalization">>(v.at(14,
                                                           [](Editor& /*edit*/, Node node) {
                                                             if (node.output_count() > 1) {
                                                               refuse(node,
                                                                      "it is in training mode");
                                                             }
                                                           })),
      rule<"roi-align-16", op<"RoiAlign">>(
          v.at(16,
               [](Editor& edit, Node node) {
                 edit.set_attribute(node, {"coordinate_transformation_mode", "output_half_pixel"});
               })),
      rule<"axes-18", op<reductions>>(
          v.at(18, [](Editor& edit, Node node) { move_to_input(edit, node, "axes", 1); })),
      rule<"split-18", op<"Split", input<1, absent>>>(v.at(18, state_equal_parts)),
      rule<"average-pool-19", op<"AveragePool", where<counts_uneven_padding>>>(v.at(19, pad_apart)),
      // The default axis was 1, and is then -2.
      rule<"dft-20", op<"DFT">>(v.at(20,
                                     [](Editor& edit, Node node) {
                                       edit.set_attribute(
                                           node, {"axis", node.attribute<std::int64_t>("axis", 1)});
                                       move_to_input(edit, node, "axis", 2);
                                     })),
      // "bilinear" and "bicubic" become "linear" and "cubic".
      rule<"grid-sample-20", op<"GridSample">>(
          v.at(20,
               [](Editor& edit, Node node) {
                 if (const auto mode = node.attribute<std::string>("mode", "");
                     mode.starts_with("bi")) {
                   edit.set_attribute(node, {"mode", mode.substr(2)});
                 }
               })),
      rule<"group-norm-21", op<"GroupNormalization">>(v.at(21, to_group_norm_21)));
  rewrite(model.graph, steps, {.once = true});
}

} // namespace qfuse::detail::upgrade
