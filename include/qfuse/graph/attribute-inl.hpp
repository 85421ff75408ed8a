// The definitions for attribute.hpp.
#pragma once

#include "qfuse/graph/attribute.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE Attribute::Attribute(std::string_view name, std::string value)
    : Attribute(name, Kind::text, shared(value)) {}

QFUSE_INLINE Attribute::Attribute(std::string_view name, Ints value)
    : Attribute(name, Kind::integers, shared(value)) {}

QFUSE_INLINE Attribute::Attribute(std::string_view name, Floats value)
    : Attribute(name, Kind::reals, shared(value)) {}

QFUSE_INLINE Attribute::Attribute(std::string_view name, Tensor value)
    : Attribute(name, Kind::tensor, shared(value)) {}

QFUSE_INLINE bool Attribute::operator==(const Attribute& other) const {
  if (name_ != other.name_ || kind_ != other.kind_) {
    return false;
  }
  switch (kind_) {
  case Kind::text:
  case Kind::opaque: return *held<std::string>(kind_) == *other.held<std::string>(kind_);
  case Kind::integers: return *get<Ints>() == *other.get<Ints>();
  case Kind::reals: return *get<Floats>() == *other.get<Floats>();
  case Kind::tensor: return *get<Tensor>() == *other.get<Tensor>();
  default: return integer_ == other.integer_ && real_ == other.real_ && held_ == other.held_;
  }
}

} // namespace qfuse
