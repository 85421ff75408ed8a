// Patterns on the contents of a constant.
#pragma once

#include "qfuse/pattern/capture.hpp"
#include "qfuse/pattern/context.hpp"
#include "qfuse/pattern/literal.hpp"
#include "qfuse/pattern/predicates.hpp"
#include "qfuse/support/compiler.hpp"

#include <cmath>
#include <cstddef>
#include <string>

namespace qfuse::detail {

/// A test on a constant, which `Self::accepts(tensor)` decides.
template <class Self> struct ConstantTest : Test<Self> {
  static constexpr Traits traits = {.leaf = true};
  static bool holds(View context, Cursor at) {
    const Tensor* tensor = context.value(at).constant();
    return tensor != nullptr && Self::accepts(*tensor);
  }
  static std::string found(Value value) {
    return value.constant() != nullptr ? to_text(*value.constant()) : Test<Self>::found(value);
  }
};

QFUSE_NOINLINE inline bool is_about(const Tensor& tensor, double number, double tolerance) {
  bool close = is_numeric(tensor.element_type()) && tensor.size() != 0;
  for (std::size_t index = 0; close && index < tensor.size(); ++index) {
    close = std::abs(tensor.at<double>(index) - number) <= tolerance * std::abs(number);
  }
  return close || is_filled_with(tensor, number);
}

} // namespace qfuse::detail

namespace qfuse::pattern {

/// A constant whose elements all equal a number, to the precision of their type.
template <detail::Literal Number> struct splat : detail::ConstantTest<splat<Number>> {
  static_assert(Number.is_number(),
                "qfuse: splat<> takes one number; use constant_list<> for a list");

  static bool accepts(const Tensor& tensor) {
    return detail::is_filled_with(tensor, Number.number());
  }
  static std::string wanted() { return "the constant " + Number.to_text(); }
};

/// The same, or within a share `Tolerance` of the number, as exporters write it with fewer digits.
template <detail::Literal Number, detail::Literal Tolerance = 1e-4>
struct about : detail::ConstantTest<about<Number, Tolerance>> {
  static_assert(Number.is_number() && Tolerance.is_number(), "qfuse: about<> takes numbers");

  static bool accepts(const Tensor& tensor) {
    return detail::is_about(tensor, Number.number(), Tolerance.number());
  }
  static std::string wanted() { return "a constant of about " + Number.to_text(); }
};

/// A one-dimensional constant with exactly these elements.
template <detail::Literal... Numbers>
struct constant_list : detail::ConstantTest<constant_list<Numbers...>> {
  static_assert((Numbers.is_number() && ...), "qfuse: constant_list<> takes numbers");

  static bool accepts(const Tensor& tensor) {
    [[maybe_unused]] std::size_t index = 0;
    return tensor.shape().size() == 1 && tensor.size() == sizeof...(Numbers) &&
           detail::is_numeric(tensor.element_type()) &&
           ((tensor.at<double>(index++) == detail::as_stored(tensor, Numbers.number())) && ...);
  }
  static std::string wanted() {
    std::string list;
    (detail::append_item(list, Numbers.to_text()), ...);
    return "the constant [" + list + "]";
  }
};

/// Captures a constant, as `as` does. But a name that occurs twice needs only equal contents, since
/// exporters often store a constant once for each use.
template <FixedString Name> struct same_constant : detail::Atom<same_constant<Name>> {
  static constexpr detail::Traits traits = as<Name, constant>::traits;

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    constexpr const detail::Captures& table = C::Bindings::table;
    constexpr std::size_t index = table.find(Name.view());
    if constexpr (table.list[index].shared) {
      if (const detail::Id first = context.bindings().single[index]; first != detail::nothing) {
        const Tensor* earlier = context.value(context.cursor(first)).constant();
        const Tensor* own = context.value(at).constant();
        const bool equal = earlier != nullptr && own != nullptr && *earlier == *own;
        return context.template require<same_constant>(equal, at, next);
      }
    }
    return as<Name, constant>::match(context, at, next);
  }
  static std::string wanted() { return "a constant equal to " + detail::in_quotes(Name.view()); }
  static std::string found(Value value) { return splat<0>::found(value); }
};

} // namespace qfuse::pattern
