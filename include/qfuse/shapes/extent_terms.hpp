// Arithmetic on extents that are known only at run time.
#pragma once

#include "qfuse/graph/attribute.hpp"
#include "qfuse/support/limits.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail::symbolic {

/// A number times a product of symbols, as in 12 · batch · length. A symbol stands for an extent,
/// so it is not negative; nor is the factor of one.
struct Term {
  Term() = default;
  Term(std::int64_t number) : known(true), factor(number) {} // NOLINT(*-explicit-*)

  /// If not, this is any integer, and two of them need not be equal though they compare so.
  bool known = false;
  std::int64_t factor = 0;
  /// In ascending order.
  std::vector<std::size_t> symbols;

  [[nodiscard]] bool is_constant() const { return known && symbols.empty(); }
  [[nodiscard]] bool is_positive_constant() const { return is_constant() && factor > 0; }

  friend auto operator<=>(const Term&, const Term&) = default;
};

using Extents = std::vector<Term>;

/// Nothing where not even the number of extents is known.
using MaybeExtents = std::optional<Extents>;

inline Term monomial(std::int64_t factor, std::vector<std::size_t> symbols) {
  constexpr std::size_t most_symbols = 16;
  if (factor != 0 && !symbols.empty() && (factor < 0 || symbols.size() > most_symbols)) {
    return {};
  }
  Term result(factor);
  if (factor != 0) {
    result.symbols = std::move(symbols);
  }
  return result;
}

/// Whether sums and products with it can be checked for overflow in doubles.
inline bool is_moderate(const Term& a) {
  return a.known && a.factor >= -limits::tensor_elements && a.factor <= limits::tensor_elements;
}

inline Term operator*(const Term& a, const Term& b) {
  const double size = static_cast<double>(a.factor) * static_cast<double>(b.factor);
  if (!a.known || !b.known || size > 0x1p53 || size < -0x1p53) {
    return {};
  }
  std::vector<std::size_t> symbols;
  std::ranges::merge(a.symbols, b.symbols, std::back_inserter(symbols));
  return monomial(a.factor * b.factor, std::move(symbols));
}

/// Known only if nothing remains.
inline Term operator/(const Term& a, const Term& b) {
  if (!a.known || !b.known || b.factor <= 0 || a.factor % b.factor != 0 ||
      !std::ranges::includes(a.symbols, b.symbols)) {
    return {};
  }
  std::vector<std::size_t> symbols;
  std::ranges::set_difference(a.symbols, b.symbols, std::back_inserter(symbols));
  return monomial(a.factor / b.factor, std::move(symbols));
}

/// a + sign · b
inline Term sum(const Term& a, const Term& b, std::int64_t sign = 1) {
  if (!is_moderate(a) || !is_moderate(b) || (a.symbols != b.symbols && a != 0 && b != 0)) {
    return {};
  }
  return monomial(a.factor + sign * b.factor, a == 0 ? b.symbols : a.symbols);
}

inline Term product(Extents::const_iterator first, Extents::const_iterator last) {
  Term result = 1;
  for (; first != last; ++first) {
    result = result * *first;
  }
  return result;
}

inline bool all_known(const Extents& list) { return std::ranges::all_of(list, &Term::known); }

/// The numbers, if all are constants.
inline std::optional<Ints> constants_in(const MaybeExtents& list) {
  if (!list || !std::ranges::all_of(*list, &Term::is_constant)) {
    return std::nullopt;
  }
  Ints numbers;
  std::ranges::transform(*list, std::back_inserter(numbers), &Term::factor);
  return numbers;
}

} // namespace qfuse::detail::symbolic
