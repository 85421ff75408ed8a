// Statistics as a file. After the line "qfuse statistics 2", all numbers are LEB128:
//   fingerprint, feeds, number of tensors, the tensors by name,
//   number of steady inputs, those by name, digest of all the bytes before it
//   tensor: length of name, name, float32 bits of min and of max, number of counts, counts
//   steady input: length of name, name, digest of its contents
// Version 1 lacks the steady inputs and their number.
#pragma once

#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/model/varint.hpp"
#include "qfuse/support/file.hpp"
#include "qfuse/support/hash.hpp"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse::detail {

inline constexpr std::string_view statistics_mark = "qfuse statistics ";

inline std::uint64_t digest_of(std::string_view bytes) {
  Digest digest;
  digest.add(bytes);
  return digest.value();
}

inline std::string format_statistics(const Statistics& statistics) {
  const SteadyInputs& steady = Recorded::steady(statistics);
  std::string bytes = std::string(statistics_mark) + "2\n";
  const auto put = [&bytes](std::uint64_t number) { append_varint(bytes, number); };
  put(statistics.fingerprint);
  put(statistics.feeds);
  put(Recorded::in(statistics).size());
  for (const auto& [name, seen] : Recorded::in(statistics)) {
    put(name.size());
    bytes += name;
    put(std::bit_cast<std::uint32_t>(seen.range.min));
    put(std::bit_cast<std::uint32_t>(seen.range.max));
    put(seen.counts.size());
    for (const std::uint64_t count : seen.counts) {
      put(count);
    }
  }
  put(steady.size());
  for (const auto& [name, contents] : steady) {
    put(name.size());
    bytes += name;
    put(contents);
  }
  put(digest_of(bytes));
  return bytes;
}

/// Allocates only for what the bytes really hold.
class StatisticsReader {
public:
  explicit StatisticsReader(std::string_view bytes) : all_(bytes), rest_(bytes) {}

  Statistics read() {
    if (!rest_.starts_with(statistics_mark)) {
      throw DataError("it is not a statistics file; 'qfuse calibrate' writes those");
    }
    take(statistics_mark.size());
    const std::string_view version = take(2);
    if (version != "1\n" && version != "2\n") {
      throw DataError("its format is newer than this qfuse knows; upgrade, or calibrate again");
    }
    Statistics statistics;
    statistics.fingerprint = number();
    statistics.feeds = number();
    for (std::uint64_t left = number(); left > 0; --left) {
      const std::string name(take(number()));
      require(Recorded::in(statistics).emplace(name, distribution()).second);
    }
    for (std::uint64_t left = version == "1\n" ? 0 : number(); left > 0; --left) {
      const std::string name(take(number()));
      Recorded::steady(statistics)[name] = number();
    }
    const std::uint64_t digest = digest_of(all_.substr(0, all_.size() - rest_.size()));
    require(number() == digest && rest_.empty() && statistics.feeds > 0);
    return statistics;
  }

private:
  static void require(bool sound) {
    if (!sound) {
      throw DataError("it is damaged or cut short; copy it or calibrate again");
    }
  }

  std::string_view take(std::uint64_t size) {
    require(size <= rest_.size());
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::uint64_t number() {
    const auto value = take_varint(rest_);
    require(value.has_value());
    return value.value_or(0);
  }

  Distribution distribution() {
    Distribution seen;
    seen.range.min = std::bit_cast<float>(static_cast<std::uint32_t>(number()));
    seen.range.max = std::bit_cast<float>(static_cast<std::uint32_t>(number()));
    const std::uint64_t size = number();
    require(seen.range.min <= 0 && seen.range.max >= 0 && seen.peak() < mask_size &&
            (size == 0 || size == zero_slots + 1));
    seen.counts.resize(size);
    for (std::uint64_t& count : seen.counts) {
      count = number();
    }
    return seen;
  }

  std::string_view all_;
  std::string_view rest_;
};

inline Statistics parse_statistics(std::string_view bytes) {
  return StatisticsReader(bytes).read();
}

} // namespace qfuse::detail
