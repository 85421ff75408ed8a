// Comparing a quantized model with the float one: what a user calls.
#pragma once

#include "qfuse/measure/check_result.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/support/progress.hpp"

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

struct CompareOptions {
  InputShapes shapes{};
  /// Whether the runner may optimize the quantized model, or runs it as written. Unless set, a
  /// model with int8 activations, which is meant for another runtime, runs as written.
  std::optional<bool> optimize{};
  std::size_t threads = 0;
  Progress progress{};
  /// As in `QuantizeOptions`.
  std::optional<std::vector<std::string>> logits{};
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
