// Adds nodes to a graph and keeps track of their shapes. What onnx's schemas reject is taken back,
// so a recipe need not know which opset has which operator, attribute or element type.
#pragma once

#include "random/dice.hpp"
#include "random/protos.hpp"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::testing::random_graphs {

/// A value, with the shape that it has on the samples. `Wire{}` leaves an input out.
struct Wire {
  std::string name{};
  ElementType type = ElementType::unknown;
  Shape shape{};

  [[nodiscard]] std::int64_t rank() const { return std::ssize(shape); }
};

using Wires = std::vector<Wire>;

/// One node. As an aggregate, it has its dice thrown from left to right by every compiler.
struct Call {
  std::string op;
  Wires inputs{};
  Settings settings{};
  /// For a result whose shape depends on the contents of an input that is no constant.
  std::optional<Shape> shape{};
};

/// Thrown by a recipe that does not apply to its operand or opset.
struct Unfit {};

inline void need(bool condition) {
  if (!condition) {
    throw Unfit{};
  }
}

class Builder {
public:
  struct Input {
    Wire wire;
    /// One for each axis; empty where the extent is static.
    std::vector<std::string> names;
    /// The samples of an input of integers stay below this.
    std::int64_t limit = 0;
  };

  Builder(Dice seeded, std::int64_t version) : dice(seeded), opset(version) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Dice dice;
  const std::int64_t opset;
  onnx::GraphProto graph;
  std::vector<Input> inputs;
  /// The results of earlier recipes that are in scope.
  Wires results;

  [[nodiscard]] bool in_body() const { return scope_ != &graph; }

  Wire fresh(const std::string& stem, ElementType type, Shape shape) {
    // Constants and inputs may end up in the main graph, so their numbers are never used again.
    int& count = stem == "c" || stem == "x" ? outer_names_ : names_;
    return {stem + std::to_string(++count), type, std::move(shape)};
  }

  /// Two bodies from one recipe, which at times use the same names for different values.
  template <std::invocable Make> std::array<onnx::GraphProto, 2> siblings(const Make& make) {
    const int start = names_;
    onnx::GraphProto first = make();
    const int end = std::exchange(names_, dice.percent(50) ? start : names_);
    onnx::GraphProto second = make();
    names_ = std::max(names_, end);
    return {std::move(first), std::move(second)};
  }

  Wire input(ElementType type, const Shape& shape, std::vector<std::string> names = {},
             std::int64_t limit = 0) {
    names.resize(shape.size());
    inputs.push_back({fresh("x", type, shape), std::move(names), limit});
    return inputs.back().wire;
  }

  /// An initializer, or now and then a Constant node.
  Wire constant(const Tensor& tensor) {
    const Wire wire = fresh("c", tensor.element_type(), tensor.shape());
    if (dice.percent(10)) {
      *scope_->add_node() = node_proto("Constant", {}, {wire.name}, {{"value", tensor}});
    } else {
      *(dice.percent(70) ? scope_ : &graph)->add_initializer() = tensor_proto(tensor, wire.name);
    }
    if (tensor.size() <= 16) {
      lists_[wire.name] = tensor;
    }
    return wire;
  }

  Wire ints(Ints numbers) { return constant(Tensor::list(std::move(numbers))); }
  Wire integer(std::int64_t number) { return constant(Tensor::scalar(number)); }
  Wire scalar(const Wire& like, float number) {
    return constant(Tensor::scalar(number).cast(like.type));
  }
  Wire noise(const Wire& like, const Shape& shape, float spread = 1, float centre = 0) {
    need(product(shape) <= 4 * most_elements);
    return constant(dice.noise(shape, spread, centre).cast(like.type));
  }

  /// An axis, counted from the end at times.
  std::int64_t spelled(std::int64_t axis, std::int64_t rank) {
    return opset >= 11 && dice.percent(35) ? axis - rank : axis;
  }

  /// Some of the axes, at least one, in any order.
  Ints some_axes(std::int64_t rank) {
    need(rank > 0);
    Ints axes = dice.permutation(rank);
    axes.resize(dice.between(1, std::min<std::int64_t>(rank, 3)));
    return axes;
  }

  /// Gives a node a list that is an attribute before an opset, and the next input from then on.
  Call with_list(Call call, const char* name, const Ints& list, std::int64_t since) {
    if (opset < since) {
      call.settings.emplace_back(name, list);
    } else {
      call.inputs.push_back(ints(list));
    }
    return call;
  }

  Wire op(const Call& call) { return node(call, 1).front(); }

  Wires node(const Call& call, std::size_t count) {
    Wires outputs;
    for (std::size_t port = 0; port < count; ++port) {
      outputs.push_back(fresh(call.op, ElementType::unknown, {}));
    }
    infer(call, outputs);
    add(call, outputs);
    return outputs;
  }

  /// Adds a node whose outputs the caller has worked out.
  void add(const Call& call, const Wires& outputs) {
    auto& added = *scope_->add_node() = proto_of(call, outputs);
    if (dice.percent(80)) {
      added.set_name(outputs.front().name + ".node");
    }
  }

  /// A body with the given inputs, whose nodes `fill` adds and whose outputs it returns.
  template <std::invocable Fill> onnx::GraphProto body(const Wires& parameters, const Fill& fill) {
    onnx::GraphProto inner;
    inner.set_name(fresh("body", {}, {}).name);
    const Wires visible = results;
    onnx::GraphProto* outer = std::exchange(scope_, &inner);
    const std::optional<Wires> outputs = attempt(fill);
    scope_ = outer;
    results = visible;
    need(outputs.has_value());
    for (const Wire& wire : parameters) {
      *inner.add_input() = value_info(wire.name, wire.type, Shape(wire.shape.size(), dynamic));
    }
    for (const Wire& wire : *outputs) {
      *inner.add_output() = value_info(wire.name, wire.type, Shape(wire.shape.size(), dynamic));
    }
    return inner;
  }

  /// What `recipe` returns; or nothing, with its nodes taken back, if it is unfit.
  template <std::invocable Recipe>
  std::optional<std::invoke_result_t<Recipe>> attempt(const Recipe& recipe) {
    const int nodes = scope_->node_size();
    const int constants = scope_->initializer_size();
    const std::size_t input_count = inputs.size();
    const std::size_t result_count = results.size();
    try {
      return recipe();
    } catch (const Unfit&) {
      scope_->mutable_node()->DeleteSubrange(nodes, scope_->node_size() - nodes);
      scope_->mutable_initializer()->DeleteSubrange(constants,
                                                    scope_->initializer_size() - constants);
      inputs.resize(input_count);
      results.resize(result_count);
      return std::nullopt;
    }
  }

private:
  static constexpr std::int64_t most_elements = 6000;

  static onnx::NodeProto proto_of(const Call& call, const Wires& outputs) {
    const auto names = [](const Wires& wires) {
      std::vector<std::string> all;
      for (const Wire& wire : wires) {
        all.push_back(wire.name);
      }
      return all;
    };
    return node_proto(call.op, names(call.inputs), names(outputs), call.settings);
  }

  /// A model of this node alone, with its shapes inferred.
  [[nodiscard]] onnx::ModelProto inferred(const Call& call, const Wires& outputs) const {
    onnx::ModelProto model = empty_model(opset);
    onnx::GraphProto& alone = *model.mutable_graph();
    *alone.add_node() = proto_of(call, outputs);
    for (const Wire& wire : call.inputs) {
      if (const auto list = lists_.find(wire.name); list != lists_.end()) {
        *alone.add_initializer() = tensor_proto(list->second, wire.name);
      } else if (!wire.name.empty()) {
        *alone.add_input() = value_info(wire.name, wire.type, wire.shape);
      }
    }
    const auto* schema = onnx::OpSchemaRegistry::Schema(call.op, static_cast<int>(opset));
    need(schema != nullptr);
    try {
      schema->Verify(alone.node(0));
      onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(),
                                         onnx::ShapeInferenceOptions(true, 1));
    } catch (const std::exception&) {
      throw Unfit{};
    }
    return model;
  }

  void infer(const Call& call, Wires& outputs) const {
    const onnx::ModelProto model = inferred(call, outputs);
    const auto& infos = model.graph().value_info();
    for (Wire& wire : outputs) {
      const auto info = std::find_if(infos.begin(), infos.end(),
                                     [&](const auto& found) { return found.name() == wire.name; });
      need(info != infos.end());
      const auto& tensor = info->type().tensor_type();
      wire.type = static_cast<ElementType>(tensor.elem_type());
      need(call.shape || tensor.has_shape());
      for (const auto& extent : tensor.shape().dim()) {
        wire.shape.push_back(extent.has_dim_value() ? extent.dim_value() : dynamic);
      }
      wire.shape = call.shape.value_or(wire.shape);
      need(std::all_of(wire.shape.begin(), wire.shape.end(), [](auto size) { return size >= 0; }));
      need(wire.rank() <= 6 && product(wire.shape) <= most_elements);
    }
  }

  onnx::GraphProto* scope_ = &graph;
  /// Constants that are small enough to decide a shape.
  std::map<std::string, Tensor> lists_;
  int names_ = 0;
  int outer_names_ = 0;
};

/// Adds a few nodes that read a float value, and returns their float result.
using Recipe = Wire (*)(Builder&, const Wire&);

} // namespace qfuse::testing::random_graphs
