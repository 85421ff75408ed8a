// Counts the linear layers of a model.
#include <qfuse/qfuse.hpp>

#include <iostream>

int main(int argc, char** argv) try {
  const qfuse::Model model = qfuse::load(argc > 1 ? argv[1] : "model.onnx");
  int layers = 0;
  for (const qfuse::Node node : model.graph.nodes()) {
    layers += qfuse::match<qfuse::pattern::linear_op>(node) ? 1 : 0;
  }
  std::cout << layers << " layers\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
