// Comparing a quantized model with the float one: what a user calls.
#pragma once

#include "qfuse/measure/check_result.hpp"
#include "qfuse/plan/range.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/support/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

struct CompareOptions {
  InputShapes shapes{};
  /// Whether the runner may optimize the quantized model, or runs it as written. Unless set, a
  /// model that was made for another target, or has int8 activations, runs as written.
  std::optional<bool> optimize{};
  std::size_t threads = 0;
  Progress progress{};
  /// As in `QuantizeOptions`.
  std::optional<std::vector<std::string>> logits{};
  /// If not 0, only so many of the first feeds are run.
  std::size_t most_feeds = 0;
  /// Also fill in `Comparison::histograms`, which takes one more pass.
  bool histograms = false;
};

struct Comparison {
  struct Entry {
    /// Of an output, or of a node.
    std::string name;
    /// In dB. It is 300 where nothing differs, and NaN where nothing could be measured.
    double sqnr = 0;
  };

  struct Cost {
    std::size_t bytes = 0;
    /// The median for one feed on one thread, with the runner's optimizations.
    double milliseconds = 0;
  };

  /// All that is known of one output. The figures cover the feeds in which its size is the same in
  /// both models.
  struct Output {
    std::string name;
    /// As in `Entry`.
    double sqnr = 0;
    std::optional<double> cosine{};
    /// The share of rows in which both models pick the same class, if the output has a class axis.
    /// For strings, the share that are equal.
    std::optional<double> top1{};
    /// In how many feeds the sizes differ, as they can where a size depends on the numbers.
    std::size_t resized_feeds = 0;
    /// Empty unless `sqnr` is NaN.
    std::string why_unmeasured{};
    /// Empty unless the output holds logits.
    std::optional<DistributionFigures> distribution{};
  };

  /// A node at which the SQNR falls.
  struct Drop {
    std::string name;
    std::string op_type;
    /// In dB: of its worst input before that is rounded, and of its result.
    double inputs_sqnr = 0;
    double result_sqnr = 0;
  };

  struct Layer {
    std::string name;
    /// The path of the module that it lies in, if the graph tells.
    std::string module;
    /// As in "uint8 by int8", for its data and its weight.
    std::string precision;
    /// As in `Entry`.
    double sqnr = 0;
  };

  struct Histogram {
    /// Of the tensor, and of the node that reads it.
    std::string name;
    std::string reader;
    /// The range within which it is rounded, if that is fixed.
    std::optional<Range> range{};
    /// Its extremes, and how many of its numbers lie in equal bins between them.
    Range seen{};
    std::vector<std::uint64_t> counts{};
  };

  /// The worst first, after any that could not be measured.
  std::vector<Entry> outputs;
  /// The results of Conv, ConvTranspose, Gemm and MatMul nodes, with the noise of all that precedes
  /// them. The worst first.
  std::vector<Entry> layers;
  Cost original;
  Cost quantized;
  std::size_t feeds = 0;
  /// In the order of `outputs`.
  std::vector<Output> output_details{};
  /// Where the noise starts: up to five nodes, the largest drop first.
  std::vector<Drop> drops{};
  /// The `layers` in the model's order.
  std::vector<Layer> layer_details{};
  /// Of the inputs of the `drops`, on request.
  std::vector<Histogram> histograms{};
};

namespace detail {

Comparison compare_with(const Model& original, const Model& quantized, const AnyRunner& runner,
                        const AnySource& samples, const CompareOptions& options);

} // namespace detail

/// Runs both models on the samples. Layers are paired by the names of their results.
template <Runner R, SampleSource S>
Comparison compare(const Model& original, const Model& quantized, const R& runner, const S& samples,
                   const CompareOptions& options = {}) {
  return detail::compare_with(original, quantized, runner, samples, options);
}

/// What `qfuse compare --json` prints.
std::string to_json(const Comparison& found);

} // namespace qfuse
