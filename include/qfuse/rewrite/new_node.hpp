// A node that a typed replacement is putting together. Where it cannot be made as it was meant, the
// edit is declined.
#pragma once

#include "qfuse/graph/signatures.hpp"
#include "qfuse/graph/standard_attributes.hpp"
#include "qfuse/pattern/literal.hpp"
#include "qfuse/rewrite/editor.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The result of a captured node that its match has read.
inline Value read_result(Editor& edit, Node node) {
  Value found;
  for (const Value output : node.outputs()) {
    if (output.use_count() != 0 && std::exchange(found, output)) {
      edit.decline(describe(node) + " has several results in use; capture one with output<>");
    }
  }
  return found ? found : node.output();
}

/// A constant of one number, in a type that can hold it.
template <std::same_as<ElementType> E>
Value add_filled(Editor& edit, E type, const std::optional<Shape>& shape, double number) {
  const auto count = shape ? element_count(*shape) : std::nullopt;
  if (!is_numeric(type) || !count) {
    edit.decline("the type of the constant " + to_text(number) + " is not known");
    return {};
  }
  if (!is_floating(type) && Tensor::scalar(number).cast(type).template at<double>(0) != number) {
    edit.decline(to_string(type) + " cannot hold the constant " + to_text(number));
  }
  const Tensor wide(*shape, std::vector(static_cast<std::size_t>(*count), number));
  return edit.add_constant(wide.cast(type));
}

class NewNode {
public:
  /// Its numbers have the type of its first operand that is no condition, or else `usual`.
  NewNode(Editor& edit, Op op, ElementType usual) : edit_(&edit), op_(op), type_(usual) {}

  void add(Value input) { inputs_.push_back(input); }
  void add(Node captured) { add(captured ? read_result(*edit_, captured) : Value{}); }
  template <std::derived_from<Handle> H> void add(const std::optional<H>& captured) {
    add(captured.value_or(H{}));
  }
  template <std::derived_from<Handle> H> void add(const std::vector<H>& captured) {
    for (const H each : captured) {
      add(each);
    }
  }

  void add_number(double number) { put_number(inputs_.size(), number); }

  /// A later one takes the place of an earlier one of its name.
  void set(Attribute attribute) {
    std::erase_if(attributes_,
                  [&](const Attribute& old) { return old.name() == attribute.name(); });
    attributes_.push_back(std::move(attribute));
  }

  /// As an attribute or as an input, whichever the graph's opset wants.
  void set_parameter(std::string_view name, const Literal& value) {
    const auto rows = standard_attributes_named(name);
    const auto row = std::ranges::find(rows, op_.name(), &StandardAttribute::op);
    const bool is_real = name == "min" || name == "max" || name == "value" || name == "ratio";
    const Ints items(value.items.begin(), value.items.begin() + value.size);
    if (row == rows.end() || row->port == 0) {
      set(value.as_attribute(name));
    } else if (edit_->graph().opset() < signature().parameters_since) {
      set(is_real                         ? Attribute(name, value.number())
          : name == "k" || name == "axis" ? value.as_attribute(name)
                                          : Attribute(name, items));
    } else if (is_real) {
      put_number(row->port, value.number());
    } else {
      at(row->port) =
          edit_->add_constant(name == "axis" ? Tensor::scalar(items.front()) : Tensor::list(items));
    }
  }

  Value make() { return edit_->add(op_, finished_inputs(), std::move(attributes_)); }

  void fuse(const MatchedNodes& match) {
    const Node fused = edit_->fuse(match, op_, finished_inputs(), std::move(attributes_));
    if (op_.is_standard() && fused.output_count() > signature().most_outputs) {
      edit_->decline("the match has more results than " + std::string(op_.name()));
    }
  }

private:
  [[nodiscard]] const OpSignature& signature() const {
    return standard_signatures[OpAccess::id(op_)];
  }

  Value& at(std::size_t port) {
    inputs_.resize(std::max(inputs_.size(), port + 1));
    return inputs_[port];
  }

  void put_number(std::size_t port, double number) {
    at(port) = {};
    numbers_.emplace_back(port, number);
  }

  const std::vector<Value>& finished_inputs() {
    if (edit_->graph().opset() < signature().since) {
      edit_->decline(std::string(op_.name()) + " needs opset " + std::to_string(signature().since));
    }
    const auto data = std::ranges::find_if(inputs_, [](Value input) {
      return is_numeric(input.element_type()) && input.element_type() != ElementType::boolean;
    });
    const ElementType type = data == inputs_.end() ? type_ : data->element_type();
    for (const auto& [port, number] : numbers_) {
      inputs_[port] = add_filled(*edit_, type, Shape{}, number);
    }
    while (!inputs_.empty() && !inputs_.back()) {
      inputs_.pop_back();
    }
    return inputs_;
  }

  Editor* edit_;
  Op op_;
  ElementType type_;
  std::vector<Value> inputs_;
  /// The ports of the constants whose type is not known yet.
  std::vector<std::pair<std::size_t, double>> numbers_;
  Attributes attributes_;
};

} // namespace qfuse::detail
