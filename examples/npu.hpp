// A target for an NPU that rescales by shifting: every scale is a power of two, a weight has just
// one, and lookup tables give Sigmoid and Softmax. Its kernels have 8-bit or 16-bit activations,
// and the search chooses between them.
#pragma once

#include <qfuse/qfuse.hpp>

namespace npu {

using namespace qfuse;
using namespace qfuse::builtin;

inline Target target() {
  const auto fix_table = [](const auto& match, Planner& plan) {
    plan.fix_range(match.root().output(), {0, 127.0F / 128});
  };
  using kernel =
      one_of<linear_op, pool_op, op<"Add|Mul", variable, variable>, op<"Sigmoid|Softmax">>;

  Target target =
      basic_target("npu", {.integer_bias = true, .per_channel = false, .power_of_two = true});
  target.ladders = Ladders({{Mode::int8, {.term = 1}}, {Mode::int16, {.term = 2}}});
  target.add(Stage::classify, rule<"table", op<"Sigmoid|Softmax">>(fix_table));
  target.add(Stage::place, rule<"kernel", with_activation<kernel>>(QuantizeGroup{}));
  return target;
}

} // namespace npu
