// A number, a string or a list of integers as a template argument.
#pragma once

#include "qfuse/graph/attribute.hpp"
#include "qfuse/support/compiler.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

namespace qfuse::detail {

/// The shortest text that reads back as this number, with a decimal point even if it is whole.
template <std::floating_point T> std::string to_text(T number) {
  std::array<char, 32> digits{};
  const std::string text(digits.data(),
                         std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

inline std::string to_text(const Ints& numbers) {
  std::string list;
  for (const std::int64_t number : numbers) {
    append_item(list, std::to_string(number));
  }
  return "[" + list + "]";
}

inline std::string to_text(const Attribute& attribute) {
  if (const auto* integer = attribute.get<std::int64_t>()) {
    return std::to_string(*integer);
  }
  if (const auto* real = attribute.get<float>()) {
    return to_text(*real);
  }
  if (const auto* text = attribute.get<std::string>()) {
    return in_quotes(*text);
  }
  const auto* list = attribute.get<Ints>();
  return list != nullptr ? to_text(*list) : "another type";
}

/// A number, rounded to the precision of a numeric tensor's type.
QFUSE_NOINLINE inline double as_stored(const Tensor& tensor, double number) {
  return with_element(tensor.element_type(), [number]<Element T>(T) {
    return is_floating(element_type_of<T>) ? convert<double>(convert<T>(number)) : number;
  });
}

/// Whether a tensor is not empty and each element equals `number`, to the precision of its type.
QFUSE_NOINLINE inline bool is_filled_with(const Tensor& tensor, double number) {
  if (!is_numeric(tensor.element_type()) || tensor.size() == 0) {
    return false;
  }
  const double wanted = as_stored(tensor, number);
  for (std::size_t index = 0; index < tensor.size(); ++index) {
    if (tensor.at<double>(index) != wanted) {
      return false;
    }
  }
  return true;
}

/// For explanations: the value of all of a tensor's elements if they are equal, a short list, or
/// else its type.
inline std::string to_text(const Tensor& tensor) {
  if (tensor.element_type() == ElementType::int64 && tensor.shape().size() == 1 &&
      tensor.size() <= 8) {
    const auto numbers = tensor.view<std::int64_t>();
    return to_text(Ints(numbers.begin(), numbers.end()));
  }
  if (!is_numeric(tensor.element_type()) || tensor.size() == 0 ||
      !is_filled_with(tensor, tensor.at<double>(0))) {
    return "a constant " + to_string(Type{tensor.element_type(), tensor.shape()});
  }
  const auto number = tensor.at<double>(0);
  return tensor.element_type() == ElementType::float32 ? to_text(static_cast<float>(number))
                                                       : to_text(number);
}

struct Literal {
  enum class Kind : std::uint8_t { integer, real, text, list };

  Kind kind = Kind::list;
  std::size_t size = 0;
  /// Integers or characters. A real is stored as its bits, since some compilers allow no
  /// floating-point template argument.
  std::array<std::int64_t, 32> items{};

  constexpr Literal() = default;
  template <std::integral T>
  consteval Literal(T number) : kind(Kind::integer), size(1), items{number} {}
  consteval Literal(double number)
      : kind(Kind::real), size(1), items{std::bit_cast<std::int64_t>(number)} {}
  template <std::size_t N>
  consteval Literal(const char (&text)[N]) : kind(Kind::text), size(N - 1) { // NOLINT(*-c-arrays)
    static_assert(N <= 33, "qfuse: a string in a pattern has at most 32 characters; use where<>");
    std::copy_n(text, std::min(size, items.size()), items.begin());
  }

  static consteval Literal list(std::initializer_list<std::int64_t> numbers) {
    Literal literal;
    literal.size = numbers.size();
    std::copy(numbers.begin(), numbers.end(), literal.items.begin());
    return literal;
  }

  [[nodiscard]] constexpr bool is_number() const {
    return kind == Kind::integer || kind == Kind::real;
  }

  [[nodiscard]] constexpr double number() const {
    return kind == Kind::real ? std::bit_cast<double>(items[0]) : static_cast<double>(items[0]);
  }

  [[nodiscard, gnu::noinline]] bool equals(const Attribute& attribute) const {
    const auto holds_items = [this](const auto* sequence) {
      return sequence != nullptr &&
             std::equal(sequence->begin(), sequence->end(), items.data(), items.data() + size);
    };
    if (kind == Kind::text) {
      return holds_items(attribute.get<std::string>());
    }
    if (kind == Kind::list) {
      return holds_items(attribute.get<Ints>());
    }
    if (const auto* integer = attribute.get<std::int64_t>()) {
      return kind == Kind::integer && *integer == items[0];
    }
    const auto* real = attribute.get<float>();
    return real != nullptr && *real == static_cast<float>(number());
  }

  [[nodiscard]] Attribute as_attribute(std::string_view name) const {
    const Ints sequence(items.data(), items.data() + size);
    return kind == Kind::integer ? Attribute(name, items[0])
           : kind == Kind::real  ? Attribute(name, number())
           : kind == Kind::text  ? Attribute(name, std::string(sequence.begin(), sequence.end()))
                                 : Attribute(name, sequence);
  }

  [[nodiscard]] std::string to_text() const {
    const Ints sequence(items.data(), items.data() + size);
    if (kind == Kind::text) {
      return in_quotes(std::string(sequence.begin(), sequence.end()));
    }
    if (kind == Kind::list) {
      return detail::to_text(sequence);
    }
    return kind == Kind::real ? detail::to_text(number()) : std::to_string(items[0]);
  }
};

} // namespace qfuse::detail

namespace qfuse::pattern {

template <std::int64_t... Numbers>
inline constexpr detail::Literal ints = detail::Literal::list({Numbers...});

} // namespace qfuse::pattern
