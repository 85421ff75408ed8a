// The named, constant parameters of a node.
#pragma once

#include "qfuse/graph/symbol.hpp"
#include "qfuse/graph/tensor.hpp"

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace qfuse {

class Graph;

namespace detail {

/// A graph that a node runs, such as a branch of If. It is replaced, never edited in place.
using Body = std::shared_ptr<const Graph>;

/// An attribute that only the file format understands, in that format's own bytes.
struct Opaque {
  std::string bytes;
};

struct AttributeAccess;

} // namespace detail

using Ints = std::vector<std::int64_t>;
using Floats = std::vector<float>;

/// The types in which an attribute can be read.
template <class T>
concept AttributeType =
    std::same_as<T, std::int64_t> || std::same_as<T, float> || std::same_as<T, std::string> ||
    std::same_as<T, Ints> || std::same_as<T, Floats> || std::same_as<T, Tensor>;

class Attribute {
public:
  template <std::integral T>
  Attribute(std::string_view name, T value)
      : name_(detail::intern(name)), value_(static_cast<std::int64_t>(value)) {}
  template <std::floating_point T>
  Attribute(std::string_view name, T value)
      : name_(detail::intern(name)), value_(static_cast<float>(value)) {}
  Attribute(std::string_view name, std::string value)
      : name_(detail::intern(name)), value_(std::move(value)) {}
  Attribute(std::string_view name, Ints value)
      : name_(detail::intern(name)), value_(std::move(value)) {}
  Attribute(std::string_view name, Floats value)
      : name_(detail::intern(name)), value_(std::move(value)) {}
  Attribute(std::string_view name, Tensor value)
      : name_(detail::intern(name)), value_(std::move(value)) {}

  [[nodiscard]] const std::string& name() const { return *name_; }

  /// The value, or null if it has another type.
  template <AttributeType T> [[nodiscard]] const T* get() const { return std::get_if<T>(&value_); }

  /// The graph that the attribute holds, or null.
  [[nodiscard]] const Graph* body() const {
    const auto* body = std::get_if<detail::Body>(&value_);
    return body == nullptr ? nullptr : body->get();
  }

private:
  friend detail::AttributeAccess;

  detail::Symbol name_;
  std::variant<std::int64_t, float, std::string, Ints, Floats, Tensor, detail::Body, detail::Opaque>
      value_;
};

using Attributes = std::vector<Attribute>;

namespace detail {

struct AttributeAccess {
  template <class T>
    requires std::same_as<T, Body> || std::same_as<T, Opaque>
  static Attribute make(std::string_view name, T value) {
    Attribute attribute(name, 0);
    attribute.value_ = std::move(value);
    return attribute;
  }

  static const Opaque* opaque(const Attribute& attribute) {
    return std::get_if<Opaque>(&attribute.value_);
  }

  static const Attribute* find(const Attributes& attributes, Symbol name) {
    for (const Attribute& attribute : attributes) {
      if (attribute.name_ == name) {
        return &attribute;
      }
    }
    return nullptr;
  }
};

} // namespace detail
} // namespace qfuse
