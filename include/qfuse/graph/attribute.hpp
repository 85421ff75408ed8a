// The named, constant parameters of a node.
#pragma once

#include "qfuse/graph/symbol.hpp"
#include "qfuse/graph/tensor.hpp"

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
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

/// Copies share any string, list or tensor.
class Attribute {
public:
  template <std::integral T>
  Attribute(std::string_view name, T value) : Attribute(name, Kind::integer, nullptr) {
    integer_ = static_cast<std::int64_t>(value);
  }
  template <std::floating_point T>
  Attribute(std::string_view name, T value) : Attribute(name, Kind::real, nullptr) {
    real_ = static_cast<float>(value);
  }
  Attribute(std::string_view name, std::string value);
  Attribute(std::string_view name, Ints value);
  Attribute(std::string_view name, Floats value);
  Attribute(std::string_view name, Tensor value);
  template <std::integral T>
  Attribute(std::string_view name, std::initializer_list<T> list)
      : Attribute(name, Ints(list.begin(), list.end())) {}
  template <std::floating_point T>
  Attribute(std::string_view name, std::initializer_list<T> list)
      : Attribute(name, Floats(list.begin(), list.end())) {}

  [[nodiscard]] const std::string& name() const { return *name_; }

  /// The value, or null if it has another type.
  template <AttributeType T> [[nodiscard]] const T* get() const {
    if constexpr (std::same_as<T, std::int64_t>) {
      return kind_ == Kind::integer ? &integer_ : nullptr;
    } else if constexpr (std::same_as<T, float>) {
      return kind_ == Kind::real ? &real_ : nullptr;
    } else if constexpr (std::same_as<T, std::string>) {
      return held<T>(Kind::text);
    } else if constexpr (std::same_as<T, Tensor>) {
      return held<T>(Kind::tensor);
    } else {
      return held<T>(std::same_as<T, Ints> ? Kind::integers : Kind::reals);
    }
  }

  /// The graph that the attribute holds, or null.
  [[nodiscard]] const Graph* body() const { return held<Graph>(Kind::body); }

  /// The same name and value. Graphs are equal only if one is a copy of the other.
  bool operator==(const Attribute& other) const;

private:
  friend detail::AttributeAccess;

  enum class Kind : std::uint8_t { integer, real, text, integers, reals, tensor, body, opaque };

  Attribute(std::string_view name, Kind kind, std::shared_ptr<const void> held)
      : name_(detail::intern(name)), kind_(kind), held_(std::move(held)) {}

  template <std::movable T> static std::shared_ptr<const void> shared(T& value) {
    return std::make_shared<const T>(std::move(value));
  }

  template <class T>
    requires std::is_class_v<T>
  [[nodiscard]] const T* held(Kind kind) const {
    return kind_ == kind ? static_cast<const T*>(held_.get()) : nullptr;
  }

  // Not a std::variant, whose copies and moves are slow to compile and to run.
  detail::Symbol name_;
  Kind kind_;
  float real_ = 0;
  std::int64_t integer_ = 0;
  std::shared_ptr<const void> held_;
};

using Attributes = std::vector<Attribute>;

namespace detail {

struct AttributeAccess {
  static Attribute make(std::string_view name, Body body) {
    return {name, Attribute::Kind::body, std::move(body)};
  }
  static Attribute make(std::string_view name, Opaque opaque) {
    return {name, Attribute::Kind::opaque, Attribute::shared(opaque.bytes)};
  }

  static Attribute renamed(Attribute attribute, Symbol name) {
    attribute.name_ = name;
    return attribute;
  }

  static const std::string* opaque(const Attribute& attribute) {
    return attribute.held<std::string>(Attribute::Kind::opaque);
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
