// A scheme says where Q/DQ goes in a pattern, by indices that hold in each of its regions.
#pragma once

#include <cmath>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <set>
#include <string>

namespace qfuse::detail::tuning {

/// The latency of what was never measured.
inline constexpr double unmeasured = std::numeric_limits<double>::infinity();

struct InsertionPoint {
  enum class Kind : std::uint8_t {
    /// Input `port` of node `index`.
    node_input,
    /// Input `port` of child `index`, for each reader in that child.
    child_input,
    /// Output `port` of node `index`, for each reader.
    node_output,
    /// Output `port` of child `index`, for each reader.
    child_output,
  };

  Kind kind = Kind::node_input;
  std::size_t index = 0;
  std::size_t port = 0;

  [[nodiscard]] bool is_output() const { return kind >= Kind::node_output; }
  friend auto operator<=>(const InsertionPoint&, const InsertionPoint&) = default;
};

using Points = std::set<InsertionPoint>;

struct Scheme {
  Points points{};
  /// Of the whole model.
  double latency_ms = unmeasured;
  /// The model did not run, or fell below the accuracy floor.
  bool error = false;
  /// When it was measured, in ISO 8601. Empty if it was not.
  std::string timestamp{};

  [[nodiscard]] bool profiled() const { return error || std::isfinite(latency_ms); }
  friend bool operator==(const Scheme&, const Scheme&) = default;
};

/// How many points are in one set and not in the other.
inline std::size_t scheme_distance(const Points& a, const Points& b) {
  std::size_t shared = 0;
  for (const InsertionPoint& point : a) {
    shared += b.count(point);
  }
  return a.size() + b.size() - 2 * shared;
}

} // namespace qfuse::detail::tuning
