// Between qfuse's tensors and ONNX Runtime's values.
#pragma once

#include "qfuse/graph/tensor.hpp"

#include <onnxruntime_cxx_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Numbers are not copied, so the tensor must outlive the value. Strings are copied.
inline Ort::Value to_ort_value(const Tensor& tensor) {
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.element_type());
  const Shape& shape = tensor.shape();
  if (tensor.element_type() != ElementType::string) {
    return Ort::Value::CreateTensor(
        Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
        const_cast<std::byte*>(tensor.bytes().data()), tensor.bytes().size(), shape.data(),
        shape.size(), type);
  }
  Ort::Value value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                              shape.size(), type);
  std::size_t index = 0;
  for (const std::string& text : tensor.strings()) {
    text.copy(value.GetResizedStringTensorElementBuffer(index++, text.size()), text.size());
  }
  return value;
}

/// A dense tensor. Its numbers stay in the runtime's buffer, which `owner` keeps alive.
inline Tensor from_ort_tensor(const Ort::Value& value, std::shared_ptr<const void> owner) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const ElementType type = element_type_numbered(info.GetElementType());
  if (type == ElementType::string) {
    std::vector<std::string> strings(info.GetElementCount());
    for (std::size_t i = 0; i < strings.size(); ++i) {
      strings[i] = value.GetStringTensorElement(i);
    }
    return {info.GetShape(), strings};
  }
  if (type == ElementType::unknown) {
    return {};
  }
  const std::span bytes(static_cast<const std::byte*>(value.GetTensorRawData()),
                        (info.GetElementCount() * bit_width(type) + 7) / 8);
  return {type, info.GetShape(), bytes, std::move(owner)};
}

/// Joins the elements of all the tensors in a sequence, a map or an optional.
class FlatElements {
public:
  void add(const Ort::Value& value) {
    if (!value.HasValue()) {
      return;
    }
    const Ort::AllocatorWithDefaultOptions allocator;
    if (value.IsTensor()) {
      append(from_ort_tensor(value, nullptr));
    } else if (const ONNXType kind = kind_of(value); kind == ONNX_TYPE_MAP) {
      // Part 0 holds the keys, and part 1 their values.
      add(value.GetValue(1, allocator));
    } else if (kind == ONNX_TYPE_SEQUENCE) {
      for (int i = 0; std::cmp_less(i, value.GetCount()); ++i) {
        add(value.GetValue(i, allocator));
      }
    } else {
      known_ = false;
    }
  }

  [[nodiscard]] Tensor tensor() const {
    return known_ ? Tensor(type_, {count_}, *bytes_, bytes_) : Tensor();
  }

private:
  static ONNXType kind_of(const Ort::Value& value) {
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    Ort::ThrowOnError(Ort::GetApi().GetValueType(value, &kind));
    return kind;
  }

  void append(const Tensor& part) {
    type_ = part.element_type();
    // Elements of under a byte would not stay packed.
    known_ = known_ && (type_ == ElementType::string || bit_width(type_) >= 8);
    count_ += static_cast<std::int64_t>(part.size());
    bytes_->insert(bytes_->end(), part.bytes().begin(), part.bytes().end());
  }

  /// A value that holds no tensor does not tell its type.
  ElementType type_ = ElementType::float32;
  std::int64_t count_ = 0;
  bool known_ = true;
  std::shared_ptr<std::vector<std::byte>> bytes_ = std::make_shared<std::vector<std::byte>>();
};

} // namespace qfuse::detail
