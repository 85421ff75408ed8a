// Declares a target for an accelerator that runs 3x3 Convs with their Relu, and prints its plan.
//
//   custom_target model.onnx
#include <qfuse/qfuse.hpp>

#include <iostream>

namespace custom_target {

using namespace qfuse;
using namespace qfuse::pattern;

using kernel = forward<op<"Conv", attribute<"kernel_shape", ints<3, 3>>>,
                       maybe<op<"BatchNormalization">>, as<"end", op<"Relu">>>;

inline Target accelerator() {
  Target target =
      basic_target("accelerator", {.activations = ElementType::uint8, .symmetric = false});
  target.add(exclusion<"no-groups", op<"Conv", none_of<default_attribute<"group", 1>>>>);
  target.add(Stage::place, rule<"kernel", kernel>([](const auto& match, Planner& plan) {
               if (plan.quantize(match.root())) {
                 for (const Node node : match.nodes()) {
                   plan.fuse(node, match.root());
                 }
                 plan.quantize_output(match["end"_c].output());
               }
             }));
  return target;
}

} // namespace custom_target

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: custom_target MODEL\n";
    return 2;
  }
  std::cout << qfuse::to_table(qfuse::place(qfuse::load(argv[1]), custom_target::accelerator()));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
