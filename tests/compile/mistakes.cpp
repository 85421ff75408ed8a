// Each of these mistakes must stop the compiler with the sentence above it. mistakes.sh compiles
// this once with MISTAKES defined and once without. It also shows that the engine needs no ONNX.
#include "qfuse/rewrite/rewrite.hpp"

#if defined(MISTAKES) && defined(GOOGLE_PROTOBUF_VERSION)
#error "the engine includes ONNX"
#endif

namespace qfuse::testing::mistakes {

using namespace pattern;

inline void make(Node node, [[maybe_unused]] Editor& edit) {
  [[maybe_unused]] const auto found = match<as<"conv", op<"Conv">>>(node);
#ifdef MISTAKES
  // says: the pattern has no capture of this name
  (*found)["cnov"_c];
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
  // says: this_is_not_a_standard_ONNX_operator
  edit.add("Rleu", {node.output()});
#endif
}

} // namespace qfuse::testing::mistakes
