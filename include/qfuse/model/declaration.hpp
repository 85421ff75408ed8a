// Keeping the types that a file declares correct after edits.
#pragma once

#include "qfuse/model/onnx.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace qfuse::detail {

/// Overwrites a declared type. An extent that is still dynamic keeps its name.
inline void redeclare(const Type& type, onnx::TypeProto& declared) {
  auto& tensor = *declared.mutable_tensor_type();
  if (!type.shape || !tensor.has_shape() ||
      type.shape->size() != static_cast<std::size_t>(tensor.shape().dim_size())) {
    tensor.clear_shape();
    write_type(type, declared);
    return;
  }
  tensor.set_elem_type(static_cast<int>(type.element));
  auto dim = tensor.mutable_shape()->mutable_dim()->begin();
  for (const std::int64_t extent : *type.shape) {
    if (extent == dynamic) {
      dim->clear_dim_value();
    } else {
      dim->set_dim_value(extent);
    }
    ++dim;
  }
}

} // namespace qfuse::detail
