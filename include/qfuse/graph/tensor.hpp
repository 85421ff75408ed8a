// An immutable array. Copies share its bytes, which may lie in a mapped file or a runtime's buffer.
#pragma once

#include "qfuse/graph/element.hpp"
#include "qfuse/graph/type.hpp"
#include "qfuse/support/error.hpp"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {

static_assert(std::endian::native == std::endian::little, "qfuse needs a little-endian processor");

class Tensor {
public:
  Tensor() = default;

  /// Takes elements in row-major order.
  template <detail::Element T> Tensor(Shape shape, std::vector<T> elements) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(elements));
    *this = Tensor(detail::element_type_of<T>, std::move(shape),
                   {reinterpret_cast<const std::byte*>(owner->data()), owner->size() * sizeof(T)},
                   owner);
  }

  /// Takes strings in row-major order. Text is in UTF-8.
  Tensor(Shape shape, const std::vector<std::string>& elements);

  /// Refers to bytes that `owner` keeps alive. They are copied only if they are misaligned.
  Tensor(ElementType type, Shape shape, std::span<const std::byte> bytes,
         std::shared_ptr<const void> owner);

  template <detail::Element T> static Tensor scalar(T element) {
    return {Shape{}, std::vector<T>{element}};
  }

  /// A one-dimensional tensor.
  template <detail::Element T = std::int64_t> static Tensor list(std::vector<T> elements) {
    Shape shape{static_cast<std::int64_t>(elements.size())};
    return {std::move(shape), std::move(elements)};
  }

  [[nodiscard]] ElementType element_type() const { return type_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// The number of elements.
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

  /// The elements in place. T must be their type.
  template <detail::Element T> [[nodiscard]] std::span<const T> view() const {
    if (type_ != detail::element_type_of<T>) {
      throw ModelError("a tensor of " + to_string(type_) + " was read as " +
                       to_string(detail::element_type_of<T>));
    }
    return {elements<T>(), size_};
  }

  /// One element, converted.
  template <detail::Element T> [[nodiscard]] T at(std::size_t index) const {
    if (index >= size_) {
      throw ModelError("a tensor of shape " + to_string(shape_) + " has no element " +
                       std::to_string(index));
    }
    return detail::with_element(type_, [&]<detail::Element From>(From) {
      return detail::convert<T>(elements<From>()[index]);
    });
  }

  /// All elements, converted.
  template <detail::Element T> [[nodiscard]] std::vector<T> to_vector() const {
    std::vector<T> result(size_);
    convert_into(result.data());
    return result;
  }

  /// The elements of a tensor of strings.
  [[nodiscard]] std::vector<std::string> strings() const;

  /// The same numbers as another element type.
  template <std::same_as<ElementType> E> [[nodiscard]] Tensor cast(E type) const;

  [[nodiscard]] Tensor reshaped(Shape shape) const {
    return {type_, std::move(shape), bytes_, owner_};
  }

  /// The same type, shape and bits.
  friend bool operator==(const Tensor& a, const Tensor& b) {
    return a.type_ == b.type_ && a.shape_ == b.shape_ && a.bytes_.size() == b.bytes_.size() &&
           (a.bytes_.empty() ||
            std::memcmp(a.bytes_.data(), b.bytes_.data(), a.bytes_.size()) == 0);
  }

private:
  /// Strings are encoded as in a TensorProto: this tag, the length as a varint, and the bytes.
  static constexpr std::byte string_tag{0x32};

  // A pointer, since a std::span for each of the element types is slow to compile.
  template <detail::Element T> [[nodiscard]] const T* elements() const {
    return reinterpret_cast<const T*>(bytes_.data());
  }

  template <detail::Element To> void convert_into(To* out) const {
    detail::with_element(type_, [&]<detail::Element From>(From) {
      for (const From* in = elements<From>(), *end = in + size_; in != end; ++in) {
        *out++ = detail::convert<To>(*in);
      }
    });
  }

  ElementType type_ = ElementType::unknown;
  Shape shape_;
  std::size_t size_ = 0;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

} // namespace qfuse
