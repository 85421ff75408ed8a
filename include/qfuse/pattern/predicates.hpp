// Patterns that test one value or one node, and look no further.
#pragma once

#include "qfuse/pattern/context.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/fixed_string.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

namespace qfuse::detail {

/// Converts to any environment, to detect whether a predicate takes one.
struct AnyEnvironment {
  template <class T>
    requires std::is_class_v<T>
  operator const T&() const;
};

template <class F, class Subject>
concept PredicateOn = std::predicate<F, Subject> || std::predicate<F, Subject, AnyEnvironment>;

struct OneUse : Test<OneUse> {
  static bool holds(View context, Cursor at) {
    return context.graph().fan_out(at.value) == 1 && at.value != nothing;
  }
  static std::string wanted() { return "a single use"; }
  static std::string found(Value value) { return std::to_string(value.use_count()) + " uses"; }
};

} // namespace qfuse::detail

namespace qfuse::pattern {

/// Any value that is present.
struct any : detail::Test<any> {
  static bool holds(detail::View /*context*/, detail::Cursor at) {
    return at.value != detail::nothing;
  }
  static std::string wanted() { return "a value"; }
};

/// An optional input that is left out.
struct absent : detail::Test<absent> {
  static constexpr detail::Traits traits = {.may_be_absent = true, .leaf = true};
  static bool holds(detail::View /*context*/, detail::Cursor at) {
    return at.value == detail::nothing;
  }
  static std::string wanted() { return "no input"; }
};

/// A value whose contents are known.
struct constant : detail::Test<constant> {
  static constexpr detail::Traits traits = {.leaf = true};
  static bool holds(detail::View context, detail::Cursor at) {
    return context.value(at).constant() != nullptr;
  }
  static std::string wanted() { return "a constant"; }
};

struct graph_input : detail::Test<graph_input> {
  static constexpr detail::Traits traits = {.leaf = true};
  static bool holds(detail::View context, detail::Cursor at) {
    return context.value(at).is_graph_input();
  }
  static std::string wanted() { return "a graph input"; }
};

struct graph_output : detail::Test<graph_output> {
  static bool holds(detail::View context, detail::Cursor at) {
    return context.value(at).is_graph_output();
  }
  static std::string wanted() { return "a graph output"; }
};

/// A value of one of these element types.
template <ElementType... Types> struct element : detail::Test<element<Types...>> {
  static bool holds(detail::View context, detail::Cursor at) {
    const ElementType type = context.value(at).element_type();
    return ((type == Types) || ...);
  }
  static std::string wanted() {
    std::string list;
    (detail::append_item(list, to_string(Types), " or "), ...);
    return list;
  }
  static std::string found(Value value) { return to_string(value.element_type()); }
};

/// A value known to have from `Least` to `Most` axes.
template <unsigned Least, unsigned Most = Least> struct rank : detail::Test<rank<Least, Most>> {
  static_assert(Least <= Most, "qfuse: rank<Least, Most> needs Least <= Most");

  static bool holds(detail::View context, detail::Cursor at) {
    const std::int64_t axes = context.value(at).rank();
    return axes >= std::int64_t{Least} && axes <= std::int64_t{Most};
  }
  static std::string wanted() {
    return "rank " + std::to_string(Least) + (Most == Least ? "" : " to " + std::to_string(Most));
  }
  static std::string found(Value value) { return to_string(value.type()); }
};

/// A node of a graph whose opset is from `Least` to `Most`.
template <int Least, int Most = std::numeric_limits<int>::max()>
struct in_opset : detail::Test<in_opset<Least, Most>, true> {
  static bool holds(detail::View context, detail::Cursor at) {
    const std::int64_t opset = context.node(at).opset();
    return at.node != detail::nothing && opset >= Least && opset <= Most;
  }
  static std::string wanted() {
    return "opset " + std::to_string(Least) +
           (Most == std::numeric_limits<int>::max() ? " or later" : " to " + std::to_string(Most));
  }
  static std::string found(Value value) {
    return "opset " + std::to_string(value.producer().opset());
  }
};

/// A Node or a Value that satisfies a function. The function may take the environment that was
/// passed to `match` as a second argument. `Wanted` describes it in explanations.
template <auto Predicate, detail::FixedString Wanted = "a predicate to hold">
struct where
    : detail::Test<where<Predicate, Wanted>, detail::PredicateOn<decltype(Predicate), Node>> {
  static constexpr bool of_node = detail::PredicateOn<decltype(Predicate), Node>;
  static_assert(of_node || detail::PredicateOn<decltype(Predicate), Value>,
                "qfuse: where<> needs a function that takes a Node or a Value and returns bool");

  static bool holds(detail::Matching auto context, detail::Cursor at) {
    if constexpr (of_node) {
      return ask(context.node(at), *context.state->environment);
    } else {
      return ask(context.value(at), *context.state->environment);
    }
  }
  static std::string wanted() { return std::string(Wanted.view()); }

private:
  // Out of line, or flattening a matcher would also inline all that the predicate calls.
  template <std::derived_from<detail::Handle> Subject, Environment E>
  QFUSE_NOINLINE static bool ask(Subject subject, [[maybe_unused]] const E& environment) {
    if constexpr (std::predicate<decltype(Predicate), Subject>) {
      return subject && Predicate(subject);
    } else if constexpr (std::predicate<decltype(Predicate), Subject, const E&>) {
      return subject && Predicate(subject, environment);
    } else {
      static_assert(std::is_void_v<E>,
                    "qfuse: this where<> takes another environment than the match has; "
                    "in a rule that is the Editor or the Planner");
      return false;
    }
  }
};

} // namespace qfuse::pattern
