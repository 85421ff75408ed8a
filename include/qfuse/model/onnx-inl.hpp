// Registers onnx's definitions of operators, which Conan's and vcpkg's builds leave to the program.
#pragma once

#include "qfuse/model/onnx.hpp"
#include "qfuse/support/linkage.hpp"

#include <onnx/defs/operator_sets.h>
#include <onnx/defs/operator_sets_ml.h>

namespace qfuse::detail {

QFUSE_INLINE const onnx::ISchemaRegistry& schema_registry() {
  static const onnx::ISchemaRegistry* const registry = [] {
    if (onnx::OpSchemaRegistry::Schema("Identity") == nullptr) {
      onnx::RegisterOnnxOperatorSetSchema();
    }
    if (onnx::OpSchemaRegistry::Schema("Scaler", "ai.onnx.ml") == nullptr) {
      onnx::RegisterOnnxMLOperatorSetSchema();
    }
    return onnx::OpSchemaRegistry::Instance();
  }();
  return *registry;
}

} // namespace qfuse::detail
