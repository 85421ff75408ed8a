// The opsets at which some release of ONNX Runtime from 1.24 to 1.32 cannot run an operator.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/model/model.hpp"

#include <cstdint>
#include <string>

namespace qfuse {

struct OpsetLimit {
  std::int64_t opset = 0;
  /// What goes wrong above it.
  std::string reason;
};

/// The newest opset to which a model can be raised and still run as it does, in every release of
/// ONNX Runtime that qfuse supports. It is never below the model's own.
OpsetLimit opset_limit(const Model& model);

} // namespace qfuse
