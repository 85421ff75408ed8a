// How often two versions of a model pick the same class.
#pragma once

#include "qfuse/graph/graph.hpp"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <vector>

namespace qfuse::detail {

/// Counts over the feeds, for one output.
class Top1 {
public:
  /// The classes lie along the axis of a Softmax that makes the output, in the maps of a ZipMap, or
  /// else along the last axis if there are at most three and that one has a fixed extent.
  explicit Top1(Value output) {
    Node producer = output.producer();
    while (producer.is("Identity") || producer.is("Cast")) {
      producer = producer.input(0).producer();
    }
    if (producer.is("ai.onnx.ml::ZipMap")) {
      classes_per_map_ = producer.input(0).extent(-1);
    } else if ((producer.is("Softmax") || producer.is("LogSoftmax")) && producer.opset() >= 13) {
      axis_ = producer.attribute<std::int64_t>("axis", -1);
    } else if (output.rank() <= 3 && output.extent(-1) > 1) {
      axis_ = -1;
    } else if (producer.is("Softmax") || producer.is("LogSoftmax")) {
      axis_ = producer.attribute<std::int64_t>("axis", 1);
    }
  }

  void add(const Tensor& want, const Tensor& got) {
    if (want.shape() != got.shape() || want.size() == 0 || !is_floating(want.element_type()) ||
        !is_floating(got.element_type())) {
      return;
    }
    const auto [classes, stride] = layout_of(want);
    if (classes < 2 || want.size() % classes != 0) {
      return;
    }
    const std::vector<float> first = want.to_vector<float>();
    const std::vector<float> second = got.to_vector<float>();
    for (std::size_t row = 0; row < first.size() / classes; ++row) {
      const std::size_t start = row / stride * stride * classes + row % stride;
      const auto wanted = best(&first[start], classes, stride);
      if (wanted) {
        ++rows_;
        agreeing_ += wanted == best(&second[start], classes, stride) ? 1U : 0U;
      }
    }
  }

  /// Empty if the output has no classes.
  [[nodiscard]] std::optional<double> share() const {
    if (rows_ == 0) {
      return std::nullopt;
    }
    return static_cast<double>(agreeing_) / static_cast<double>(rows_);
  }

private:
  struct Layout {
    std::size_t classes = 0;
    /// From one class of a row to the next.
    std::size_t stride = 1;
  };

  [[nodiscard]] Layout layout_of(const Tensor& tensor) const {
    if (classes_per_map_ > 0) {
      return {static_cast<std::size_t>(classes_per_map_)};
    }
    const Shape& shape = tensor.shape();
    const std::int64_t axis = !axis_ ? -1 : *axis_ + (*axis_ < 0 ? std::ssize(shape) : 0);
    if (axis < 0 || axis >= std::ssize(shape)) {
      return {};
    }
    Layout layout{static_cast<std::size_t>(shape[static_cast<std::size_t>(axis)])};
    for (auto inner = static_cast<std::size_t>(axis) + 1; inner < shape.size(); ++inner) {
      layout.stride *= static_cast<std::size_t>(shape[inner]);
    }
    return layout;
  }

  /// Empty if every score is NaN.
  static std::optional<std::size_t> best(const float* scores, std::size_t classes,
                                         std::size_t stride) {
    std::optional<std::size_t> found;
    for (std::size_t i = 0; i < classes * stride; i += stride) {
      if (!std::isnan(scores[i]) && (!found || scores[i] > scores[*found])) {
        found = i;
      }
    }
    return found;
  }

  std::optional<std::int64_t> axis_;
  std::int64_t classes_per_map_ = 0;
  std::size_t rows_ = 0;
  std::size_t agreeing_ = 0;
};

} // namespace qfuse::detail
