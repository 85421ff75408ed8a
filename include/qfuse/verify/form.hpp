// A pattern's type as a value, from which graphs can be drawn. It holds what a graph must have, and
// leaves out what only the matcher can tell: negations and predicates.
#pragma once

#include "qfuse/pattern/match.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::drawing {

struct Form {
  enum class Kind : std::uint8_t {
    anything,
    // The structure, in `parts`.
    node,
    all,
    one,
    custom,
    name,
    output,
    input,
    either_order,
    some_input,
    every_input,
    more_inputs,
    chain,
    forward,
    previous,
    repeat,
    siblings,
    read_by,
    // Clauses on the attribute `name`.
    attribute,
    default_attribute,
    has_attribute,
    parameter,
    // Tests on a value.
    absent,
    constant,
    splat,
    list,
    graph_input,
    graph_output,
    single_use,
    element,
    rank,
    shape,
  };

  Kind kind = Kind::anything;
  std::vector<Form> parts{};
  /// Of operators, a capture or an attribute.
  std::string name{};
  /// A port, bounds, element types or extents.
  Ints numbers{};
  std::vector<Literal> literals{};
  /// For each extent of a shape, its name or nothing.
  std::vector<std::string> extent_names{};
  /// As in the pattern's traits.
  bool is_clause = false;
  bool links = false;
};

/// An overload for each construct. A struct that derives from one finds it too.
struct Forms {
  using Kind = Form::Kind;

  template <Pattern P> static Form of() {
    Form form = read(P{});
    form.is_clause = P::traits.clause;
    form.links = P::traits.links;
    return form;
  }

  template <Pattern... Parts>
  static Form with(Kind kind, std::string_view text = {}, Ints numbers = {}) {
    return {kind, {of<Parts>()...}, std::string(text), std::move(numbers)};
  }

  static Form given(Kind kind, std::string_view text, std::vector<Literal> literals) {
    return {kind, {}, std::string(text), {}, std::move(literals)};
  }

  static Form read(const PatternTag& /*other*/) { return {}; }

  template <FixedString Ops, Pattern... Ps>
  static Form read(const NodeOf<OneOfOps<Ops>, Ps...>& /*p*/) {
    return with<Ps...>(Kind::node, Ops.view());
  }
  template <Pattern... Ps> static Form read(const NodeOf<AnyOp, Ps...>& /*p*/) {
    return with<Ps...>(Kind::node);
  }
  template <Pattern P, Pattern... Ps> static Form read(const pattern::all_of<P, Ps...>& /*p*/) {
    return with<P, Ps...>(Kind::all);
  }
  template <Pattern... Ps> static Form read(const pattern::one_of<Ps...>& /*p*/) {
    return with<Ps...>(Kind::one);
  }
  template <Matcher M, Pattern... Ps> static Form read(const pattern::custom<M, Ps...>& /*p*/) {
    return with<Ps...>(Kind::custom);
  }
  template <Pattern P, Pattern Example> static Form read(const pattern::hinted<P, Example>& /*p*/) {
    return of<Example>();
  }
  template <FixedString Name, Pattern P> static Form read(const pattern::as<Name, P>& /*p*/) {
    return with<P>(Kind::name, Name.view());
  }
  template <Pattern P, auto F, FixedString... Names>
  static Form read(const pattern::such_that<P, F, Names...>& /*p*/) {
    return of<P>();
  }
  template <Pattern P> static Form read(const pattern::in_context<P>& /*p*/) { return of<P>(); }

  template <std::size_t Port, Pattern P> static Form read(const pattern::output<Port, P>& /*p*/) {
    return with<P>(Kind::output, {}, {std::int64_t{Port}});
  }
  template <std::size_t Port, Pattern P> static Form read(const pattern::input<Port, P>& /*p*/) {
    return with<P>(Kind::input, {}, {std::int64_t{Port}});
  }
  template <Pattern A, Pattern B> static Form read(const pattern::either_order<A, B>& /*p*/) {
    return with<A, B>(Kind::either_order);
  }
  template <Pattern P> static Form read(const pattern::some_input<P>& /*p*/) {
    return with<P>(Kind::some_input);
  }
  template <Pattern P> static Form read(const pattern::every_input<P>& /*p*/) {
    return with<P>(Kind::every_input);
  }
  static Form read(const pattern::more_inputs& /*p*/) { return {Kind::more_inputs}; }

  template <bool Forward, Pattern... Ps> static Form read(const Sequence<Forward, Ps...>& /*p*/) {
    return with<Ps...>(Forward ? Kind::forward : Kind::chain);
  }
  static Form read(const pattern::previous& /*p*/) { return {Kind::previous}; }
  template <Pattern P> static Form read(const pattern::maybe<P>& /*p*/) {
    return with<P>(Kind::repeat, {}, {0, 1});
  }
  template <std::size_t Least, std::size_t Most, Pattern P>
  static Form read(const pattern::repeat<Least, Most, P>& /*p*/) {
    return with<P>(Kind::repeat, {}, {std::int64_t{Least}, std::int64_t{Most}});
  }
  template <Pattern P> static Form read(const pattern::through<P>& /*p*/) {
    return with<P>(Kind::repeat, {}, {0, 2});
  }
  template <Pattern Source, Pattern P, Pattern... Ps>
  static Form read(const pattern::siblings<Source, P, Ps...>& /*p*/) {
    return with<Source, pattern::chain<P, Ps...>>(Kind::siblings);
  }

  template <Pattern... Ps> static Form read(const pattern::feeds<Ps...>& /*p*/) {
    return with<pattern::any, Ps...>(Kind::forward);
  }
  template <Pattern P> static Form read(const pattern::read_by<P>& /*p*/) {
    return with<P>(Kind::read_by);
  }
  template <Pattern P> static Form read(const pattern::only_read_by<P>& /*p*/) {
    return with<pattern::read_by<P>, OneUse>(Kind::all);
  }
  template <Pattern T, Pattern P> static Form read(const pattern::some_use<T, P>& /*p*/) {
    return with<pattern::one_of<P, pattern::all_of<T, pattern::read_by<P>>>>(Kind::read_by);
  }
  template <Pattern T, Pattern P> static Form read(const pattern::every_use<T, P>& /*p*/) {
    return read(pattern::some_use<T, P>{});
  }

  template <FixedString Name, Literal Wanted, bool IsDefault>
  static Form read(const AttributeIs<Name, Wanted, IsDefault>& /*p*/) {
    return given(IsDefault ? Kind::default_attribute : Kind::attribute, Name.view(), {Wanted});
  }
  template <FixedString Name, Literal Wanted>
  static Form read(const pattern::parameter<Name, Wanted>& /*p*/) {
    return given(Kind::parameter, Name.view(), {Wanted});
  }
  template <FixedString Name> static Form read(const pattern::has_attribute<Name>& /*p*/) {
    return given(Kind::has_attribute, Name.view(), {});
  }

  static Form read(const pattern::absent& /*p*/) { return {Kind::absent}; }
  static Form read(const pattern::constant& /*p*/) { return {Kind::constant}; }
  template <FixedString Name> static Form read(const pattern::same_constant<Name>& /*p*/) {
    return given(Kind::constant, Name.view(), {});
  }
  template <Literal Number> static Form read(const pattern::splat<Number>& /*p*/) {
    return given(Kind::splat, {}, {Number});
  }
  template <Literal Number, Literal Share>
  static Form read(const pattern::about<Number, Share>& /*p*/) {
    return given(Kind::splat, {}, {Number});
  }
  template <Literal... Numbers> static Form read(const pattern::constant_list<Numbers...>& /*p*/) {
    return given(Kind::list, {}, {Numbers...});
  }
  static Form read(const pattern::graph_input& /*p*/) { return {Kind::graph_input}; }
  static Form read(const pattern::graph_output& /*p*/) { return {Kind::graph_output}; }
  static Form read(const OneUse& /*p*/) { return {Kind::single_use}; }
  template <ElementType... Types> static Form read(const pattern::element<Types...>& /*p*/) {
    return with<>(Kind::element, {}, {static_cast<std::int64_t>(Types)...});
  }
  template <unsigned Least, unsigned Most>
  static Form read(const pattern::rank<Least, Most>& /*p*/) {
    return with<>(Kind::rank, {}, {Least, Most});
  }
  template <WantedExtent... Extents> static Form read(const pattern::shape<Extents...>& /*p*/) {
    return {Kind::shape, {}, {}, {Extents.number...}, {}, {std::string(Extents.name())...}};
  }
};

} // namespace qfuse::detail::drawing
