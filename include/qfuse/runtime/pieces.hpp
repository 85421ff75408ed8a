// Cutting tensors of numbers or strings along their first axes, and joining them again.
#pragma once

#include "qfuse/graph/tensor.hpp"

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The bytes of several tensors, strings included, may be appended to each other.
inline Tensor owning(ElementType type, Shape shape, std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {type, std::move(shape), std::as_bytes(std::span(*owner)), owner};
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
