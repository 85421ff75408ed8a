// The one cost model: what a model's nodes take to run, estimated from their sizes.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/ops/weight_matrix.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

namespace qfuse {
namespace detail {

/// Rough times in nanoseconds for a layer that multiplies `rows` x `depth` by `depth` x `width`.
/// They come from sizes and not from a clock, so that the same samples give the same model. The
/// rates are those of ONNX Runtime on one x86 core with VNNI; only their ratios matter.
struct LayerTimes {
  double rows = 0;
  double depth = 0;
  double width = 0;

  /// One elementwise node.
  static double pass(double elements) { return 1000 + elements / 6; }

  /// Each weight is read once, which is all that counts for a single row.
  [[nodiscard]] double product(double terms_per_ns, double weight_bytes) const {
    return depth * width * (rows / terms_per_ns + weight_bytes / 50);
  }

  [[nodiscard]] double in_float() const { return product(85, 4); }
  [[nodiscard]] double product_on_integers() const { return product(330, 1); }
  [[nodiscard]] double on_integers() const { return product_on_integers() + pass(rows * width); }
  /// The input is scanned for its range, and then rounded.
  [[nodiscard]] double at_run_time() const { return on_integers() + pass(rows * depth); }
  [[nodiscard]] double by_blocks() const { return product(100, 1) + pass(rows * width); }
  [[nodiscard]] double smoothing() const { return pass(rows * depth); }
  [[nodiscard]] double split() const { return pass(rows * depth) + 2 * pass(rows * width); }
  [[nodiscard]] double row_scales() const {
    return 2.5 * pass(rows * depth) + 1.5 * pass(rows * width);
  }
};

} // namespace detail

/// In nanoseconds for one feed.
struct RunTimes {
  /// With every layer on integers.
  double total = 0;
  /// What leaving each layer of the main graph float would add.
  std::map<NodeId, double> in_float{};
  /// With every layer in float.
  double float_total = 1;
  /// To start a runtime and open a session.
  double start = 8e7;
};

namespace detail {

/// `elements` gives the size that a value has in a usual feed, if that is known.
inline RunTimes estimate_times(const Graph& graph,
                               const std::function<std::optional<double>(Value)>& elements) {
  RunTimes all;
  for (const Node node : graph.nodes()) {
    all.start += 8e4;
    for (const Value input : node.inputs()) {
      all.start +=
          input.constant() == nullptr ? 0 : 5 * static_cast<double>(input.constant()->size());
    }
    const WeightMatrix layer(node);
    if (!layer) {
      const double pass = LayerTimes::pass(elements(node.output()).value_or(0));
      all.total += pass / 2;
      all.float_total += 3 * pass;
      continue;
    }
    const auto channels = static_cast<double>(layer.input().count);
    // Only static layers are observed. A passage of 64 tokens stands in for the others' inputs.
    LayerTimes times{elements(node.input(0)).value_or(64 * channels) / channels,
                     static_cast<double>(layer.depth()), static_cast<double>(layer.outputs())};
    for (const std::int64_t stride : node.attribute<Ints>("strides", {})) {
      times.rows /= static_cast<double>(stride);
    }
    // Integer and float convolutions have different layouts, so each side is converted thrice.
    const double sides = LayerTimes::pass(elements(node.input(0)).value_or(0)) +
                         LayerTimes::pass(times.rows * times.width);
    all.total += times.on_integers();
    all.float_total += times.in_float() + 3 * sides;
    all.in_float[node.id()] =
        times.in_float() - times.product_on_integers() + (node.is("Conv") ? 3 * sides : 0);
  }
  return all;
}

} // namespace detail
} // namespace qfuse
