// The definitions for api.hpp.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/calibrate/cache.hpp"
#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/calibrate/statistics_file.hpp"
#include "qfuse/support/linkage.hpp"

namespace qfuse {

QFUSE_INLINE void Statistics::merge(const Statistics& other) {
  if (feeds != 0 && other.fingerprint != fingerprint) {
    throw DataError("the statistics are of different models; collect them all on one");
  }
  if (feeds == 0) {
    steady_inputs_ = other.steady_inputs_;
  } else if (other.feeds != 0) {
    std::erase_if(steady_inputs_, [&](const auto& entry) {
      const auto same = other.steady_inputs_.find(entry.first);
      return same == other.steady_inputs_.end() || same->second != entry.second;
    });
  }
  fingerprint = other.fingerprint;
  feeds += other.feeds;
  for (const auto& [name, seen] : other.tensors_) {
    tensors_[name].merge(seen);
  }
}

QFUSE_INLINE Statistics load_statistics(const std::filesystem::path& path) {
  try {
    return detail::parse_statistics(detail::MappedFile(path).text());
  } catch (const DataError& error) {
    throw DataError("cannot use " + detail::in_quotes(path.string()) + ": " + error.what());
  }
}

QFUSE_INLINE Statistics load_statistics_for(const Model& model,
                                            const std::vector<std::filesystem::path>& paths) {
  const std::uint64_t fingerprint = detail::fingerprint(model.graph);
  Statistics merged;
  for (const std::filesystem::path& path : paths) {
    const Statistics shard = load_statistics(path);
    if (shard.fingerprint != fingerprint) {
      throw DataError("cannot use " + detail::in_quotes(path.string()) +
                      ": it was collected on another model, or another version of this one; "
                      "calibrate this model");
    }
    merged.merge(shard);
  }
  return merged;
}

QFUSE_INLINE void save_statistics(const Statistics& statistics, const std::filesystem::path& path) {
  detail::write_file(path, detail::format_statistics(statistics));
}

QFUSE_INLINE Ranges load_calibration_cache(const std::filesystem::path& path) {
  try {
    return detail::parse_calibration_cache(detail::MappedFile(path).text());
  } catch (const DataError& error) {
    throw DataError("cannot use " + detail::in_quotes(path.string()) + ": " + error.what());
  }
}

QFUSE_INLINE void save_calibration_cache(const Ranges& ranges, const std::filesystem::path& path) {
  detail::write_file(path, detail::format_calibration_cache(ranges));
}

QFUSE_INLINE std::string to_calibration_cache(const Ranges& ranges) {
  return detail::format_calibration_cache(ranges);
}

} // namespace qfuse
