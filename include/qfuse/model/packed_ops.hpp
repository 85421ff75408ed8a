// The shapes of ONNX Runtime's operators on packed weights, which onnx does not define.
#pragma once

#include "qfuse/model/model.hpp"

#include <cstdint>
#include <vector>

namespace qfuse::detail {

inline std::vector<Type> packed_product_type(Node node, const std::vector<Type>& inputs) {
  Type result = inputs.at(0);
  if (result.shape && !result.shape->empty()) {
    result.shape->back() = node.attribute_or("N", dynamic);
  }
  return {result};
}

/// The result has the type of the scales. The width of packed rows is left open.
inline std::vector<Type> packed_lookup_type(Node node, const std::vector<Type>& inputs) {
  Type result{inputs.size() > 2 ? inputs[2].element : ElementType::unknown};
  if (inputs.size() > 2 && inputs[1].shape && node.input(0).rank() == 2 &&
      node.attribute_or("gather_axis", 0) == 0) {
    const bool is_packed =
        inputs[0].element == ElementType::uint8 && node.attribute_or("bits", 4) != 8;
    result.shape = inputs[1].shape;
    result.shape->push_back(is_packed ? dynamic : node.input(0).extent(1));
  }
  return {result};
}

inline void add_packed_shape_rules(Model& model) {
  if (model.graph.opset("com.microsoft") != 0) {
    model.envelope.shape_rules.emplace("com.microsoft::MatMulNBits", packed_product_type);
    model.envelope.shape_rules.emplace("com.microsoft::GatherBlockQuantized", packed_lookup_type);
  }
}

} // namespace qfuse::detail
