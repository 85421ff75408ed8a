// A quantized layer, as a step sees it.
#pragma once

#include "qfuse/emit/weight_grid.hpp"
#include "qfuse/ops/weight_matrix.hpp"
#include "qfuse/plan/plan.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace qfuse {

/// A Conv, Gemm or MatMul whose weight a plan quantizes. Its handles stay valid as long as it
/// lives, and show the model as it was when the layer was listed.
struct Layer {
  NodeAt at;
  WeightMatrix weights;
  Precision precision;
  /// That of its weight.
  Spec spec;
  /// Whether a step has set its integers.
  bool has_integers = false;
  /// Empty unless the spec has 4 or 8 bits, and a scale for each output or for each block of one.
  std::optional<GridForm> form{};
  /// For each output, the least scale at which the bias fits int32; or none.
  std::vector<float> least_scales{};
  /// Keeps the model alive.
  std::shared_ptr<const void> owner{};

  [[nodiscard]] Node node() const { return weights.layer(); }
  /// Whether its input is rounded at a scale that the samples decide.
  [[nodiscard]] bool is_static() const { return detail::is_calibrated(precision.mode); }

  /// The scales for one group's `matrix`, of a layer that has a `form`.
  [[nodiscard]] WeightGrid grid(const Matrix& matrix, std::size_t group = 0,
                                std::span<const float> power = {}) const {
    WeightGrid result(matrix, form.value(), power);
    if (!least_scales.empty()) {
      result.raise_scales(std::span(least_scales).subspan(group * matrix.width, matrix.width));
    }
    return result;
  }

  /// From a grid for each group, once all their rows are rounded.
  [[nodiscard]] Integers integers(const std::vector<WeightGrid>& grids) const {
    const std::size_t width = weights.outputs() / weights.groups();
    const bool outputs_first = LinearLayer(node()).output_axis() == 0;
    const auto append = [&](std::vector<float>& all, const std::vector<float>& by_block) {
      const std::size_t blocks = by_block.size() / width;
      for (std::size_t i = 0; i < by_block.size(); ++i) {
        all.push_back(by_block[outputs_first ? i % blocks * width + i / blocks : i]);
      }
    };
    std::vector<std::int8_t> numbers(weights.weight().size());
    Integers result;
    for (std::size_t group = 0; group < weights.groups(); ++group) {
      const WeightGrid& own = grids.at(group);
      weights.for_each_in(group, [&](auto from, auto to) { numbers[to] = own.integers()[from]; });
      append(result.scales, own.scales());
      append(result.zero_points, spec.symmetric ? std::vector<float>() : own.zero_points());
    }
    result.numbers = {weights.weight().shape(), std::move(numbers)};
    return result;
  }
};

} // namespace qfuse
