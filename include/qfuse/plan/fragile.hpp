// What must not be rounded, be it to integers or to 16-bit floats. These facts are worked out from
// the outputs towards the inputs, and end at the first layer on the way.
#pragma once

#include "qfuse/ops/op_classes.hpp"
#include "qfuse/plan/planner.hpp"
#include "qfuse/rewrite/bodies.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <ranges>
#include <vector>

namespace qfuse::detail::fragile {

using namespace pattern;

/// On its way to a divisor, a root or a logarithm, where its smallest numbers matter most.
inline constexpr auto near_pole = fact<"near-pole">;
/// On its way to a logarithm. Such a value is near a pole too.
inline constexpr auto logged = fact<"logged">;
/// On its way to an index, a coordinate, a phase or a rounding, which needs every bit.
inline constexpr auto exact = fact<"exact">;
/// It serves nothing but those and comparisons. One that is also plain data, as x is in
/// x + sin(x)², is no more sensitive than other data.
inline constexpr auto only_exact = fact<"only-exact">;

template <std::predicate<float> Holds> bool all_numbers(Value value, const Holds& holds) {
  return value.constant() != nullptr && is_floating(value.element_type()) &&
         std::ranges::all_of(value.constant()->to_vector<float>(), holds);
}

/// Adding this much, as in log(1 + x), hides what happens to small numbers.
inline bool is_offset(Value value) {
  return all_numbers(value, [](float number) { return number >= 0.1F; });
}

inline bool is_negative(Value value) {
  return all_numbers(value, [](float number) { return number < 0; });
}

inline bool is_filter_bank(Value value) {
  return value.rank() >= 2 && all_numbers(value, [](float number) { return number >= 0; });
}

/// A rotary embedding's angles are an outer product of positions and frequencies.
inline bool is_outer_product(Node product) { return product.input(0).extent(-1) == 1; }

using operand = as<"operand", all_of<any, none_of<constant>>>;
using moves = one_of<copy_op, marked<Fact::copy>, op<"Cast">>;
using square = one_of<op<"Pow">, op<"Mul", as<"x">, as<"x">>>;
using outer_product = op<"MatMul", where<is_outer_product>>;

using logarithm = op<"Log|ReduceLogSum", operand, more_inputs>;
using pole = one_of<op<"Reciprocal|Sqrt", operand>, op<"Div", any, operand>,
                    op<"Pow", operand, where<is_negative>>>;

/// Its result is small where its input is. A square is not among them, since rounding the terms of
/// a variance does not take it to zero.
using keeps_small = one_of<moves, op<"Relu|Clip|Max|Abs|Neg|Sqrt|ReduceSum|ReduceMean">,
                           op<"Mul|Div|Sub", some_input<constant>>,
                           op<"Add", some_input<all_of<constant, none_of<where<is_offset>>>>>,
                           op<"Add", every_input<op<"Pow|Mul">>>, op<"Sub", any, square>>;

/// A logarithm brings out the quiet bins of a spectrum, so the way goes on through powers and
/// filter banks, to the transform in front of them.
using keeps_quiet = one_of<keeps_small, op<"Mul|Div|Pow|Sum|Where|ReduceSumSquare|ReduceL2">,
                           op<"Add", none_of<some_input<constant>>>,
                           all_of<linear_op, any_op<some_input<where<is_filter_bank>>>>>;

using needs_every_bit = one_of<
    op<"Floor|Ceil|Round|Sin|Cos|Tan|NonMaxSuppression", operand, more_inputs>,
    op<"Mod|Range", some_input<operand>>,
    all_of<op<"Cast", operand>,
           none_of<element<ElementType::float16, ElementType::bfloat16, ElementType::float32,
                           ElementType::float64, ElementType::boolean, ElementType::unknown>>>,
    op<"GridSample|RoiAlign|MaxRoiPool", any, operand, more_inputs>>;

using comparison = one_of<op<"Equal|Less|LessOrEqual|Greater|GreaterOrEqual|Sign">,
                          all_of<op<"Cast">, element<ElementType::boolean>>>;

using passes_bits =
    one_of<moves, op<"Add|Sub|Mul|Div|Neg|Abs|Relu|Clip|Min|Max|Where|CumSum">, outer_product>;

inline bool may_be_real(Value value) {
  return value && value.constant() == nullptr &&
         (is_floating(value.element_type()) || value.element_type() == ElementType::unknown);
}

template <IsFact F> bool gives(Node node, F fact, const Planner& plan) {
  for (std::size_t port = 0; port < node.output_count(); ++port) {
    if (plan.has(node.output(port), fact)) {
      return true;
    }
  }
  return false;
}

/// Whether a use is the operand of a node that P matches.
template <Pattern P> bool is_operand_of(Use use) {
  const auto found = match<P>(use.node);
  return found && ((*found)["operand"_c] == use.node.input(use.port) || use.node.is("Mod") ||
                   use.node.is("Range"));
}

inline bool has_only_exact_uses(Value value, const Planner& plan) {
  bool any = false;
  for (std::size_t index = 0; index < value.use_count(); ++index) {
    const Use use = value.use(index);
    if (use.node.is("Shape") || use.node.is("Size")) {
      continue;
    }
    any = is_operand_of<needs_every_bit>(use) || match<comparison>(use.node) ||
          (gives(use.node, only_exact, plan) && match<passes_bits>(use.node, plan));
    if (!any) {
      return false;
    }
  }
  return any;
}

inline void copy_facts(Value from, const Planner& source, Value to, Planner& plan) {
  plan.mark(source.has(from, near_pole) ? to : Value{}, near_pole);
  plan.mark(source.has(from, logged) ? to : Value{}, logged);
  plan.mark(source.has(from, exact) ? to : Value{}, exact);
  plan.mark(source.has(from, only_exact) && to.use_count() == 1 ? to : Value{}, only_exact);
}

/// What holds of a node's results holds of its body's, which a Loop puts after its condition.
inline void enter_body(Node owner, const Planner& outer, const Graph& body, Planner& inner) {
  const std::vector<Value> results = body.outputs();
  const std::size_t first = owner.is("Loop") ? 1 : 0;
  for (std::size_t port = 0; first + port < results.size(); ++port) {
    copy_facts(owner.output(port), outer, results[first + port], inner);
  }
}

inline void mark_operands(Node node, Planner& plan);

inline void mark_through_body(Node owner, const Graph& body, Planner& plan) {
  const OpTable standard;
  Planner inner = PlannerAccess::make(body, plan.format(), standard);
  enter_body(owner, plan, body, inner);
  const std::vector<Node> nodes = body.nodes();
  std::for_each(nodes.rbegin(), nodes.rend(), [&](Node node) { mark_operands(node, inner); });
  for (std::size_t port = 0; const Value input : body.inputs()) {
    copy_facts(input, inner, owner.input(port++), plan);
  }
  const Storage& outer = Access::storage(owner);
  for (const Id id : storage_of(body).captures) {
    const Value capture = Access::value(storage_of(body), id);
    const std::size_t port = owner.input_count() + Access::vertex(capture).port;
    inner.mark(has_only_exact_uses(capture, inner) ? capture : Value{}, only_exact);
    copy_facts(capture, inner, Access::value(outer, outer.operand(Access::id(owner), port)), plan);
  }
}

/// It must have seen the readers of the node's results.
inline void mark_operands(Node node, Planner& plan) {
  for (std::size_t port = 0; port < node.output_count(); ++port) {
    if (const Value result = node.output(port);
        may_be_real(result) && has_only_exact_uses(result, plan)) {
      plan.mark(result, only_exact);
    }
  }
  if (is_control_flow(node)) {
    for (const Attribute& attribute : node.attributes()) {
      if (attribute.body() != nullptr) {
        mark_through_body(node, open_body(node, *attribute.body()), plan);
      }
    }
    return;
  }
  const bool to_log = gives(node, logged, plan) && match<keeps_quiet>(node, plan);
  const bool to_pole = gives(node, near_pole, plan) && match<keeps_small>(node, plan);
  const bool to_exact = gives(node, exact, plan) && match<passes_bits>(node, plan);
  for (std::size_t port = 0; port < node.input_count(); ++port) {
    const Value input = may_be_real(node.input(port)) ? node.input(port) : Value{};
    const bool is_logged = to_log || is_operand_of<logarithm>({node, port});
    plan.mark(is_logged ? input : Value{}, logged);
    plan.mark(is_logged || to_pole || is_operand_of<pole>({node, port}) ? input : Value{},
              near_pole);
    plan.mark(to_exact || is_operand_of<needs_every_bit>({node, port}) ? input : Value{}, exact);
  }
}

/// Add it in `Direction::consumers_first`.
inline constexpr auto marking = rule<"fragile", any_op<>>(
    [](const auto& match, Planner& plan) { mark_operands(match.root(), plan); });

} // namespace qfuse::detail::fragile
