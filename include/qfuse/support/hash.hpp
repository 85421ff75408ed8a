// A fast 64-bit hash, not a cryptographic one. It is stored in files, so it must never change.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace qfuse::detail {

class Digest {
public:
  void add(std::uint64_t word) { state_ = std::rotl((state_ ^ word) * 0x9e3779b97f4a7c15U, 29); }

  void add(std::span<const std::byte> bytes) {
    add(bytes.size());
    std::uint64_t word = 0;
    for (; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word)) {
      std::memcpy(&word, bytes.data(), sizeof word);
      add(word);
    }
    for (const std::byte byte : bytes) {
      add(static_cast<std::uint64_t>(byte));
    }
  }

  void add(std::string_view text) { add(std::as_bytes(std::span(text))); }

  [[nodiscard]] std::uint64_t value() const {
    const std::uint64_t mixed = (state_ ^ state_ >> 32U) * 0xd6e8feb86659fd93U;
    return mixed ^ mixed >> 32U;
  }

private:
  std::uint64_t state_ = 0x243f6a8885a308d3U;
};

} // namespace qfuse::detail
