// ONNX nodes that stand in for a random operator: they read its numbers from a table, starting at
// a place that a seed gives. They use only what every opset from 7 on has.
#pragma once

#include "qfuse/model/attribute_proto.hpp"
#include "qfuse/support/hash.hpp"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <numbers>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

inline const onnx::AttributeProto* find_attribute(const onnx::NodeProto& node,
                                                  std::string_view name) {
  for (const auto& attribute : node.attribute()) {
    if (attribute.name() == name) {
      return &attribute;
    }
  }
  return nullptr;
}

/// Appends nodes to a list. `count` numbers their results, to make the names unique.
class NodeWriter {
public:
  NodeWriter(NodeProtos& nodes, std::size_t& count) : nodes_(&nodes), count_(&count) {}

  std::string fresh_name() { return "qfuse.noise." + std::to_string(++*count_); }

  std::string add(const char* type, std::initializer_list<std::string> inputs,
                  const Attributes& attributes = {}) {
    onnx::NodeProto& node = *nodes_->Add();
    node.set_op_type(type);
    for (const std::string& input : inputs) {
      node.add_input(input);
    }
    node.add_output(fresh_name());
    for (const Attribute& attribute : attributes) {
      write_attribute(attribute, *node.add_attribute());
    }
    return node.output(0);
  }

  std::string constant(Tensor tensor) {
    return add("Constant", {}, {{"value", std::move(tensor)}});
  }
  std::string integer(std::int64_t number) { return constant(Tensor::scalar(number)); }
  std::string cast(const std::string& value, ElementType type) {
    return add("Cast", {value}, {{"to", static_cast<int>(type)}});
  }

  /// Gives a value a second name.
  void publish(const std::string& value, const std::string& name) {
    add("Identity", {value});
    last().set_output(0, name);
  }

  /// 0, 1, ... up to a scalar `count`. Before opset 11 there is no Range, so a Loop counts.
  std::string indices(const std::string& count, std::int64_t opset) {
    if (opset >= 11) {
      return add("Range", {integer(0), count, integer(1)});
    }
    onnx::GraphProto body;
    body.set_name("count");
    const auto declare = [](onnx::ValueInfoProto& info, const std::string& name, ElementType type) {
      info.set_name(name);
      write_type({type, Shape{}}, *info.mutable_type());
    };
    for (const auto type : {ElementType::int64, ElementType::boolean, ElementType::int64}) {
      declare(*body.add_input(), fresh_name(), type);
    }
    NodeWriter inner(*body.mutable_node(), *count_);
    for (const int port : {1, 2, 0}) {
      declare(*body.add_output(), inner.add("Identity", {body.input(port).name()}),
              port == 1 ? ElementType::boolean : ElementType::int64);
    }
    add("Loop", {count, constant(Tensor::scalar(Boolean{1})), count});
    last().add_output(fresh_name());
    auto& attribute = *last().add_attribute();
    attribute.set_name("body");
    attribute.set_type(onnx::AttributeProto::GRAPH);
    *attribute.mutable_g() = std::move(body);
    return last().output(1);
  }

private:
  onnx::NodeProto& last() { return *nodes_->rbegin(); }

  NodeProtos* nodes_;
  std::size_t* count_;
};

/// Writes the stand-in for one random node.
class FixedNoise {
public:
  struct Setting {
    /// The name of an int64 scalar that is not negative.
    std::string seed;
    /// Seeds the table, so that no two nodes draw the same numbers.
    std::string key;
    std::int64_t opset = 0;
    /// The element type of the node's result, if it is known.
    ElementType type = ElementType::unknown;
  };

  /// `tables` must write to a scope that `writer`'s can see.
  FixedNoise(const onnx::NodeProto& node, NodeWriter writer, NodeWriter tables, Setting setting)
      : node_(&node), out_(writer), tables_(tables), setting_(std::move(setting)) {}

  void write() {
    const std::string& type = node_->op_type();
    const std::string numbers = type == "Dropout"       ? dropout()
                                : type == "Bernoulli"   ? bernoulli()
                                : type == "Multinomial" ? multinomial()
                                                        : noise();
    out_.publish(numbers, node_->output(0));
  }

private:
  /// A prime, so that the noise does not repeat in step with an axis.
  static constexpr std::int64_t table_size = 16381;

  /// Turns two independent numbers that are uniform in (0, 1) into one of a distribution.
  using Distribution = std::function<double(double, double)>;

  [[nodiscard]] double real(std::string_view name, float otherwise) const {
    const auto* attribute = find_attribute(*node_, name);
    return attribute == nullptr ? otherwise : attribute->f();
  }

  /// float32 numbers in the shape that the value `shape` holds.
  std::string draw(const std::string& shape, const std::string& count,
                   const Distribution& distribution) {
    if (setting_.opset >= 14 || setting_.opset < 8) {
      return out_.add("Reshape", {sequence(count, distribution), shape},
                      setting_.opset >= 14 ? Attributes{{"allowzero", 1}} : Attributes{});
    }
    // Without allowzero, Reshape takes an extent of 0 for "as in the input". Expand can make one.
    const std::string zeros = out_.add("Equal", {shape, out_.integer(0)});
    const std::string full = out_.add("Add", {shape, out_.cast(zeros, ElementType::int64)});
    const std::string size =
        out_.add("Size", {out_.add("Expand", {out_.constant(Tensor::scalar(0.0F)), full})});
    return out_.add("Expand", {out_.add("Reshape", {sequence(size, distribution), full}), shape});
  }

  std::string sequence(const std::string& count, const Distribution& distribution) {
    Digest digest;
    digest.add(setting_.key);
    std::mt19937_64 bits(digest.value());
    const auto uniform = [&] { return (static_cast<double>(bits() >> 41U) + 0.5) * 0x1p-23; };
    std::vector<float> table(table_size);
    for (float& number : table) {
      const double first = uniform();
      number = static_cast<float>(distribution(first, uniform()));
    }
    const std::string places =
        out_.add("Add", {out_.indices(count, setting_.opset), setting_.seed});
    const std::string period = out_.integer(table_size);
    const std::string laps = out_.add("Mul", {out_.add("Div", {places, period}), period});
    return out_.add("Gather", {tables_.constant(Tensor::list(std::move(table))),
                               out_.add("Sub", {places, laps})});
  }

  std::string draw_like(const std::string& value, const Distribution& distribution) {
    const std::string shape = out_.add("Shape", {value});
    return draw(shape, out_.add("Size", {value}), distribution);
  }

  std::string uniform_like_input() {
    return draw_like(node_->input(0), [](double first, double) { return first; });
  }

  /// Casts to the type of the node's result: its `dtype`, or else that of its input.
  std::string typed(const std::string& value) {
    const auto* stated = find_attribute(*node_, "dtype");
    const ElementType type = stated == nullptr ? setting_.type : element_type_numbered(stated->i());
    if (type != ElementType::unknown) {
      return out_.cast(value, type);
    }
    const bool follows_input = node_->input_size() > 0 && setting_.opset >= 15;
    return follows_input ? out_.add("CastLike", {value, node_->input(0)})
                         : out_.cast(value, ElementType::float32);
  }

  /// RandomNormal, by Box and Muller's transform, RandomUniform, and their forms with an input.
  std::string noise() {
    const bool normal = node_->op_type().starts_with("RandomNormal");
    const double base = real(normal ? "mean" : "low", 0);
    const double spread = normal ? real("scale", 1) : real("high", 1) - base;
    const Distribution distribution = [=](double first, double second) {
      const double gauss =
          std::sqrt(-2 * std::log(first)) * std::cos(2 * std::numbers::pi * second);
      return base + spread * (normal ? gauss : first);
    };
    if (node_->input_size() > 0) {
      return typed(draw_like(node_->input(0), distribution));
    }
    const auto* listed = find_attribute(*node_, "shape");
    const Shape shape =
        listed == nullptr ? Shape{} : Shape(listed->ints().begin(), listed->ints().end());
    const std::string count = out_.integer(element_count(shape).value_or(0));
    return typed(draw(out_.constant(Tensor::list(shape)), count, distribution));
  }

  std::string bernoulli() {
    return typed(
        out_.add("Less", {uniform_like_input(), out_.cast(node_->input(0), ElementType::float32)}));
  }

  /// The Gumbel-max trick: the argmax of logits plus Gumbel noise is a draw from their softmax.
  std::string multinomial() {
    const auto* size = find_attribute(*node_, "sample_size");
    const std::int64_t samples = size == nullptr ? 1 : size->i();
    const std::string logits = out_.cast(node_->input(0), ElementType::float32);
    const std::string shape =
        out_.add("Concat", {out_.constant(Tensor::list({samples})), out_.add("Shape", {logits})},
                 {{"axis", 0}});
    const std::string count = out_.add("Mul", {out_.add("Size", {logits}), out_.integer(samples)});
    const std::string gumbel =
        draw(shape, count, [](double first, double) { return -std::log(-std::log(first)); });
    const std::string classes =
        out_.add("ArgMax", {out_.add("Add", {gumbel, logits})}, {{"axis", 2}, {"keepdims", 0}});
    setting_.type = ElementType::int32;
    return typed(out_.add("Transpose", {classes}));
  }

  /// y = x * kept / (1 - ratio), where the ratio is 0 unless the model trains.
  std::string dropout() {
    const std::string stated = node_->input(1).empty()
                                   ? out_.constant(Tensor::scalar(0.5F))
                                   : out_.cast(node_->input(1), ElementType::float32);
    const std::string ratio =
        out_.add("Mul", {stated, out_.cast(node_->input(2), ElementType::float32)});
    const std::string kept = out_.add("Greater", {uniform_like_input(), ratio});
    if (node_->output_size() > 1 && !node_->output(1).empty()) {
      out_.publish(kept, node_->output(1));
    }
    const std::string gain =
        out_.add("Div", {out_.cast(kept, ElementType::float32),
                         out_.add("Sub", {out_.constant(Tensor::scalar(1.0F)), ratio})});
    return out_.add("Mul", {node_->input(0), typed(gain)});
  }

  const onnx::NodeProto* node_;
  NodeWriter out_;
  NodeWriter tables_;
  Setting setting_;
};

} // namespace qfuse::detail
