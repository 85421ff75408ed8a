// The patterns for a quantized operand, and how an action gets what they captured.
#pragma once

#include "qfuse/pattern/match.hpp"

#include <algorithm>
#include <concepts>
#include <optional>
#include <string>
#include <vector>

namespace qfuse::detail::lowering {

using namespace pattern;

/// A QuantizeLinear or DequantizeLinear node, and its operands.
struct Qdq {
  Node node;
  Value data;
  Value scale;
  Value zero_point;

  static Qdq of(Node node) { return {node, node.input(0), node.input(1), node.input(2)}; }
};

template <FixedString Name, FixedString Part> consteval auto part_name() {
  // NOLINTNEXTLINE(*-avoid-c-arrays): FixedString is made from one.
  char text[Name.view().size() + Part.view().size() + 1] = {};
  std::copy_n(Part.view().data(), Part.view().size(),
              std::copy_n(Name.view().data(), Name.view().size(), text));
  return FixedString(text);
}

/// `absent_or<any>` without an alternative, each of which would compile the rest of the pattern
/// again. It captures a null Value for an input that is left out.
struct any_or_absent : Test<any_or_absent> {
  static constexpr Traits traits = {.may_be_absent = true};
  static bool holds(View /*context*/, Cursor /*at*/) { return true; }
  static std::string wanted() { return "anything"; }
};

/// For the name "x", the DequantizeLinear "x" of "x.data", "x.scale" and "x.zero_point".
template <FixedString Name, Pattern Data = any>
struct dequantized
    : as<Name,
         op<"DequantizeLinear", as<part_name<Name, ".data">(), Data>,
            as<part_name<Name, ".scale">()>, as<part_name<Name, ".zero_point">(), any_or_absent>>> {
};

template <FixedString Names> using unary = op<Names, dequantized<"x">, more_inputs>;
template <FixedString Names> using binary = op<Names, dequantized<"x">, dequantized<"y">>;
using concat = op<"Concat", every_input<as<"xs", op<"DequantizeLinear">>>>;

/// A bias in float has only "b.data".
template <FixedString Names, Pattern Data = dequantized<"x">>
using layer =
    op<Names, Data, dequantized<"w">, one_of<dequantized<"b">, as<"b.data", any_or_absent>>>;

template <class T> T or_null(const std::optional<T>& handle) { return handle.value_or(T{}); }
template <std::derived_from<Handle> T> T or_null(T handle) { return handle; }

/// What `dequantized<Name>` captured, or a list for a name that stands for several nodes.
template <FixedString Name, Pattern P> auto captured(const Match<P>& match) {
  const auto found = match[CaptureName<Name>{}];
  if constexpr (std::same_as<decltype(found), const std::vector<Node>>) {
    std::vector<Qdq> all(found.size());
    std::transform(found.begin(), found.end(), all.begin(), Qdq::of);
    return all;
  } else {
    return Qdq{or_null(found), or_null(match[CaptureName<part_name<Name, ".data">()>{}]),
               or_null(match[CaptureName<part_name<Name, ".scale">()>{}]),
               or_null(match[CaptureName<part_name<Name, ".zero_point">()>{}])};
  }
}

} // namespace qfuse::detail::lowering
