// Gives what is not quantized the type `Format::high_precision`, behind an unchanged interface.
#pragma once

#include "qfuse/emit/api.hpp"
#include "qfuse/emit/half_border.hpp"
#include "qfuse/emit/half_hazards.hpp"
#include "qfuse/model/api.hpp"
#include "qfuse/plan/placement.hpp"
#include "qfuse/rewrite/transaction.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace half {

inline Attributes cast_to(ElementType type) { return {{"to", static_cast<int>(type)}}; }

/// Gives a node's result another float type, also in any attribute that names it.
inline void retype(Editor& edit, Value result, ElementType type) {
  const Node node = result.producer();
  const auto before = static_cast<int>(result.element_type());
  edit.set_type(result, {type, result.shape()});
  for (const char* name : {"to", "output_dtype", "dtype"}) {
    if (node.attribute<std::int64_t>(name, 0) == before) {
      edit.set_attribute(node, {name, static_cast<int>(type)});
    }
  }
  if (node.is("ConstantOfShape")) {
    edit.set_attribute(
        node, {"value", node.attribute<Tensor>("value", Tensor::list(Floats{0})).cast(type)});
  }
}

/// Retypes the nodes that are not on the side of float32, and joins the two sides.
class Converter {
public:
  Converter(Graph& graph, ElementType type, std::vector<bool> float32, std::vector<bool> masks)
      : graph_(&graph), type_(type), float32_(std::move(float32)), masks_(std::move(masks)),
        ports_(graph, type), edit_(graph) {}

  void run() {
    const std::vector<Node> nodes = graph_->nodes();
    // The uses are listed first, since the nodes that are added have no side.
    std::vector<std::pair<Value, std::vector<Use>>> values;
    for (std::size_t id = 0; id < float32_.size(); ++id) {
      if (const Value value = (*graph_)[static_cast<ValueId>(id)];
          value.element_type() == ElementType::float32) {
        std::vector<Use>& uses = values.emplace_back(value, std::vector<Use>()).second;
        for (std::size_t index = 0; index < value.use_count(); ++index) {
          uses.push_back(value.use(index));
        }
      }
    }
    for (const auto& [value, uses] : values) {
      if (value.producer().is("DequantizeLinear")) {
        split_dequantize(value, uses);
      }
    }
    for (const auto& [value, uses] : values) {
      if (value.constant() != nullptr) {
        convert_constant(value);
      } else if (!split_.contains(value.id())) {
        convert_activation(value, uses);
      }
    }
    edit_.commit();
  }

private:
  [[nodiscard]] bool is_half(Node node) const {
    return node && (Access::id(node) >= float32_.size() || !float32_[Access::id(node)]);
  }
  bool wants_half(Use use) { return ports_(use) == Port::own_type && is_half(use.node); }
  bool wants_float32(Use use) { return ports_(use) != Port::any_type && !wants_half(use); }

  [[nodiscard]] std::string half_name(Value value) const {
    return value.name() + "/" + to_string(type_);
  }

  /// A Cast between a DQ and its layer would keep TensorRT from fusing them, so readers of the
  /// other type get a DQ of their own.
  void split_dequantize(Value value, const std::vector<Use>& uses) {
    const Node dequantize = value.producer();
    if (!is_half(dequantize) || dequantize.input(1).constant() == nullptr ||
        std::ranges::none_of(uses, [&](Use use) { return wants_float32(use); })) {
      return;
    }
    split_.insert(value.id());
    float32_[Access::id(dequantize)] = true;
    Value copy;
    for (const Use use : uses) {
      if (!wants_half(use)) {
        continue;
      }
      if (!copy) {
        edit_.work_at(dequantize);
        copy = edit_.add("DequantizeLinear", dequantize.inputs(), dequantize.attributes());
        edit_.remove_attribute(copy.producer(), "output_dtype");
        edit_.rename(copy, half_name(value));
        edit_.set_type(copy, {type_, value.shape()});
      }
      edit_.set_input(use.node, use.port, copy);
    }
  }

  /// Only a mask and the bounds of a Clip are too large. A scale has to stay above zero.
  [[nodiscard]] Tensor rounded(Value value, const Tensor& tensor, bool is_scale = false) const {
    const bool is_float16 = type_ == ElementType::float16;
    const float largest = is_float16 ? 65504.0F : 0x1p127F;
    const float least = masks_[Access::id(value)] ? mask_fill : -largest;
    std::vector<float> numbers = tensor.to_vector<float>();
    for (float& number : numbers) {
      number = std::isfinite(number) ? std::clamp(number, least, largest) : number;
      number = is_scale && is_float16 && number > 0 ? std::max(number, 0x1p-24F) : number;
    }
    return Tensor(tensor.shape(), std::move(numbers)).cast(type_);
  }

  void convert_constant(Value value) {
    const std::vector<Use> uses = value.readers();
    const auto scales = [](const Op& op) {
      return [op](Use use) { return use.port == 1 && use.node.is(op); };
    };
    const auto wants = [&](Use use) { return wants_half(use); };
    if (std::ranges::none_of(uses, wants)) {
      return;
    }
    const bool quantizes = std::ranges::any_of(uses, scales("QuantizeLinear"));
    const Tensor numbers =
        rounded(value, *value.constant(),
                quantizes || std::ranges::any_of(uses, scales("DequantizeLinear")));
    const bool shared = !std::ranges::all_of(uses, wants) || value.is_graph_output();
    const Value converted = edit_.add_constant(numbers, shared ? half_name(value) : value.name());
    Value same_scale;
    for (const Use use : uses) {
      if (wants(use)) {
        edit_.set_input(use.node, use.port, converted);
      } else if (quantizes && (scales("QuantizeLinear")(use) || scales("DequantizeLinear")(use))) {
        // Both halves of a pair need the same number.
        same_scale = same_scale
                         ? same_scale
                         : edit_.add_constant(numbers.cast(ElementType::float32), value.name());
        edit_.set_input(use.node, use.port, same_scale);
      }
    }
  }

  void convert_activation(Value value, const std::vector<Use>& uses) {
    const Node producer = value.producer();
    edit_.work_at(producer);
    if (!is_half(producer)) {
      Value converted;
      for (const Use use : uses) {
        if (wants_half(use)) {
          converted = converted ? converted : add_cast(value, type_, half_name(value));
          edit_.set_input(use.node, use.port, converted);
        }
      }
      return;
    }
    if (std::ranges::any_of(uses, [&](Use use) { return wants_float32(use); })) {
      // The Cast takes over the name, which a graph output or a body may need.
      const std::string name = value.name();
      const std::string other = half_name(value);
      const Value widened = edit_.insert_after(value, "Cast", {}, cast_to(ElementType::float32));
      edit_.set_type(widened, value.type());
      edit_.rename(value, other);
      edit_.rename(widened, name);
      edit_.rename(widened.producer(), name + "/Cast");
      for (const Use use : uses) {
        if (!wants_float32(use)) {
          edit_.set_input(use.node, use.port, value);
        }
      }
    }
    if (const Tensor* fill = contents_of(value)) {
      edit_.set_attribute(producer, {"value", rounded(value, *fill)});
    }
    retype(edit_, value, type_);
  }

  Value add_cast(Value value, ElementType type, const std::string& name) {
    const Value result = edit_.add("Cast", {value}, cast_to(type));
    edit_.rename(result, name);
    edit_.rename(result.producer(), value.name() + "/Cast");
    edit_.set_type(result, {type, value.shape()});
    return result;
  }

  Graph* graph_;
  ElementType type_;
  std::vector<bool> float32_;
  std::vector<bool> masks_;
  Ports ports_;
  Transaction edit_;
  std::set<ValueId> split_;
};

/// By id, the nodes that have to stay float32.
inline std::vector<bool> float32_nodes(const Model& model, const Format& format,
                                       const Ranges& peaks, const std::vector<bool>& masks,
                                       Ports& ports) {
  const Graph& graph = model.graph;
  const Target judge = hazards(format.high_precision);
  Planner planner = PlannerAccess::make(graph, judge.format(), judge.operators());
  note_sizes(graph, format.high_precision, peaks, masks, planner);
  decide(judge, planner);
  std::vector<bool> stays(graph.id_limit());
  for (const Node node : graph.nodes()) {
    stays[Access::id(node)] = planner.has(node, Fact::excluded) || !ports.can_convert(node) ||
                              has_type(node, format.float32_op_types);
  }
  return stays;
}

} // namespace half

QFUSE_INLINE bool has_half_precision(const Target& target) {
  const ElementType type = target.format().high_precision;
  if (type == ElementType::float32) {
    return false;
  }
  if (type != ElementType::float16 && type != ElementType::bfloat16) {
    throw OptionError("the high precision is float32, float16 or bfloat16, and not " +
                      to_string(type));
  }
  if (target.format().run_optimized || target.format().integer_bias) {
    throw OptionError("the integer kernels of target " + in_quotes(target.name()) +
                      " need float32 around them; " + to_string(type) +
                      " is for targets such as tensorrt and dla");
  }
  return true;
}

QFUSE_INLINE void convert_to_half(Model& model, const Format& format, const Ranges& peaks) {
  using namespace pattern;
  const ElementType type = format.high_precision;
  for (const std::string& op : format.float32_op_types) {
    check_op_type(model.graph.nodes(), op);
  }
  // Whoever exported a model in float16 has chosen what stays float32.
  for (const Node node : model.graph.nodes()) {
    if (match<all_of<linear_op, element<ElementType::float16>>>(node)) {
      if (type != ElementType::float16) {
        throw OptionError(describe(node) + " is float16 already; for " + to_string(type) +
                          ", start from the float32 model");
      }
      return;
    }
  }
  // Q and DQ take either type from opset 19, and Conv takes bfloat16 from 22.
  require_opset(model, type == ElementType::float16 ? 19 : 22);
  half::Ports ports(model.graph, type);
  std::vector<bool> masks = half::find_masks(model.graph, peaks);
  const std::vector<bool> stays = half::float32_nodes(model, format, peaks, masks, ports);
  half::Converter(model.graph, type, half::Border(model.graph, stays, ports).float32_side(),
                  std::move(masks))
      .run();
  drop_idle_casts(model);
}

QFUSE_INLINE Model as_rounded(Model model, ElementType type) {
  Transaction edit(model.graph);
  for (const Node node : model.graph.nodes()) {
    if (node.is("Cast") || has_body(node) || !node.op().is_standard()) {
      continue;
    }
    edit.work_at(node);
    for (std::size_t port = 0; port < node.input_count(); ++port) {
      if (const Value input = node.input(port); input.element_type() == type) {
        edit.set_type(
            edit.insert_before(node, port, "Cast", {}, half::cast_to(ElementType::float32)),
            {ElementType::float32, input.shape()});
      }
    }
    for (const Value output : node.outputs()) {
      if (output.element_type() == type && output.use_count() != 0) {
        edit.set_type(edit.insert_after(output, "Cast", {}, half::cast_to(type)), output.type());
      }
      if (output.element_type() == type) {
        half::retype(edit, output, ElementType::float32);
      }
    }
  }
  edit.commit();
  return model;
}

} // namespace qfuse::detail
