// A convolution as a matrix product: the numbers under its window, at a sample of places (im2col).
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/ops/weight_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace qfuse::detail {

/// One of `count` equal stretches of `size` things gives the one with this index. Its place in the
/// stretch moves by the golden ratio, so that it meets neither the same token of each feed nor the
/// same column of an image.
inline std::size_t stratified(std::size_t stretch, std::size_t count, std::size_t size,
                              std::size_t feed) {
  const std::size_t first = stretch * size / count;
  const std::size_t length = (stretch + 1) * size / count - first;
  const double place = std::fmod(static_cast<double>(feed + stretch + 1) * 0.6180339887, 1.0);
  return first + static_cast<std::size_t>(place * static_cast<double>(length));
}

/// The places that a Conv's window can have. Strides are left out: they skip places, but the
/// numbers at those are no different.
class Window {
public:
  /// `input` has the rank of the weight.
  Window(Node conv, const Shape& input) {
    const Shape& weight = conv.input(1).constant()->shape();
    const auto automatic = conv.attribute<std::string>("auto_pad", "NOTSET");
    const std::size_t rank = input.size() - 2;
    auto pads = conv.attribute<Ints>("pads", {});
    auto dilations = conv.attribute<Ints>("dilations", {});
    pads.resize(2 * rank);
    dilations.resize(rank, 1);
    for (std::size_t i = rank; i-- > 0;) {
      const std::int64_t span = (weight[i + 2] - 1) * dilations[i];
      const bool keeps_size = automatic.starts_with("SAME");
      const std::int64_t padding = keeps_size ? span : pads[i] + pads[i + rank];
      axes_.push_back({input[i + 2], std::max<std::int64_t>(input[i + 2] + padding - span, 1),
                       weight[i + 2], dilations[i], keeps_size ? span / 2 : pads[i]});
      places_ *= static_cast<std::size_t>(axes_.back().places);
      taps_ *= static_cast<std::size_t>(weight[i + 2]);
    }
  }

  [[nodiscard]] std::size_t places() const { return places_; }
  [[nodiscard]] std::size_t taps() const { return taps_; }

  /// The pixel under a tap, or -1 in the padding.
  [[nodiscard]] std::int64_t pixel(std::size_t place, std::size_t tap) const {
    auto places = static_cast<std::int64_t>(place);
    auto taps = static_cast<std::int64_t>(tap);
    std::int64_t index = 0;
    std::int64_t step = 1;
    for (const Axis& axis : axes_) {
      const std::int64_t at = places % axis.places + taps % axis.taps * axis.dilation - axis.before;
      if (at < 0 || at >= axis.pixels) {
        return -1;
      }
      index += at * step;
      step *= axis.pixels;
      places /= axis.places;
      taps /= axis.taps;
    }
    return index;
  }

private:
  struct Axis {
    std::int64_t pixels;
    std::int64_t places;
    std::int64_t taps;
    std::int64_t dilation;
    std::int64_t before;
  };

  /// The last axis first.
  std::vector<Axis> axes_;
  std::size_t places_ = 1;
  std::size_t taps_ = 1;
};

/// Up to `quota` rows. A row has the groups side by side, within a group the taps, and within a tap
/// the channels, which is the order in which integer kernels sum.
inline Matrix patches_of(Node conv, const Tensor& input, std::size_t quota, std::size_t feed) {
  const Shape& weight = conv.input(1).constant()->shape();
  const auto groups = conv.attribute<std::int64_t>("group", 1);
  if (input.element_type() != ElementType::float32 || input.size() == 0 ||
      input.shape().size() != weight.size() || input.shape()[1] != weight[1] * groups) {
    return {};
  }
  const Window window(conv, input.shape());
  const auto images = static_cast<std::size_t>(input.shape()[0]);
  const auto channels = static_cast<std::size_t>(input.shape()[1]);
  const auto in_group = static_cast<std::size_t>(weight[1]);
  const std::size_t pixels = input.size() / images / channels;
  const std::size_t count = std::min(quota, images * window.places());
  Matrix rows{channels * window.taps(), std::vector<float>(count * channels * window.taps())};
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t place = stratified(i, count, images * window.places(), feed);
    const std::span image =
        input.view<float>().subspan(place / window.places() * channels * pixels);
    for (std::size_t tap = 0; tap < window.taps(); ++tap) {
      const std::int64_t pixel = window.pixel(place % window.places(), tap);
      for (std::size_t first = 0; pixel >= 0 && first < channels; first += in_group) {
        const std::span row = rows.row(i).subspan(first * window.taps() + tap * in_group);
        for (std::size_t k = 0; k < in_group; ++k) {
          row[k] = image[(first + k) * pixels + static_cast<std::size_t>(pixel)];
        }
      }
    }
  }
  return rows;
}

} // namespace qfuse::detail
