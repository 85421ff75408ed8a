// HardSwish, as exporters spell it out for opsets that lack it.
#pragma once

#include "qfuse/pattern/match.hpp"

namespace qfuse::detail {

inline bool is_single(Value constant) {
  return constant.rank() <= 1 && constant.constant()->size() == 1;
}

namespace hard_swish_parts {

using namespace pattern;

template <Pattern Number> using single = all_of<Number, where<is_single>>;
template <Pattern P>
using sixth_of = one_of<op<"Div", single_use<P>, single<splat<6>>>,
                        op<"Mul", either_order<single_use<P>, single<about<1.0 / 6, 1e-6>>>>>;
using relu6_of_sum =
    op<"Clip", single_use<op<"Add", either_order<as<"x">, single<splat<3>>>>>, splat<0>, splat<6>>;

template <Pattern X>
using whole = one_of<sixth_of<op<"Mul", either_order<X, single_use<relu6_of_sum>>>>,
                     op<"Mul", either_order<X, single_use<sixth_of<relu6_of_sum>>>>>;

} // namespace hard_swish_parts

/// x clip(x + 3, 0, 6) / 6, where X captures "x".
template <Pattern X> using spelt_hard_swish = hard_swish_parts::whole<X>;

} // namespace qfuse::detail
