// Raising a model's opset without changing its results. onnx's own converter drops metadata and
// changes what linear Upsample and Resize compute, so each step is a rule here.
#pragma once

#include "qfuse/model/experimental_ops.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

namespace upgrade {

using namespace pattern;

inline constexpr std::int64_t oldest = 7;
inline constexpr std::int64_t furthest = 19;

/// A node from before the opset that changed its operator.
template <std::int64_t Changed> bool predates(Node node) { return node.opset() < Changed; }
template <std::int64_t Changed, FixedString Names, Pattern... Parts>
using before = op<Names, where<predates<Changed>>, Parts...>;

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
inline void to_resize_13(Editor& edit, Node node) {
  const auto* listed = node.attribute<Floats>("scales");
  const Value scales = listed != nullptr ? edit.add_constant(Tensor::list(*listed)) : node.input(1);
  const bool nearest = node.attribute<std::string>("mode", "nearest") == "nearest";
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
            edit.add("Resize", {result, {}, edit.add(down ? Op("Min") : Op("Max"), {scales, one})},
                     {{"coordinate_transformation_mode", "asymmetric"},
                      {"nearest_mode", down ? "ceil" : "floor"}});
      }
      edit.replace(node, result);
      return;
    }
  }
  edit.replace(node, edit.add("Resize", {node.input(0), {}, scales},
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

/// Softmax-11 works on all axes from `axis` on together; Softmax-13 on that axis alone. Returns the
/// opset that the result needs.
inline std::int64_t to_softmax_13(Editor& edit, Node node) {
  const Value x = node.input(0);
  const auto axis = node.attribute<std::int64_t>("axis", 1);
  if (axis == -1 || (x.rank() != dynamic && axis == x.rank() - 1)) {
    edit.set_attribute(node, {"axis", axis});
    return 13;
  }
  const Value rows =
      edit.add(node.op(), {edit.add("Flatten", {x}, {{"axis", axis}})}, {{"axis", -1}});
  edit.rename(rows.producer(), node.name());
  const bool allows = needs_allowzero(x, axis);
  edit.replace(node.output(), edit.add("Reshape", {rows, edit.add("Shape", {x})},
                                       allows ? Attributes{{"allowzero", 1}} : Attributes{}));
  return allows ? 14 : 13;
}

/// Returns the opset that the result needs, 13 or 14.
template <IsModel M> std::int64_t to_13(M& model) {
  std::int64_t reached = 13;
  const auto steps = rules(
      rule<"batch-norm-9", before<9, "BatchNormalization">>([](const auto& match, Editor& edit) {
        if (match.root().template attribute<std::int64_t>("spatial", 1) != 1) {
          refuse(match.root(), "spatial=0 has no later form");
        }
        edit.remove_attribute(match.root(), "spatial");
      }),
      rule<"scan-9", before<9, "Scan">>([](const auto& match, Editor& /*edit*/) {
        refuse(match.root(), "its batch axis has no later form");
      }),
      rule<"slice-10", before<10, "Slice">>([](const auto& match, Editor& edit) {
        move_to_input(edit, match.root(), "starts", 1);
        move_to_input(edit, match.root(), "ends", 2);
        move_to_input(edit, match.root(), "axes", 3);
      }),
      rule<"top-k-10", before<10, "TopK">>([](const auto& match, Editor& edit) {
        const Node node = match.root();
        edit.set_input(node, 1,
                       edit.add_constant(Tensor::list({node.attribute<std::int64_t>("k", 0)})));
        edit.remove_attribute(node, "k");
      }),
      rule<"dropout-12", before<12, "Dropout">>([](const auto& match, Editor& edit) {
        const Node node = match.root();
        if (node.opset() < 10 && node.output(1).use_count() != 0) {
          refuse(node, "its mask is used, and later has another type");
        }
        if (node.output(1).use_count() != 0) {
          // Outside training ONNX Runtime's mask is all false, and from opset 12 all true.
          const Tensor none = Tensor::list({0}).cast(ElementType::boolean);
          edit.replace(
              node.output(1),
              edit.add("ConstantOfShape", {edit.add("Shape", {node.input(0)})}, {{"value", none}}));
        }
        if (node.output(1)) {
          edit.set_type(node.output(1), {ElementType::boolean, node.output().shape()});
        }
        move_to_input(edit, node, "ratio", 1);
      }),
      rule<"clip-11", before<11, "Clip">>([](const auto& match, Editor& edit) {
        move_to_input(edit, match.root(), "min", 1, match.root().input(0).element_type());
        move_to_input(edit, match.root(), "max", 2, match.root().input(0).element_type());
      }),
      rule<"pad-11", before<11, "Pad">>([](const auto& match, Editor& edit) {
        move_to_input(edit, match.root(), "pads", 1);
        move_to_input(edit, match.root(), "value", 2, match.root().input(0).element_type());
      }),
      rule<"resize-11", before<11, "Upsample|Resize">>(
          [](const auto& match, Editor& edit) { to_resize_13(edit, match.root()); }),
      rule<"resize-13",
           op<"Resize", attribute<"coordinate_transformation_mode", "tf_half_pixel_for_nn">>>(
          [](const auto& match, Editor& /*edit*/) {
            refuse(match.root(), "tf_half_pixel_for_nn has no later form");
          }),
      rule<"resize-inputs-13", op<"Resize">>(
          [](const auto& match, Editor& edit) { drop_empty_inputs(edit, match.root()); }),
      rule<"scatter-11", op<"Scatter">>([](const auto& match, Editor& edit) {
        const Node node = match.root();
        edit.replace(node, edit.add("ScatterElements", node.inputs(), node.attributes()));
      }),
      rule<"softmax-13", op<"Softmax|LogSoftmax|Hardmax">>([&](const auto& match, Editor& edit) {
        reached = std::max(reached, to_softmax_13(edit, match.root()));
      }),
      rule<"axes-13", op<"Squeeze|Unsqueeze|ReduceSum">>(
          [](const auto& match, Editor& edit) { move_to_input(edit, match.root(), "axes", 1); }),
      rule<"split-13", op<"Split">>(
          [](const auto& match, Editor& edit) { move_to_input(edit, match.root(), "split", 1); }));
  rewrite(model.graph, steps, {.once = true});
  return reached;
}

template <IsModel M> void to_14(M& model) {
  rewrite(model.graph, rule<"batch-norm-14", before<14, "BatchNormalization">>(
                           [](const auto& match, Editor& /*edit*/) {
                             if (match.root().output_count() > 1) {
                               refuse(match.root(), "it is in training mode");
                             }
                           }));
}

template <IsModel M> void to_19(M& model) {
  using reduction =
      before<18, "ReduceL1|ReduceL2|ReduceLogSum|ReduceLogSumExp|ReduceMax|ReduceMean|"
                 "ReduceMin|ReduceProd|ReduceSumSquare">;
  const auto steps = rules(
      rule<"roi-align-16", before<16, "RoiAlign">>([](const auto& match, Editor& edit) {
        edit.set_attribute(match.root(), {"coordinate_transformation_mode", "output_half_pixel"});
      }),
      rule<"axes-18", reduction>(
          [](const auto& match, Editor& edit) { move_to_input(edit, match.root(), "axes", 1); }),
      rule<"split-18", before<18, "Split", any>>([](const auto& match, Editor& edit) {
        const Node node = match.root();
        edit.replace(node, edit.add_node("Split", {node.input(0)}, node.output_count(),
                                         {{"axis", node.attribute<std::int64_t>("axis", 0)},
                                          {"num_outputs", node.output_count()}}));
      }));
  rewrite(model.graph, steps, {.once = true});
}

/// Whether one of the rules above would have had to look at an operator of a local function.
inline bool may_change(Op op, std::int64_t from, std::int64_t to) {
  constexpr OpList changed("BatchNormalization|Scan|Slice|TopK|Dropout|Clip|Pad|Upsample|Resize|"
                           "Scatter|Softmax|LogSoftmax|Hardmax|Squeeze|Unsqueeze|Split|RoiAlign");
  const bool listed = changed.set.contains(OpAccess::id(op)) || op.type().starts_with("Reduce");
  return (from < 10 && is_experimental(op)) ||
         (listed && find_schema(op, {{"", from}}) != find_schema(op, {{"", to}}));
}

inline bool may_change(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                       std::int64_t from, std::int64_t to) {
  return std::any_of(nodes.begin(), nodes.end(), [&](const onnx::NodeProto& node) {
    return may_change(Op::named(node.domain(), node.op_type()), from, to) ||
           std::any_of(
               node.attribute().begin(), node.attribute().end(),
               [&](const auto& attribute) { return may_change(attribute.g().node(), from, to); });
  });
}

[[noreturn]] inline void refuse_function(std::string_view name, std::int64_t opset) {
  throw ModelError("cannot raise the opset of the local function " + in_quotes(name) +
                   "; inline it, or export the model at opset " + std::to_string(opset));
}

/// Looks into the functions that `Editor::outline` made. `function` names the one that `graph` is.
inline void check_outlined(const Storage& graph, std::int64_t from, std::int64_t to,
                           std::string_view function = {}) {
  for (const Id id : live_nodes(graph)) {
    const Node node = Access::node(graph, id);
    if (!function.empty() && may_change(node.op(), from, to)) {
      refuse_function(function, to);
    }
    if (const Body& definition = graph.at(id).details->definition) {
      check_outlined(storage_of(*definition), from, to, node.op().type());
    }
    for (const Attribute& attribute : node.attributes()) {
      if (attribute.body() != nullptr) {
        check_outlined(storage_of(*attribute.body()), from, to);
      }
    }
  }
}

inline void set_opset(Model& model, std::int64_t opset) {
  check_outlined(storage_of(model.graph), model.graph.opset(), opset);
  auto envelope = parsed<onnx::ModelProto>(model.envelope.unparsed);
  for (auto& function : *envelope.mutable_functions()) {
    for (auto& entry : *function.mutable_opset_import()) {
      if (entry.domain().empty() || entry.domain() == "ai.onnx") {
        if (may_change(function.node(), entry.version(), opset)) {
          refuse_function(function.name(), opset);
        }
        entry.set_version(opset);
      }
    }
  }
  model.envelope.unparsed = envelope.SerializeAsString();
  storage_of(model.graph).opsets[""] = opset;
}

} // namespace upgrade

/// Raises the default domain to opset 13 or, if that is not `least`, to 19. A newer model is left
/// alone, and one whose Softmax may meet an empty tensor can end at 14. If this throws, the model
/// is of no more use.
template <IsModel M> void require_opset(M& model, std::int64_t least) {
  const std::int64_t opset = model.graph.opset();
  if (opset >= least) {
    return;
  }
  if (opset < upgrade::oldest) {
    throw ModelError("the model's opset " + std::to_string(opset) + " is older than " +
                     std::to_string(upgrade::oldest) +
                     "; export it again, or use onnx.version_converter");
  }
  if (least > 13 && newest_opset() < upgrade::furthest) {
    throw ModelError("this needs opset 19, and the linked onnx knows only up to " +
                     std::to_string(newest_opset()) + "; build qfuse with a newer onnx");
  }
  std::int64_t reached = least > 13 ? upgrade::furthest : 13;
  if (opset < 13) {
    upgrade::type_experimental_ops(model);
    reached = std::max(reached, upgrade::to_13(model));
    upgrade::replace_experimental_ops(model);
    upgrade::set_opset(model, 13);
  }
  if (reached > 13) {
    upgrade::to_14(model);
    if (reached == upgrade::furthest) {
      upgrade::to_19(model);
    }
    upgrade::set_opset(model, reached);
  }
  infer_shapes(model);
}

} // namespace qfuse::detail
