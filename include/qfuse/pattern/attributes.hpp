// Clauses on a node's attributes, and on the inputs that replaced them in later opsets.
#pragma once

#include "qfuse/graph/parameter.hpp"
#include "qfuse/pattern/context.hpp"
#include "qfuse/pattern/literal.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/fixed_string.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace qfuse::detail {

template <FixedString Name> const Attribute* find_attribute(Node node) {
  return AttributeAccess::find(node.attributes(), symbol<Name>());
}

/// The standard operators that have an attribute of this name.
template <FixedString Name> struct Owners {
  static constexpr auto rows = standard_attributes_named(Name.view());
  static constexpr auto ids = [] {
    std::array<std::uint32_t, rows.size() + 1> ops{first_custom_op};
    for (std::size_t i = 0; i < rows.size(); ++i) {
      ops[i + 1] = standard_op_id(rows[i].op);
    }
    return ops;
  }();

  /// Whether one of these operators has it. A custom one may have any.
  static constexpr bool fits(const OpSet& ops) {
    bool found = false;
    for (const std::uint32_t id : ids) {
      found = found || ops.contains(id);
    }
    return found;
  }

  static const StandardAttribute* row_of(Node node) {
    for (std::size_t i = rows.size(); i-- > 0;) {
      if (ids[i + 1] == Access::vertex(node).op &&
          (rows[i].since == 0 || node.opset() >= rows[i].since)) {
        return &rows[i];
      }
    }
    return nullptr;
  }
};

template <FixedString Name, Literal Wanted, bool IsDefault>
struct AttributeIs : Test<AttributeIs<Name, Wanted, IsDefault>, true> {
  static constexpr bool fits(const OpSet& ops) { return Owners<Name>::fits(ops); }

  static bool holds(View context, Cursor at) {
    const Attribute* attribute = find_attribute<Name>(context.node(at));
    return attribute == nullptr ? IsDefault && at.node != nothing : Wanted.equals(*attribute);
  }
  static std::string wanted() { return std::string(Name.view()) + " = " + Wanted.to_text(); }
  static std::string found(Value value) {
    const Attribute* attribute = find_attribute<Name>(value.producer());
    return attribute == nullptr ? "it unset" : to_text(*attribute);
  }
};

/// Axes that differ by `rank` are the same. It is 0 for what is no axis.
QFUSE_NOINLINE inline bool is_set_to(const Setting& setting, const Literal& wanted,
                                     std::int64_t rank) {
  if (wanted.kind == Literal::Kind::text) {
    const auto text = setting.text();
    return text && std::equal(text->begin(), text->end(), wanted.items.begin(),
                              wanted.items.begin() + wanted.size);
  }
  if (setting.size() != wanted.size) {
    return false;
  }
  if (wanted.kind == Literal::Kind::real) {
    return static_cast<float>(setting.at<double>(0)) == static_cast<float>(wanted.number());
  }
  const auto from_front = [turn = static_cast<double>(rank)](double number) {
    return number < 0 ? number + turn : number;
  };
  for (std::size_t i = 0; i < wanted.size; ++i) {
    if (from_front(setting.at<double>(i)) != from_front(static_cast<double>(wanted.items[i]))) {
      return false;
    }
  }
  return true;
}

inline std::string to_text(const Setting& setting) {
  if (const auto text = setting.text()) {
    return in_quotes(*text);
  }
  std::string list;
  for (std::size_t i = 0; i < setting.size().value_or(0); ++i) {
    const std::string number = to_text(static_cast<float>(setting.at<double>(i)));
    append_item(list, number.ends_with(".0") ? number.substr(0, number.size() - 2) : number);
  }
  return !setting.size()       ? "it unset or not constant"
         : setting.size() == 1 ? list
                               : "[" + list + "]";
}

/// For each operator, its first input that was once an attribute, or 0. A template, so that only
/// the units that need the table compute it.
template <bool Needed>
inline constexpr auto first_parameter_port = [] {
  std::array<std::uint8_t, 256> ports{};
  for (const StandardAttribute& row : standard_attributes) {
    if (Needed && row.port != 0) {
      std::uint8_t& first = ports[standard_op_id(row.op)];
      first = first == 0 || row.port < first ? row.port : first;
    }
  }
  return ports;
}();

} // namespace qfuse::detail

namespace qfuse::pattern {

/// A node on which an attribute is set.
template <FixedString Name> struct has_attribute : detail::Test<has_attribute<Name>, true> {
  static constexpr bool fits(const detail::OpSet& ops) { return detail::Owners<Name>::fits(ops); }

  static bool holds(detail::View context, detail::Cursor at) {
    return detail::find_attribute<Name>(context.node(at)) != nullptr;
  }
  static std::string wanted() { return "the attribute " + std::string(Name.view()); }
  static std::string found(Value /*value*/) { return "it unset"; }
};

// These two are structs, because g++ 12 crashes on an alias that passes a list on. It also takes
// `node.attribute<T>` in a generic lambda for the first, and then quotes the line with its name.

/// A node with an attribute set to a number, a string or a list such as `ints<0, 2, 1>`.
template <FixedString Name, detail::Literal Wanted>
struct attribute // In a generic lambda, read one with node.attribute_or("name", otherwise).
    : detail::AttributeIs<Name, Wanted, false> {};

/// The same for an attribute's default value, which it also has when it is not set.
template <FixedString Name, detail::Literal Default>
struct default_attribute : detail::AttributeIs<Name, Default, true> {};

/// A node with this parameter in any opset: as an attribute, as the constant input that replaced
/// it, or by the operator's default. An axis may be counted from either end, if the rank is known.
template <FixedString Name, detail::Literal Wanted>
struct parameter : detail::Test<parameter<Name, Wanted>> {
  static constexpr detail::Traits traits = detail::as_clause({.parameters = true});
  static constexpr bool fits(const detail::OpSet& ops) { return detail::Owners<Name>::fits(ops); }

  static bool holds(detail::View context, detail::Cursor at) {
    const Node node = context.node(at);
    const Attribute* set = detail::find_attribute<Name>(node);
    return (set != nullptr && Wanted.equals(*set)) || holds_otherwise(node);
  }
  static std::string wanted() { return std::string(Name.view()) + " = " + Wanted.to_text(); }
  static std::string found(Value value) { return detail::to_text(setting(value.producer())); }

private:
  static detail::Setting setting(Node node) {
    return {node, detail::find_attribute<Name>(node), detail::Owners<Name>::row_of(node)};
  }

  QFUSE_NOINLINE static bool holds_otherwise(Node node) {
    constexpr bool names_axes = Name.view() == "axis" || Name.view() == "axes";
    const Value indexed = node.is("Unsqueeze") || node.is("OneHot") ? node.output() : node.input(0);
    const bool counts = names_axes && node.op().is_standard() && indexed.rank() != dynamic;
    return detail::is_set_to(setting(node), Wanted, counts ? indexed.rank() : 0);
  }
};

} // namespace qfuse::pattern
