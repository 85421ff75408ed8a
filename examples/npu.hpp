// A target for an NPU that rescales by shifting: every scale is a power of two, a weight has just
// one, and lookup tables give Sigmoid and Softmax. It can run a layer on int16 activations.
#pragma once

#include <qfuse/qfuse.hpp>

#include <string>

namespace npu {

using namespace qfuse;
using namespace qfuse::builtin;

/// `wide_layer` is the name of the layer that reads and writes int16.
inline Target target(const std::string& wide_layer) {
  const auto fix_table = [](const auto& match, Planner& plan) {
    plan.fix_range(match.root().output(), {0, 127.0F / 128});
  };
  const auto widen = [wide_layer](const auto& match, Planner& plan) {
    const Node layer = match.root();
    if (layer.name() == wide_layer) {
      Spec wide = plan.spec(layer, 0);
      wide.type = ElementType::int16;
      plan.set_spec(layer, 0, wide);
      const Value result = match["activation"_c].value_or(layer).output();
      for (const Use use : result.readers()) {
        plan.set_spec(use.node, use.port, plan.spec(result));
      }
      plan.set_spec(result, wide);
    }
  };
  using kernel =
      one_of<linear_op, pool_op, op<"Add|Mul", variable, variable>, op<"Sigmoid|Softmax">>;

  Target target =
      basic_target("npu", {.integer_bias = true, .per_channel = false, .power_of_two = true});
  target.add(Stage::classify, rules(rule<"table", op<"Sigmoid|Softmax">>(fix_table),
                                    rule<"int16", with_activation<linear_op>>(widen)));
  target.add(Stage::place, rule<"kernel", with_activation<kernel>>(QuantizeGroup{}));
  return target;
}

} // namespace npu
