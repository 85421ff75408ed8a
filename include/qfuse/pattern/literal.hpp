// A number, a string or a list of integers as a template argument.
#pragma once

#include "qfuse/graph/attribute.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <string>

namespace qfuse::detail {

inline std::string to_text(double number) {
  std::array<char, 32> text{};
  return {text.data(),
          static_cast<std::size_t>(std::snprintf(text.data(), text.size(), "%g", number))};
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

struct Literal {
  enum class Kind : std::uint8_t { integer, real, text, list };

  Kind kind = Kind::list;
  std::size_t size = 0;
  /// Integers or characters. A real is kept as its bits, since not every compiler takes it as it
  /// is.
  std::array<std::int64_t, 32> items{};

  constexpr Literal() = default;
  template <std::integral T>
  consteval Literal(T number) : kind(Kind::integer), size(1), items{number} {}
  consteval Literal(double number)
      : kind(Kind::real), size(1), items{std::bit_cast<std::int64_t>(number)} {}
  template <std::size_t N>
  consteval Literal(const char (&text)[N]) : kind(Kind::text), size(N - 1) { // NOLINT(*-c-arrays)
    std::copy_n(text, size, items.begin());
  }

  static consteval Literal list(std::initializer_list<std::int64_t> numbers) {
    Literal literal;
    literal.size = numbers.size();
    std::copy(numbers.begin(), numbers.end(), literal.items.begin());
    return literal;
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

  [[nodiscard]] std::string to_text() const {
    const Ints sequence(items.data(), items.data() + size);
    if (kind == Kind::text) {
      return in_quotes(std::string(sequence.begin(), sequence.end()));
    }
    return kind == Kind::list ? detail::to_text(sequence) : detail::to_text(number());
  }
};

/// Whether there are elements, and each is `number` as nearly as its type can say it.
[[gnu::noinline]] inline bool is_filled_with(const Tensor& tensor, double number) {
  if (!is_numeric(tensor.element_type()) || tensor.size() == 0) {
    return false;
  }
  const double wanted = with_element(tensor.element_type(), [number]<Element T>(T) {
    return is_floating(element_type_of<T>) ? convert<double>(convert<T>(number)) : number;
  });
  for (std::size_t index = 0; index < tensor.size(); ++index) {
    if (tensor.at<double>(index) != wanted) {
      return false;
    }
  }
  return true;
}

} // namespace qfuse::detail
