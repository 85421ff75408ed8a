// The definitions for tensor.hpp.
#pragma once

#include "qfuse/graph/tensor.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE Tensor::Tensor(ElementType type, Shape shape, std::span<const std::byte> bytes,
                            std::shared_ptr<const void> owner)
    : type_(type), shape_(std::move(shape)), bytes_(bytes), owner_(std::move(owner)) {
  const auto count = detail::element_count(shape_);
  const std::size_t bits = detail::bit_width(type);
  size_ = static_cast<std::size_t>(count.value_or(0));
  if (!count || (type != ElementType::string && bytes.size() != (size_ * bits + 7) / 8)) {
    throw ModelError(std::to_string(bytes.size()) + " bytes of data do not fit " +
                     to_string(Type{type, shape_}));
  }
  if (bits > 8 && reinterpret_cast<std::uintptr_t>(bytes.data()) % (bits / 8) != 0) {
    auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
    bytes_ = *copy;
    owner_ = std::move(copy);
  }
}

QFUSE_INLINE Tensor::Tensor(Shape shape, const std::vector<std::string>& elements) {
  if (std::cmp_not_equal(detail::element_count(shape).value_or(-1), elements.size())) {
    throw ModelError(std::to_string(elements.size()) + " strings do not fit the shape " +
                     to_string(shape));
  }
  const auto encoded = std::make_shared<std::string>();
  for (const std::string& element : elements) {
    *encoded += static_cast<char>(string_tag);
    std::size_t length = element.size();
    for (; length >= 0x80; length >>= 7U) {
      *encoded += static_cast<char>(length | 0x80U);
    }
    *encoded += static_cast<char>(length);
    *encoded += element;
  }
  *this = {ElementType::string, std::move(shape), std::as_bytes(std::span(*encoded)), encoded};
}

template <std::same_as<ElementType> E> Tensor Tensor::cast(E type) const {
  if (type == type_) {
    return *this;
  }
  const auto buffer = std::make_shared<std::vector<std::byte>>(size_ * detail::bit_width(type) / 8);
  detail::with_element(
      type, [&]<detail::Element To>(To) { convert_into(reinterpret_cast<To*>(buffer->data())); });
  return {type, shape_, *buffer, buffer};
}

QFUSE_INLINE std::vector<std::string> Tensor::strings() const {
  if (type_ != ElementType::string) {
    throw ModelError("a tensor of " + to_string(type_) + " was read as strings");
  }
  std::vector<std::string> found;
  std::size_t at = 0;
  while (at + 1 < bytes_.size() && bytes_[at] == string_tag) {
    std::size_t length = 0;
    std::size_t digit = 0x80;
    for (unsigned shift = 0; digit >= 0x80 && shift < 64 && at + 1 < bytes_.size(); shift += 7) {
      digit = std::to_integer<std::size_t>(bytes_[++at]);
      length |= (digit & 0x7fU) << shift;
    }
    if (digit >= 0x80 || length >= bytes_.size() - at) {
      break;
    }
    found.emplace_back(elements<std::uint8_t>() + at + 1,
                       elements<std::uint8_t>() + at + 1 + length);
    at += 1 + length;
  }
  if (at != bytes_.size() || found.size() != size_) {
    throw ModelError("the strings of a tensor do not fit its shape " + to_string(shape_));
  }
  return found;
}

} // namespace qfuse
