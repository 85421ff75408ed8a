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

} // namespace qfuse
