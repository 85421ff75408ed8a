// Models from ONNX's text format, for what the graph API cannot build.
#pragma once

#include "qfuse/model/files/load.hpp"

#include <doctest/doctest.h>
#include <onnx/defs/parser.h>

#include <string>

namespace qfuse::testing {

inline onnx::ModelProto proto_from(const std::string& graph, int opset = 17) {
  const std::string text =
      "<ir_version: 8, opset_import: [\"\" : " + std::to_string(opset) + ", \"my\" : 1]>" + graph;
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, text.c_str());
  REQUIRE_MESSAGE(status.IsOK(), status.ErrorMessage());
  return proto;
}

inline Model model_from(const std::string& graph, int opset = 17) {
  return from_proto(proto_from(graph, opset));
}

} // namespace qfuse::testing
