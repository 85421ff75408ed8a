// The right side of a rule as a type. It is written in the words of the pattern language, and in
// these few more, and becomes an action like any other.
#pragma once

#include "qfuse/pattern/match.hpp"
#include "qfuse/rewrite/editor.hpp"
#include "qfuse/rewrite/new_node.hpp"

#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>

namespace qfuse {
namespace detail {

/// A part that can be made, but not matched.
struct Made : Atom<Made> {
  static constexpr Traits traits = as_clause({});

  template <Matching C, Next K> static bool match(C /*context*/, Cursor /*at*/, const K& /*next*/) {
    static_assert(std::is_void_v<C>, "qfuse: this belongs in a replacement, and not in a pattern");
    return false;
  }
};

} // namespace detail

namespace pattern {

/// All the inputs of a captured node.
template <FixedString Name> struct inputs_of : detail::Made {};

/// One of them, which is left out if the node lacks it.
template <FixedString Name, std::size_t Port> struct input_of : detail::Made {};

/// All the attributes that are set on a captured node.
template <FixedString Name> struct attributes_of : detail::Made {};

/// One of them, if it is set, under its own name or another.
template <FixedString Name, FixedString Attribute, FixedString Renamed = Attribute>
struct attribute_of : detail::Made {};

/// A constant: the `Tensor` that a function makes of the named captures.
template <auto Function, FixedString... Names> struct computed_constant : detail::Made {};

/// An attribute with the value that a function makes of the named captures.
template <FixedString Attribute, auto Function, FixedString... Names>
struct computed_attribute : detail::Made {};

} // namespace pattern

namespace detail {

/// Makes a replacement for one match of P. `put` gives a node one of its parts.
template <Pattern P> struct Replacer {
  const Match<P>& match;
  const MatchedNodes& nodes;
  Editor& edit;

  /// A node is a fusion. Anything else only takes over the uses of the result, so the matched nodes
  /// may have other readers.
  template <Pattern R> void replace(R whole) const {
    if constexpr (requires { this->assembled(whole); }) {
      assembled(whole).fuse(nodes);
    } else {
      static_assert(!P::traits.leads_on, "qfuse: this pattern's root is not its result, so its "
                                         "replacement must be an op<>");
      const Value old =
          P::traits.any_output ? read_result(edit, match.root()) : match.root().output();
      if (const Value with = result(whole)) {
        old.port() == 0 ? edit.replace(match.root(), with) : edit.replace(old, with);
      }
    }
  }

private:
  template <FixedString Name, Pattern... Parts>
  [[nodiscard]] NewNode assembled(NodeOf<OneOfOps<Name>, Parts...> /*node*/) const {
    constexpr OpList list = OneOfOps<Name>::list;
    static_assert(list.standard_count + list.custom_count == 1,
                  "qfuse: a node of a replacement has one operator");
    require_attributes<(names_fit<Parts>(list.set) && ...)>();
    NewNode node(edit, OpAccess::spelled(Name.view()), match.root().output().element_type());
    (put(node, Parts{}), ...);
    return node;
  }

  template <Pattern Part> static constexpr bool names_fit([[maybe_unused]] const OpSet& ops) {
    if constexpr (requires { &Part::fits; }) {
      return Part::fits(ops);
    } else {
      return true;
    }
  }

  template <FixedString Name> [[nodiscard]] auto get() const {
    return match[pattern::captured<Name>];
  }

  /// Null if the capture is optional and empty.
  template <FixedString Name> [[nodiscard]] Node node_named() const {
    using Found = decltype(get<Name>());
    if constexpr (std::convertible_to<Found, std::optional<Node>>) {
      return std::optional<Node>(get<Name>()).value_or(Node{});
    } else {
      static_assert(P::traits.captures.find(Name.view()) == P::traits.captures.size,
                    "qfuse: this needs the name of one captured op<>");
      return {};
    }
  }

  template <FixedString Name, Pattern Any>
  [[nodiscard]] Value result(pattern::as<Name, Any> /*part*/) const {
    using Found = decltype(get<Name>());
    static_assert(std::derived_from<Found, Handle>,
                  "qfuse: the whole replacement cannot be an optional capture or a range");
    if constexpr (std::same_as<Found, Node>) {
      return read_result(edit, get<Name>());
    } else if constexpr (std::same_as<Found, Value>) {
      return get<Name>();
    } else {
      return {};
    }
  }
  template <Literal Number> [[nodiscard]] Value result(pattern::splat<Number> /*part*/) const {
    const Value old = match.root().output();
    return add_filled(edit, old.element_type(), old.shape(), Number.number());
  }
  template <FixedString Name, std::size_t Port>
  [[nodiscard]] Value result(pattern::input_of<Name, Port> /*part*/) const {
    return node_named<Name>().input(Port);
  }
  template <auto Function, FixedString... Names>
  [[nodiscard]] Value result(pattern::computed_constant<Function, Names...> /*part*/) const {
    return edit.add_constant(Function(get<Names>()...));
  }
  template <Literal... Numbers>
  [[nodiscard]] Value result(pattern::constant_list<Numbers...> /*part*/) const {
    if constexpr (((Numbers.kind == Literal::Kind::integer) && ...)) {
      return edit.add_constant(Tensor::list(Ints{Numbers.items[0]...}));
    } else {
      return edit.add_constant(Tensor::list(Floats{static_cast<float>(Numbers.number())...}));
    }
  }
  template <Literal Number, ElementType Type>
  [[nodiscard]] Value
  result(pattern::all_of<pattern::splat<Number>, pattern::element<Type>> /*part*/) const {
    return add_filled(edit, Type, Shape{}, Number.number());
  }
  template <class Unknown = int> [[nodiscard]] Value result(PatternTag /*part*/) const {
    static_assert(std::is_void_v<Unknown>,
                  "qfuse: a replacement is made of op<>, captures, constants and attributes");
    return {};
  }

  template <FixedString Name, Pattern... Parts>
  void put(NewNode& node, NodeOf<OneOfOps<Name>, Parts...> part) const {
    node.add(assembled(part).make());
  }
  template <FixedString Name, Pattern Any>
  void put(NewNode& node, pattern::as<Name, Any> /*part*/) const {
    node.add(get<Name>());
  }
  template <FixedString Name> void put(NewNode& node, pattern::inputs_of<Name> /*part*/) const {
    node.add(node_named<Name>().inputs());
  }
  template <Literal Number> void put(NewNode& node, pattern::splat<Number> /*part*/) const {
    node.add_number(Number.number());
  }
  void put(NewNode& node, pattern::absent /*part*/) const { node.add(Value{}); }

  template <FixedString Name, Literal Given>
  void put(NewNode& node, pattern::attribute<Name, Given> /*part*/) const {
    node.set(Given.as_attribute(Name.view()));
  }
  template <FixedString Name, Literal Given>
  void put(NewNode& node, pattern::parameter<Name, Given> /*part*/) const {
    node.set_parameter(Name.view(), Given);
  }
  template <FixedString Name> void put(NewNode& node, pattern::attributes_of<Name> /*part*/) const {
    for (const Attribute& attribute : node_named<Name>().attributes()) {
      node.set(attribute);
    }
  }
  template <FixedString Name, FixedString Old, FixedString New>
  void put(NewNode& node, pattern::attribute_of<Name, Old, New> /*part*/) const {
    if (const Attribute* attribute = find_attribute<Old>(node_named<Name>())) {
      node.set(AttributeAccess::renamed(*attribute, symbol<New>()));
    }
  }
  template <FixedString Name, auto Function, FixedString... Names>
  void put(NewNode& node, pattern::computed_attribute<Name, Function, Names...> /*part*/) const {
    node.set({Name.view(), Function(get<Names>()...)});
  }

  /// Any other part is one value. An overload above that takes a base of the part is to win.
  struct OneValue {
    Value (*make)(const Replacer&);

    template <Pattern Part>
    OneValue(Part /*part*/) : make([](const Replacer& self) { return self.result(Part{}); }) {}
  };
  void put(NewNode& node, OneValue part) const { node.add(part.make(*this)); }
};

} // namespace detail
} // namespace qfuse
