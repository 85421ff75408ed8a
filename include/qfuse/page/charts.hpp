// The page's two charts, as SVG.
#pragma once

#include "qfuse/measure/comparison.hpp"
#include "qfuse/page/markup.hpp"
#include "qfuse/pipeline/trade.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace qfuse::detail::page {

/// With three significant digits.
inline std::string brief(double number) {
  std::array<char, 32> text{};
  char* const first = text.data();
  return {first,
          std::to_chars(first, first + text.size(), number, std::chars_format::general, 3).ptr};
}

/// Maps numbers onto a stretch of the picture.
struct Axis {
  double least;
  double most;
  double from;
  double to;

  [[nodiscard]] std::string at(double number) const {
    const double share = most > least ? (number - least) / (most - least) : 0;
    return fixed(from + std::clamp(share, 0.0, 1.0) * (to - from), 1);
  }

  /// Up to six multiples of 1, 2 or 5 times a power of ten.
  [[nodiscard]] std::vector<double> ticks() const {
    if (!std::isnormal(most - least)) {
      return {least};
    }
    const double power = std::pow(10, std::floor(std::log10((most - least) / 5)));
    const double rough = (most - least) / 5 / power;
    const double step = power * (rough > 5 ? 10 : rough > 2 ? 5 : rough > 1 ? 2 : 1);
    std::vector<double> marks;
    for (double count = std::ceil(least / step); count * step <= most && marks.size() < 6;) {
      marks.push_back(count++ * step + 0.0);
    }
    return marks;
  }
};

inline Markup label(const std::string& x, const std::string& y, const char* anchor,
                    const std::string& text) {
  return {"text", {{"x", x}, {"y", y}, {"text-anchor", anchor}}, text};
}

inline Markup level(const Axis& x, const std::string& y, const char* style) {
  return {"line",
          {{"class", style}, {"x1", x.at(x.least)}, {"x2", x.at(x.most)}, {"y1", y}, {"y2", y}}};
}

inline Markup picture(const char* size, const std::string& meaning, const Markup& content) {
  return {"svg", {{"viewBox", size}, {"role", "img"}, {"aria-label", meaning}}, content};
}

/// The estimates are relative, so the curve is laid through the figure that was `measured`.
inline Markup curve(const Trade& trade, double measured, std::optional<double> floor) {
  const auto db = [&](const Trade::Point& point) {
    return measured +
           10 * std::log10(std::max(trade.taken.noise, 1e-30) / std::max(point.noise, 1e-30));
  };
  // Towards float it rises without end.
  std::vector<Trade::Point> points = trade.points;
  std::erase_if(points, [&](const Trade::Point& point) { return db(point) > measured + 20; });
  points.insert(std::ranges::lower_bound(points, trade.taken.cost, {}, &Trade::Point::cost),
                trade.taken);
  std::erase_if(points, [&](const Trade::Point& point) {
    return point.cost > points.front().cost + std::max(3 * (trade.taken.cost - points.front().cost),
                                                       points.front().cost);
  });
  const Axis x{points.front().cost, points.back().cost, 50, 700};
  const Axis y{std::min(db(points.front()), floor.value_or(measured)) - 1, db(points.back()) + 1,
               200, 12};
  Markup content;
  for (const double mark : y.ticks()) {
    content += level(x, y.at(mark), "grid") + label("44", y.at(mark), "end", brief(mark) + " dB");
  }
  for (const double mark : x.ticks()) {
    content += label(x.at(mark), "216", "middle",
                     trade.in_bytes ? brief(mark / 1e6) + " MB" : brief(100 * mark) + "%");
  }
  if (floor) {
    content += level(x, y.at(*floor), "floor") + label("704", y.at(*floor), "start", "floor");
  }
  std::string path;
  for (const Trade::Point& point : points) {
    path += x.at(point.cost) + "," + y.at(db(point)) + " ";
  }
  content += Markup("polyline", {{"points", path}});
  content += Markup("circle", {{"cx", x.at(trade.taken.cost)}, {"cy", y.at(measured)}, {"r", "5"}});
  return picture("0 0 740 228", "Accuracy against cost", content);
}

/// Counts are on a logarithmic scale, so that single outliers show.
inline Markup histogram(const Comparison::Histogram& tensor) {
  const Range range = tensor.range.value_or(tensor.seen);
  const Axis x{std::min(range.min, tensor.seen.min), std::max(range.max, tensor.seen.max), 14, 346};
  const Axis y{0, std::log(static_cast<double>(std::ranges::max(tensor.counts)) + 1), 110, 6};
  Markup content;
  if (tensor.range) {
    const std::string band = "M" + x.at(range.min) + ",2V110H" + x.at(range.max) + "V2";
    content += Markup("path", {{"class", "range"}, {"d", band}});
  }
  const double width =
      double{tensor.seen.max - tensor.seen.min} / static_cast<double>(tensor.counts.size());
  std::string bars = "M" + x.at(tensor.seen.min) + ",110";
  for (double edge = tensor.seen.min; const std::uint64_t count : tensor.counts) {
    bars += "V" + y.at(std::log(static_cast<double>(count) + 1)) + "H" + x.at(edge += width);
  }
  content += Markup("path", {{"class", "bars"}, {"d", bars + "V110"}}) + level(x, "110", "grid");
  for (const double mark : x.ticks()) {
    content += label(x.at(mark), "122", "middle", brief(mark));
  }
  return picture("0 0 360 132", "Histogram of " + tensor.name, content);
}

} // namespace qfuse::detail::page
