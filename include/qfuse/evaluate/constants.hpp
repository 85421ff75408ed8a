// Joining, splitting, transposing and computing with constants: what a user calls.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/graph/tensor.hpp"

#include <cstdint>
#include <type_traits>
#include <utility>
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

namespace detail {

/// An operand of arithmetic. A number takes the other's element type.
struct ConstantOperand {
  Tensor tensor;
  bool is_number = false;

  ConstantOperand(Tensor given) : tensor(std::move(given)) {}
  /// Throws ModelError unless the value is a constant.
  ConstantOperand(Value constant);
  template <class T>
    requires std::is_arithmetic_v<T>
  ConstantOperand(T number)
      : tensor(Tensor::scalar(static_cast<double>(number))), is_number(true) {}
};

} // namespace detail

// Arithmetic on tensors, constant values and numbers, which broadcast as in ONNX. Two element types
// that differ, and an integer result that does not fit, are a ModelError.

Tensor operator+(const detail::ConstantOperand& a, const detail::ConstantOperand& b);
Tensor operator-(const detail::ConstantOperand& a, const detail::ConstantOperand& b);
Tensor operator*(const detail::ConstantOperand& a, const detail::ConstantOperand& b);
Tensor operator/(const detail::ConstantOperand& a, const detail::ConstantOperand& b);
Tensor operator-(const detail::ConstantOperand& a);

Tensor square_root(const detail::ConstantOperand& a);

} // namespace qfuse
