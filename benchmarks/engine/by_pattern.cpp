// The patterns that by_hand.cpp matches by hand.
#include "scans.hpp"

#include "qfuse/rewrite/rewrite.hpp"

namespace qfuse::benchmarks {

using namespace pattern;

template <Pattern P> std::uint64_t scan(const std::vector<Node>& nodes) {
  std::uint64_t sum = 0;
  for (const Node node : nodes) {
    if (const auto found = match<P>(node)) {
      sum += id_of((*found)["x"_c]);
    }
  }
  return sum;
}

using one_operator = op<"Relu", as<"x">>;
using with_constant = op<"Add|Mul", either_order<as<"x">, constant>>;
using alternatives =
    one_of<chain<as<"x", op<"Conv">>, op<"Relu">>, chain<as<"x", op<"Div">>, op<"Erf">>>;
using negation = op<"Relu", as<"x", none_of<op<"Conv">>>>;
using ahead = forward<op<"Conv">, as<"x", op<"Relu">>>;
using predicate = op<"Sigmoid", as<"x", where<is_shared>>>;

using conv_relu = chain<as<"x", single_use<op<"Conv">>>, op<"Relu">>;

using backbone =
    chain<as<"x", op<"Conv|ConvTranspose">>, maybe<op<"Add", either_order<previous, constant>>>,
          maybe<op<"BatchNormalization">>, op<"Relu">,
          through<op<"Reshape|Transpose|Flatten|Identity">>, op<"MaxPool">>;

using silu = op<"Mul", either_order<as<"x">, op<"Sigmoid", as<"x">>>>;

using erf_gate = op<"Add", either_order<op<"Erf", op<"Div", as<"x">, constant>>, constant>>;
using gelu = op<"Mul", either_order<op<"Mul", either_order<erf_gate, as<"x">>>, constant>>;

using residual = chain<op<"Conv", as<"x">, more_inputs>, op<"Relu">, op<"Conv">,
                       op<"Add", either_order<previous, as<"x">>>, op<"Relu">>;

template <Pattern P> using split_heads = op<"Transpose", op<"Reshape", P, any>>;
using attention = chain<op<"MatMul", split_heads<as<"x">>, split_heads<any>>,
                        maybe<op<"Div", previous, constant>>,
                        maybe<op<"Add", either_order<previous, in_context<op<"Cast">>>>>,
                        single_use<op<"Softmax">>, op<"MatMul", previous, split_heads<any>>>;

using projections = siblings<any, op<"MatMul", previous, as<"x", constant>>>;

Scans scans_by_pattern() {
  return {scan<one_operator>, scan<with_constant>, scan<alternatives>, scan<negation>, scan<ahead>,
          scan<predicate>,    scan<conv_relu>,     scan<backbone>,     scan<silu>,     scan<gelu>,
          scan<residual>,     scan<attention>,     scan<projections>};
}

} // namespace qfuse::benchmarks
