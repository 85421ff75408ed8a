// A Q whose range ends where a Relu or a Clip would clamp does that activation's work.
#pragma once

#include "qfuse/emit/bounds.hpp"
#include "qfuse/plan/parameters.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/targets/groups.hpp"

#include <cmath>

namespace qfuse::detail {
namespace implied {

using namespace pattern;

/// Whether Q, with these parameters, saturates wherever the activation would clamp.
inline bool is_implied(Node activation, Value scale, Value zero) {
  const ElementType type = zero.element_type();
  if (scale.constant()->size() != 1 || zero.constant()->size() != 1 ||
      (type != ElementType::uint8 && type != ElementType::uint16)) {
    return false;
  }
  const Range bounds = bounds_of(activation);
  const auto step = [&](float bound) {
    return std::nearbyint(bound / scale.constant()->at<float>(0)) + zero.constant()->at<float>(0);
  };
  return step(bounds.min) <= 0 && step(bounds.max) >= levels_of(type).highest;
}

using activation =
    such_that<chain<op<"QuantizeLinear", as<"x">, as<"scale", constant>, as<"zero", constant>>,
                    op<"DequantizeLinear", previous, as<"scale">, as<"zero">>,
                    as<"activation", builtin::bounded>,
                    op<"QuantizeLinear", previous, as<"scale">, as<"zero">>>,
              is_implied, "activation", "scale", "zero">;

} // namespace implied

/// Q(Relu(DQ(Q(x)))) = Q(x)
inline constexpr auto drop_implied_activation =
    rule<"implied-activation", implied::activation>([](const auto& match, Editor& edit) {
      using namespace pattern;
      edit.set_input(match.root(), 0, match["x"_c]);
    });

} // namespace qfuse::detail
