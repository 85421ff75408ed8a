// Joining, splitting and transposing constants: what a user calls.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/graph/tensor.hpp"

#include <cstdint>
#include <vector>

namespace qfuse {

// As ONNX's operators of these names, for elements of whole bytes. A negative axis counts from the
// end. Operands that do not fit are a ModelError.

Tensor concatenate(const std::vector<Tensor>& parts, std::int64_t axis);

/// The same for values, which must be constants.
Tensor concatenate(const std::vector<Value>& parts, std::int64_t axis);

std::vector<Tensor> split(const Tensor& whole, std::int64_t axis, const Ints& sizes);

Tensor transpose(const Tensor& source, const Ints& perm);

/// The extent of each value along an axis, as Split takes them.
Ints extents_along(const std::vector<Value>& values, std::int64_t axis);

} // namespace qfuse
