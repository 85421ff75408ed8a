// The pattern for a node: its operator, its operands and its attributes.
#pragma once

#include "qfuse/pattern/attributes.hpp"
#include "qfuse/pattern/context.hpp"
#include "qfuse/pattern/operands.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/fixed_string.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace qfuse::detail {

/// Calls `visit` with each name of a list such as "Conv|ConvTranspose".
template <std::invocable<std::string_view> Visit>
constexpr void for_each_name(std::string_view names, const Visit& visit) {
  for (std::size_t start = 0, end = 0; end <= names.size(); ++end) {
    if (end == names.size() || names[end] == '|') {
      visit(names.substr(start, end - start));
      start = end + 1;
    }
  }
}

struct OpList {
  OpSet set;
  std::uint32_t last_standard = 0;
  std::size_t standard_count = 0;
  std::size_t custom_count = 0;
  bool misspelt = false;

  constexpr explicit OpList(std::string_view names) {
    for_each_name(names, [this](std::string_view name) {
      if (const std::uint32_t id = standard_op_id(name); id != 0) {
        set.insert(last_standard = id);
        ++standard_count;
      } else {
        set.insert(first_custom_op);
        ++custom_count;
        misspelt = misspelt || domain_length(name) == name.size();
      }
    });
  }
};

/// A node of one of the listed operators.
template <FixedString Names> struct OneOfOps : Test<OneOfOps<Names>> {
  static constexpr OpList list{Names.view()};
  static_assert(!list.misspelt, "qfuse: this is not a standard ONNX operator; check its spelling, "
                                "or write a custom one as \"domain::Type\"");
  static constexpr Traits traits = {.roots = list.set, .node = true};

  static bool holds(View context, Cursor at) {
    const Vertex& node = context.graph().at(at.node);
    if constexpr (list.custom_count != 0) {
      if (node.op == first_custom_op) {
        static const auto symbols = custom_symbols();
        return std::find(symbols.begin(), symbols.end(), node.custom_op) != symbols.end();
      }
    }
    if constexpr (list.standard_count <= 1) {
      return list.standard_count == 1 && node.op == list.last_standard;
    } else {
      static constexpr auto table = [] {
        std::array<bool, 256> listed{};
        for (std::uint32_t id = 0; id < first_custom_op; ++id) {
          listed[id] = list.set.contains(id);
        }
        return listed;
      }();
      return table[node.op];
    }
  }

  static std::string wanted() {
    std::string text;
    for_each_name(Names.view(), [&](std::string_view name) { append_item(text, name, " or "); });
    return text;
  }

private:
  QFUSE_NOINLINE static auto custom_symbols() {
    std::array<Symbol, list.custom_count> symbols{};
    Symbol* next = symbols.data();
    for_each_name(Names.view(), [&](std::string_view name) {
      if (standard_op_id(name) == 0) {
        *next++ = intern(name);
      }
    });
    return symbols;
  }
};

struct AnyOp : Test<AnyOp> {
  static constexpr Traits traits = {.node = true};
  static bool holds(View /*context*/, Cursor at) { return at.node != nothing; }
  static std::string wanted() { return "a node"; }
};

/// No input is present past the listed ones, so a rule cannot lose one that it did not know of.
/// With `Parameters`, those that were once attributes do not count.
template <std::size_t Listed, bool Parameters>
struct AtMostInputs : Test<AtMostInputs<Listed, Parameters>, true> {
  static bool holds(View context, Cursor at) {
    const Vertex& node = context.graph().at(at.node);
    if constexpr (Parameters) {
      if (const std::size_t first = first_parameter_port<Parameters>[node.op]; first != 0) {
        return first <= Listed || node.present <= Listed;
      }
    }
    return node.present <= Listed;
  }
  static std::string wanted() { return "at most " + std::to_string(Listed) + " inputs"; }
  static std::string found(Value value) { return std::to_string(value.producer().input_count()); }
};

/// How many operands a part of `op<>` stands for.
template <Pattern P> inline constexpr std::size_t operand_width = P::traits.clause ? 0 : 1;
template <Pattern A, Pattern B>
inline constexpr std::size_t operand_width<pattern::either_order<A, B>> = 2;

/// What the parts of an `op<>` say of the node's inputs.
template <Pattern... Parts> struct ListedInputs {
  static constexpr std::size_t port_of(std::size_t part) {
    const std::array<std::size_t, sizeof...(Parts)> widths = {operand_width<Parts>...};
    std::size_t port = 0;
    for (std::size_t i = 0; i < part; ++i) {
      port += widths[i];
    }
    return port;
  }

  static constexpr std::size_t listed = (operand_width<Parts> + ... + 0);
  /// The node may have inputs past the listed ones.
  static constexpr bool is_open = listed == 0 || (std::same_as<Parts, pattern::more_inputs> || ...);
  static constexpr bool has_parameters =
      ((Parts::traits.clause && Parts::traits.parameters) || ...);
  /// How many it must have.
  static constexpr std::size_t least = [] {
    [[maybe_unused]] std::size_t port = 0;
    return std::max({std::size_t{0}, (port += operand_width<Parts>,
                                      Parts::traits.clause          ? Parts::traits.least_inputs
                                      : Parts::traits.may_be_absent ? 0
                                                                    : port)...});
  }();
};

template <Pattern Which, Pattern... Parts> struct NodeOf : Atom<NodeOf<Which, Parts...>> {
  static constexpr Traits traits = [] {
    require_attributes<(attributes_fit<Parts>(Which::traits.roots) && ...)>();
    using Inputs = ListedInputs<Parts...>;
    require_inputs<takes_inputs(Which::traits.roots, Inputs::least,
                                Inputs::is_open || Inputs::has_parameters ? OpSignature::many
                                                                          : Inputs::listed)>();
    Traits all = together({&Parts::traits...});
    all.roots = Which::traits.roots;
    all.node = true;
    return all;
  }();

  template <Matching C, Next K> static bool match(C context, Cursor at, const K& next) {
    using Clauses = decltype(clauses(std::index_sequence_for<Parts...>{}));
    return Clauses::match(context, at, next) && context.record(at.node);
  }

private:
  static constexpr std::size_t port_of(std::size_t part) {
    return ListedInputs<Parts...>::port_of(part);
  }

  template <std::size_t Index, Pattern P>
  using Clause = std::conditional_t<P::traits.clause, P, pattern::input<port_of(Index), P>>;

  template <std::size_t... Index> static auto clauses(std::index_sequence<Index...> /*indices*/) {
    static_assert(((operand_width<Parts> != 2 || port_of(Index) == 0) && ...),
                  "qfuse: either_order<> stands for the first two operands, so it must come first");
    using Inputs = ListedInputs<Parts...>;
    if constexpr (Inputs::is_open) {
      return Each<Which, Clause<Index, Parts>...>{};
    } else {
      return Each<Which, AtMostInputs<Inputs::listed, Inputs::has_parameters>,
                  Clause<Index, Parts>...>{};
    }
  }
};

} // namespace qfuse::detail

namespace qfuse::pattern {

/// A node of one of the operators in `Names`, such as "Conv|ConvTranspose" or "my.domain::Type".
/// `Parts` are its operands in order, and clauses such as `attribute<>` and `input<>`.
/// If it lists operands, the node has no others unless the list ends with `more_inputs`.
template <detail::FixedString Names, Pattern... Parts>
using op = detail::NodeOf<detail::OneOfOps<Names>, Parts...>;

/// The same for a node of any operator.
template <Pattern... Parts> using any_op = detail::NodeOf<detail::AnyOp, Parts...>;

} // namespace qfuse::pattern
