// Each of these mistakes must stop the compiler with the sentence above it. mistakes.sh compiles
// this once with MISTAKES defined and once without. It also shows that the engine needs no ONNX.
#include "qfuse/rewrite/rewrite.hpp"

#if defined(MISTAKES) && defined(GOOGLE_PROTOBUF_VERSION)
#error "the engine includes ONNX"
#endif

namespace qfuse::testing::mistakes {

using namespace pattern;

struct Budget {};
inline bool fits(Node /*node*/, const Budget& /*budget*/) { return true; }

inline void make(Node node, [[maybe_unused]] Editor& edit, [[maybe_unused]] Graph& graph) {
  [[maybe_unused]] const auto found = match<as<"conv", op<"Conv">>>(node);
#ifdef MISTAKES
  // says: the pattern has no capture of this name
  (*found)["cnov"_c];
  // says: the name of a capture ends in _c
  (*found)["conv"];
  // says: this is not a standard ONNX operator; check its spelling
  match<op<"Maxpool">>(node);
  // says: through<> has nothing to anchor it
  match<chain<through<op<"Reshape">>, op<"Relu">>>(node);
  // says: a name inside a repeated step is a range, and cannot be used twice
  match<chain<as<"a", op<"Abs">>, repeat<1, 2, as<"a", op<"Neg">>>>>(node);
  // says: a step that may cover no node cannot be named
  match<chain<op<"Abs">, as<"b", maybe<op<"Neg">>>, op<"Relu">>>(node);
  // says: either_order<> stands for the first two operands
  match<op<"Sum", any, either_order<any, constant>>>(node);
  // says: this step covers a node, so it needs op<> or any_op<>
  match<chain<op<"Abs">, single_use<>, op<"Relu">>>(node);
  // says: splat<> takes one number
  match<op<"Reshape", any, splat<ints<1, 2>>>>(node);
  // says: rank<Least, Most> needs Least <= Most
  match<rank<4, 2>>(node);
  // says: a string in a pattern has at most 32 characters
  match<attribute<"mode", "one character more than will fit.">>(node);
  // says: this where<> takes another environment than the match has
  match<where<fits>>(node);
  // says: an action takes (const auto& match, Editor& or Planner&) and is not mutable
  rewrite(graph, rule<"count", op<"Abs">>([n = 0](const auto&, Editor&) mutable { ++n; }));
  // says: this operator has no attribute of that name
  match<op<"Conv", none_of<default_attribute<"gruop", 1>>>>(node);
  // says: no valid node can match, since this operator has another number of inputs
  match<chain<op<"Conv", as<"x">>, op<"Relu">>>(node);
  // says: no valid node can match, since these parts exclude each other
  match<op<"Neg", all_of<op<"Relu">, op<"Tanh">>>>(node);
  // says: no valid node can match, since this operator has no such output
  match<output<1, op<"Relu">>>(node);
  // says: one name cannot stand for an extent and for a value
  match<op<"Add", as<"n">, shape<"n">>>(node);
  // says: this belongs in a replacement, and not in a pattern
  match<op<"Conv", attributes_of<"conv">>>(node);
  // says: the pattern has no capture of this name
  static_cast<void>(rule<"unbound", op<"Neg", as<"x">>, op<"Abs", as<"y">>>);
  // says: this needs the name of one captured op<>
  static_cast<void>(rule<"value", op<"Neg", as<"x">>, op<"Abs", inputs_of<"x">>>);
  // says: a replacement is made of op<>, captures, constants and attributes
  static_cast<void>(rule<"any", op<"Neg", as<"x">>, op<"Abs", any>>);
  // says: a node of a replacement has one operator
  static_cast<void>(rule<"two", op<"Neg", as<"x">>, op<"Abs|Exp", as<"x">>>);
  // says: a rule needs a replacement as its third argument, or an action
  rewrite(graph, rule<"half", op<"Neg">>);
  // says: this is a Node, and a Value is wanted; write node.output()
  edit.add("Add", {node.output(), node});
#ifndef __clang__ // It reads this as it was meant.
  // says: In a generic lambda, read one with node.attribute_or("name", otherwise)
  [](auto conv) {
    [[maybe_unused]] const auto group = conv.attribute<std::int64_t>("group", 1);
  }(node);
#endif
  // says: this_is_not_a_standard_ONNX_operator
  edit.add("Rleu", {node.output()});
#endif
}

} // namespace qfuse::testing::mistakes
