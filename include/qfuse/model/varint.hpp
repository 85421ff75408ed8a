// Protocol Buffers' variable-length integers (LEB128), for bytes that no message describes.
#pragma once

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace qfuse::detail {

inline constexpr std::size_t longest_varint = 10;

inline void append_varint(std::string& bytes, std::uint64_t number) {
  std::array<std::uint8_t, longest_varint> buffer{};
  const std::uint8_t* end =
      google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, buffer.data());
  bytes.append(reinterpret_cast<const char*>(buffer.data()),
               static_cast<std::size_t>(end - buffer.data()));
}

/// Removes a number from the front of `bytes`. Empty if they do not start with a whole one.
inline std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const std::uint8_t*>(bytes.data()),
      static_cast<int>(std::min(bytes.size(), longest_varint)));
  std::uint64_t number = 0;
  if (!stream.ReadVarint64(&number)) {
    return std::nullopt;
  }
  bytes.remove_prefix(static_cast<std::size_t>(stream.CurrentPosition()));
  return number;
}

} // namespace qfuse::detail
