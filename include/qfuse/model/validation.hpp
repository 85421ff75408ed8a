// Checks on a node that was read or edited, so that no rule, inference or file gets a bad one.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/model/onnx.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <string>
#include <string_view>

namespace qfuse::detail {

inline const std::string& label(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

inline std::string describe(const onnx::NodeProto& node) {
  return printable(node.op_type()) + " node " + in_quotes(label(node));
}

/// Operators that onnx does not know pass, since a runtime may know them.
inline void validate(const onnx::NodeProto& node, const onnx::OpSchema* schema) {
  if (node.op_type().empty() || node.output_size() == 0) {
    throw ModelError(describe(node) + " has no operator or no output");
  }
  if (schema == nullptr) {
    return;
  }
  try {
    schema->Verify(node);
  } catch (const std::exception& error) {
    throw ModelError(describe(node) + " is not valid: " + first_line(error.what()));
  }
  // Only an input that its schema calls optional may be left out.
  const auto& formals = schema->inputs();
  for (std::size_t port = 0; port < static_cast<std::size_t>(node.input_size()); ++port) {
    if (node.input(static_cast<int>(port)).empty() &&
        formals[std::min(port, formals.size() - 1)].GetOption() != onnx::OpSchema::Optional) {
      throw ModelError(describe(node) + " is not valid: input " + std::to_string(port) +
                       " is empty");
    }
  }
  // Shape inference divides by these.
  constexpr std::array<std::string_view, 5> positive = {"strides", "dilations", "kernel_shape",
                                                        "group", "blocksize"};
  const auto out_of_range = [](std::int64_t number) { return number <= 0 || number >= 1 << 30; };
  for (const auto& attribute : node.attribute()) {
    if (std::find(positive.begin(), positive.end(), attribute.name()) != positive.end() &&
        (attribute.type() == onnx::AttributeProto::INT
             ? out_of_range(attribute.i())
             : std::any_of(attribute.ints().begin(), attribute.ints().end(), out_of_range))) {
      throw ModelError(describe(node) + " is not valid: " + attribute.name() +
                       " must be positive and below 2^30");
    }
  }
}

} // namespace qfuse::detail
