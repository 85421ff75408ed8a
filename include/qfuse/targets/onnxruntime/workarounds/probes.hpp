// What ONNX Runtime needs before an inner value can become an output.
#pragma once
#include "qfuse/targets/onnxruntime/workarounds/faulty_kernels.hpp"

namespace qfuse::detail {

/// To fuse a Transpose into a MatMul, the runtime swaps it with a Cast between them. That loses the
/// Cast's other uses, or crashes.
inline Value safe_as_output(Editor& edit, Value value) {
  using namespace pattern;
  using transposed_cast =
      all_of<op<"Cast", op<"Transpose">>,
             element<ElementType::float16, ElementType::float32, ElementType::float64>>;
  return match<transposed_cast>(value.producer()) ? faulty_kernels::fence_result(edit, value)
                                                  : value;
}

} // namespace qfuse::detail
