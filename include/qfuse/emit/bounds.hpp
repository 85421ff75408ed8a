// The part of a tensor's range that its producer can reach, and that its readers can tell apart.
#pragma once

#include "qfuse/pattern/match.hpp"
#include "qfuse/plan/range.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

namespace qfuse::detail {

inline constexpr float unbounded = std::numeric_limits<float>::infinity();

/// What a Relu or a Clip confines its result to. Other nodes have no bounds.
inline Range bounds_of(Node node) {
  const auto bound = [node](std::size_t port, float otherwise) {
    const Tensor* given = node.is("Clip") ? node.input(port).constant() : nullptr;
    return given != nullptr && given->size() == 1 ? given->at<float>(0) : otherwise;
  };
  return {bound(1, node.is("Relu") ? 0 : -unbounded), bound(2, unbounded)};
}

/// Where a HardSigmoid is not flat.
inline Range slope_of(Node gate) {
  const auto alpha = gate.attribute<float>("alpha", 0.2F);
  const auto beta = gate.attribute<float>("beta", 0.5F);
  return alpha > 0 ? Range{-beta / alpha, (1 - beta) / alpha} : Range{-unbounded, unbounded};
}

/// Beyond this range, the readers of a value give what they give at its end.
inline Range distinguished_by_readers(Value value) {
  using namespace pattern;
  using gate = one_of<
      as<"gate", op<"HardSigmoid", as<"x">>>,
      op<"Clip", single_use<op<"Add", either_order<as<"x">, splat<3>>>>, splat<0>, splat<6>>>;
  using hard_swish = op<"Mul", either_order<as<"x">, single_use<gate>>>;
  const std::size_t uses = value.use_count();
  const Node reader = value.use(0).node;
  if (uses == 1 && reader.is("HardSigmoid")) {
    return slope_of(reader);
  }
  if (uses == 1 && reader.is("HardSwish")) {
    return {-3, unbounded};
  }
  for (std::size_t use = 0; uses == 2 && use < uses; ++use) {
    const auto found = match<hard_swish>(value.use(use).node);
    if (found && (*found)["x"_c] == value) {
      const auto hard_sigmoid = (*found)["gate"_c];
      return {hard_sigmoid ? slope_of(*hard_sigmoid).min : -3, unbounded};
    }
  }
  return {-unbounded, unbounded};
}

/// Spends no integers on what cannot occur, as the negative half of a symmetric range after a Relu,
/// or on what makes no difference. One step is left over, so that the flat part is still reached.
inline Range clipped(Range range, Value value, double steps) {
  const Range possible = bounds_of(value.producer());
  const Range useful = distinguished_by_readers(value);
  const float step = (std::min(range.max, useful.max) - std::max(range.min, useful.min)) /
                     static_cast<float>(2 * std::floor(steps / 2));
  const float margin = std::max(step, 0.0F);
  return {std::max({range.min, possible.min, useful.min - margin}),
          std::min({range.max, possible.max, useful.max + margin})};
}

} // namespace qfuse::detail
