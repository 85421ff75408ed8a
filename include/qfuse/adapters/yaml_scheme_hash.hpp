// The hash by which ModelOpt's files name schemes. Boost has SHA-256 only from 1.88 on.
#pragma once

#include "qfuse/autotune/scheme.hpp"
#include "qfuse/support/text.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>

namespace qfuse::detail {

/// The first 32 bits of the fractions of the `degree`th roots of the first N primes.
template <std::size_t N> std::array<std::uint32_t, N> prime_root_bits(int degree) {
  std::array<std::uint32_t, N> bits{};
  for (std::size_t found = 0, number = 2; found < N; ++number) {
    std::size_t divisor = 2;
    while (number % divisor != 0) {
      ++divisor;
    }
    if (divisor == number) {
      const double root = std::pow(static_cast<double>(number), 1.0 / degree);
      bits[found++] = static_cast<std::uint32_t>((root - std::floor(root)) * 0x1p32);
    }
  }
  return bits;
}

/// 64 hexadecimal digits.
inline std::string sha256(std::string message) {
  static const auto round_constants = prime_root_bits<64>(3);
  const std::uint64_t length = std::uint64_t{8} * message.size();
  message += '\x80';
  message.append((120 - message.size() % 64) % 64, '\0');
  for (int shift = 56; shift >= 0; shift -= 8) {
    message += static_cast<char>(length >> shift);
  }
  using std::rotr;
  auto state = prime_root_bits<8>(2);
  for (std::size_t block = 0; block < message.size(); block += 64) {
    std::array<std::uint32_t, 64> w{};
    for (std::size_t i = 0; i < 64; ++i) {
      w[i / 4] = w[i / 4] << 8U | static_cast<std::uint8_t>(message[block + i]);
    }
    for (std::size_t i = 16; i < 64; ++i) {
      w[i] = w[i - 16] + (rotr(w[i - 15], 7) ^ rotr(w[i - 15], 18) ^ w[i - 15] >> 3U) + w[i - 7] +
             (rotr(w[i - 2], 17) ^ rotr(w[i - 2], 19) ^ w[i - 2] >> 10U);
    }
    auto work = state;
    for (std::size_t i = 0; i < 64; ++i) {
      const auto [a, b, c, d, e, f, g, h] = work;
      const std::uint32_t first = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) +
                                  ((e & f) ^ (~e & g)) + round_constants[i] + w[i];
      const std::uint32_t second =
          (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      work = {first + second, a, b, c, d + first, e, f, g};
    }
    for (std::size_t i = 0; i < 8; ++i) {
      state[i] += work[i];
    }
  }
  std::string digits;
  for (const std::uint32_t word : state) {
    digits += hex(word, 8);
  }
  return digits;
}

namespace tuning {

/// ModelOpt's name for a scheme: a digest of text such as "[(0, 0)]|[]|[(None, 1, 0)]".
inline std::string scheme_hash(const Points& points) {
  using Kind = InsertionPoint::Kind;
  std::array<std::string, 3> lists;
  for (const InsertionPoint& point : points) {
    append_item(lists.at(point.is_output() ? 2 : static_cast<std::size_t>(point.kind)),
                (point.kind == Kind::node_output ? "(None, " : "(") + std::to_string(point.index) +
                    (point.kind == Kind::child_output ? ", None, " : ", ") +
                    std::to_string(point.port) + ")");
  }
  return sha256("[" + lists[0] + "]|[" + lists[1] + "]|[" + lists[2] + "]").substr(0, 32);
}

} // namespace tuning
} // namespace qfuse::detail
