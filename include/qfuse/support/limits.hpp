// Bounds on input, checked before anything is allocated for it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace qfuse::detail::limits {

inline constexpr std::size_t rank = 64;
inline constexpr std::int64_t tensor_elements = std::int64_t{1} << 40;
/// The deepest nesting of If, Loop and Scan bodies.
inline constexpr std::size_t body_depth = 24;
/// The nodes that the calls of local functions stand for. Functions that each call the next twice
/// let a few bytes of file ask for any number.
inline constexpr std::size_t called_nodes = std::size_t{1} << 20;
/// The total size of a model's sparse tensors once dense. A few bytes of file can ask for any.
inline constexpr std::size_t dense_bytes = std::size_t{1} << 31;
/// Protocol Buffers cannot parse more; larger models keep their weights in external data.
inline constexpr std::size_t message_bytes = (std::size_t{1} << 31) - 1;

} // namespace qfuse::detail::limits
