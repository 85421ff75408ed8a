// Which inputs and outputs of a node change type when it computes in 16 bits.
#pragma once

#include "qfuse/model/operand_types.hpp"
#include "qfuse/pattern/match.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace qfuse::detail::half {

/// What a node wants of a float32 input.
enum class Port : std::uint8_t { own_type, float32, any_type };

class Ports {
public:
  Ports(const Graph& graph, ElementType type) : schemas_(storage_of(graph).opsets), type_(type) {}

  /// A port past a node's inputs is a capture by one of its bodies.
  Port operator()(Use use) {
    using namespace pattern;
    if (!use.node || use.port >= use.node.input_count() ||
        (use.node.is("Resize") && use.port > 0)) {
      return Port::float32;
    }
    if (match<op<"Cast|Shape|Size">>(use.node) || (use.node.is("CastLike") && use.port == 0)) {
      return Port::any_type;
    }
    return Port::own_type;
  }

  /// Whether onnx defines the node for the type, and its results then follow its inputs.
  bool can_convert(Node node) {
    const onnx::OpSchema* schema = schemas_[node.op()];
    if (schema == nullptr || !node.op().is_standard() || has_body(node)) {
      return false;
    }
    const auto formal = [](const auto& formals, std::size_t port) -> const auto& {
      return formals[std::min(port, formals.size() - 1)];
    };
    std::vector<std::string> bound;
    for (std::size_t port = 0; port < node.input_count(); ++port) {
      const Value input = node.input(port);
      if (input && input.element_type() == ElementType::unknown) {
        return false;
      }
      if (input.element_type() == ElementType::float32 && (*this)({node, port}) == Port::own_type) {
        if (!allows(formal(schema->inputs(), port), type_)) {
          return false;
        }
        bound.push_back(formal(schema->inputs(), port).GetTypeStr());
      }
    }
    const bool names_type = node.is("Cast") || node.is("ConstantOfShape") ||
                            (node.is("DequantizeLinear") && !bound.empty());
    for (std::size_t port = 0; port < node.output_count(); ++port) {
      const ElementType result = node.output(port).element_type();
      const auto& output = formal(schema->outputs(), port);
      const bool follows = std::ranges::find(bound, output.GetTypeStr()) != bound.end();
      if ((result == ElementType::unknown && node.output(port).use_count() != 0) ||
          (result == ElementType::float32 && !(allows(output, type_) && (follows || names_type)))) {
        return false;
      }
    }
    return true;
  }

private:
  Schemas schemas_;
  ElementType type_;
};

} // namespace qfuse::detail::half
