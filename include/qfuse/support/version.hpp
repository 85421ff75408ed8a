// The version of qfuse. CMake reads it from here.
#pragma once

#include <string_view>

/// MAJOR * 10000 + MINOR * 100 + PATCH, for `#if`.
#define QFUSE_VERSION 300

namespace qfuse {

inline constexpr std::string_view version = "0.3.0";

} // namespace qfuse
