#include <qfuse/qfuse.hpp>

#include <iostream>

using namespace qfuse::pattern;

using bias = op<"Add", either_order<previous, as<"bias", constant>>>;
using pooled_conv = chain<as<"conv", op<"Conv|ConvTranspose">>, maybe<bias>, op<"Relu">,
                          through<as<"copies", copy_op>>, op<"MaxPool">>;

void survey(const qfuse::Model& model) {
  for (const qfuse::Node node : model.graph.nodes()) {
    if (const auto found = qfuse::match<pooled_conv>(node)) {
      const qfuse::Node conv = (*found)["conv"_c];
      const std::optional<qfuse::Value> added = (*found)["bias"_c];
      const std::vector<qfuse::Node> copies = (*found)["copies"_c];
      std::cout << conv.name() << (added ? " + bias, " : ", ") << copies.size() << " copies\n";
    } else if (node.is("AveragePool")) {
      std::cout << *qfuse::why_not<pooled_conv>(node) << '\n';
      // step 5 wanted MaxPool, found AveragePool
    }
  }
}
