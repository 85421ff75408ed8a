// Cutting tensors of numbers or strings along their first axes, and joining them again.
#pragma once

#include "qfuse/graph/tensor.hpp"
#include "qfuse/support/file.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The bytes of several tensors, strings included, may be appended to each other.
inline Tensor owning(ElementType type, Shape shape, std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {type, std::move(shape), std::as_bytes(std::span(*owner)), owner};
}

/// One that owns its numbers. A runtime's buffer would keep its session alive.
inline Tensor copy_of(const Tensor& tensor) {
  return is_numeric(tensor.element_type())
             ? owning(tensor.element_type(), tensor.shape(), std::string(as_text(tensor.bytes())))
             : tensor;
}

/// Of one index along the first axis.
inline std::string_view bytes_of_row(const Tensor& tensor, std::int64_t row) {
  const std::size_t size = tensor.bytes().size() / static_cast<std::size_t>(tensor.shape().front());
  return as_text(tensor.bytes()).substr(static_cast<std::size_t>(row) * size, size);
}

/// The numbers from `first` to `end` along the second axis.
inline Tensor columns_of(const Tensor& whole, std::int64_t first, std::int64_t end) {
  Shape shape = whole.shape();
  const auto count = static_cast<std::size_t>(std::exchange(shape.at(1), end - first));
  std::string bytes;
  for (std::int64_t row = 0; count != 0 && row < shape.front(); ++row) {
    const std::string_view own = bytes_of_row(whole, row);
    const std::size_t size = own.size() / count;
    bytes += own.substr(static_cast<std::size_t>(first) * size,
                        static_cast<std::size_t>(end - first) * size);
  }
  return owning(whole.element_type(), std::move(shape), std::move(bytes));
}

/// Joins numbers along the second axis.
inline Tensor joined_columns(const std::vector<Tensor>& parts) {
  Shape shape = parts.front().shape();
  std::string bytes;
  std::size_t size = 0;
  shape.at(1) = 0;
  for (const Tensor& part : parts) {
    shape[1] += part.shape().at(1);
    size += part.bytes().size();
  }
  bytes.reserve(size);
  for (std::int64_t row = 0; row < shape.front(); ++row) {
    for (const Tensor& part : parts) {
      bytes += bytes_of_row(part, row);
    }
  }
  return owning(parts.front().element_type(), std::move(shape), std::move(bytes));
}

/// A tensor as a row of pieces of one shape. Numbers stay in place.
class Pieces {
public:
  Pieces(const Tensor& whole, Shape piece)
      : whole_(std::make_shared<const Tensor>(whole)), piece_(std::move(piece)),
        size_(static_cast<std::size_t>(element_count(piece_).value())) {
    if (whole.element_type() == ElementType::string) {
      strings_ = whole.strings();
    }
  }

  /// The rows along the first axis, each with an extent of 1 there.
  static Pieces rows_of(const Tensor& whole) {
    Shape row = whole.shape();
    row.at(0) = 1;
    return {whole, std::move(row)};
  }

  /// The index wraps around, so a single piece serves every index.
  [[nodiscard]] Tensor operator[](std::size_t index) const {
    const std::size_t first = size_ == 0 ? 0 : index * size_ % whole_->size();
    if (whole_->element_type() == ElementType::string) {
      const auto part = std::span(strings_).subspan(first, size_);
      return {piece_, std::vector<std::string>(part.begin(), part.end())};
    }
    const std::size_t width = bit_width(whole_->element_type()) / 8;
    return {whole_->element_type(), piece_, whole_->bytes().subspan(first * width, size_ * width),
            whole_};
  }

private:
  std::shared_ptr<const Tensor> whole_;
  Shape piece_;
  std::size_t size_;
  std::vector<std::string> strings_;
};

} // namespace qfuse::detail
