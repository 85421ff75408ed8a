// Registers onnx's definitions of operators, which Conan's and vcpkg's builds leave to the program.
// A shared onnx may hide the symbols for that, so the code is there only on request.
#pragma once

#include "qfuse/model/onnx.hpp"
#include "qfuse/support/linkage.hpp"

#if defined(QFUSE_REGISTER_SCHEMAS) || defined(__ONNX_DISABLE_STATIC_REGISTRATION)
#include <onnx/defs/operator_sets.h>
#include <onnx/defs/operator_sets_ml.h>
#endif

namespace qfuse::detail {

QFUSE_INLINE const onnx::ISchemaRegistry& schema_registry() {
  static const onnx::ISchemaRegistry* const registry = [] {
    if (onnx::OpSchemaRegistry::Schema("Identity") == nullptr) {
#if defined(QFUSE_REGISTER_SCHEMAS) || defined(__ONNX_DISABLE_STATIC_REGISTRATION)
      onnx::RegisterOnnxOperatorSetSchema();
      onnx::RegisterOnnxMLOperatorSetSchema();
#else
      throw OptionError("the linked onnx has registered no operators; define "
                        "QFUSE_REGISTER_SCHEMAS to have qfuse do that");
#endif
    }
    return onnx::OpSchemaRegistry::Instance();
  }();
  return *registry;
}

} // namespace qfuse::detail
