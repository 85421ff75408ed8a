// Fuses Conv and Relu into ONNX Runtime's FusedConv, and says why the other Relus were left.
//
//   custom_fusion model.onnx fused.onnx
#include <qfuse/qfuse.hpp>

#include <iostream>

namespace custom_fusion {

using namespace qfuse::pattern;

using conv_relu = chain<as<"conv", single_use<op<"Conv">>>, op<"Relu">>;

using fused_conv = op<"com.microsoft::FusedConv", inputs_of<"conv">, attributes_of<"conv">,
                      attribute<"activation", "Relu">>;

constexpr auto fuse = qfuse::rule<"conv-relu", conv_relu, fused_conv>;

} // namespace custom_fusion

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: custom_fusion MODEL OUT\n";
    return 2;
  }
  qfuse::Model model = qfuse::load(argv[1]);
  qfuse::simplify(model);
  std::cout << qfuse::rewrite(model.graph, custom_fusion::fuse).total() << " fused\n";
  for (const qfuse::Node node : model.graph.nodes()) {
    if (node.is("Relu")) {
      std::cout << node.name() << ": "
                << qfuse::why_not<custom_fusion::conv_relu>(node).value_or("") << '\n';
    }
  }
  qfuse::save(model, argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
