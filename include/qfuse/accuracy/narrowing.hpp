// Quantizing for a target whose high precision has 16 bits. All measuring and searching is done in
// float32, and the result is converted at the end, with the extremes of every activation at hand.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/accuracy/check.hpp"
#include "qfuse/calibrate/calibrate.hpp"
#include "qfuse/quantize/high_precision.hpp"

#include <cmath>
#include <cstddef>
#include <string>
#include <utility>
#include <variant>

namespace qfuse::detail {

inline bool narrows(const QuantizeOptions& options) {
  return options.target && Narrowing::is_due(*options.target);
}

/// The options of the work before the conversion. The rules still see the type that is to come.
inline QuantizeOptions before_narrowing(QuantizeOptions options) {
  Narrowing::defer(*options.target);
  options.check = false;
  return options;
}

inline Ranges peaks_in(const Statistics& statistics) {
  Ranges peaks;
  for (const auto& [name, seen] : Recorded::in(statistics)) {
    peaks[name] = seen.range;
  }
  return peaks;
}

template <IsModel M>
Ranges measure_peaks(const M& model, const AnyRunner& runner, const AnySource& samples,
                     const QuantizeOptions& options) {
  return peaks_in(calibrate_with(model, runner, samples,
                                 {options.plan.shapes, options.threads, options.progress}));
}

/// A copy, only for measuring, in which each node computes in float32 and rounds its result to
/// `type`. ONNX Runtime has no bfloat16 kernels, and hides overflow in float16 by not rounding
/// between nodes.
inline Model as_rounded(Model model, ElementType type) {
  Transaction edit(model.graph);
  for (const Node node : model.graph.nodes()) {
    if (node.is("Cast") || has_body(node) || !node.op().is_standard()) {
      continue;
    }
    edit.work_at(node);
    for (std::size_t port = 0; port < node.input_count(); ++port) {
      if (const Value input = node.input(port); input.element_type() == type) {
        edit.set_type(
            edit.insert_before(node, port, "Cast", {}, half::cast_to(ElementType::float32)),
            {ElementType::float32, input.shape()});
      }
    }
    for (const Value output : node.outputs()) {
      if (output.element_type() == type && output.use_count() != 0) {
        edit.set_type(edit.insert_after(output, "Cast", {}, half::cast_to(type)), output.type());
      }
      if (output.element_type() == type) {
        half::retype(edit, output, ElementType::float32);
      }
    }
  }
  edit.commit();
  return model;
}

/// Converts a result. With a runner and `options.check`, it checks the converted model.
template <IsModel M>
Calibrated narrowed(Calibrated result, Ranges peaks, const M& original,
                    const QuantizeOptions& options, const AnyRunner* runner = nullptr,
                    const AnySource* samples = nullptr) {
  const Target& target = *options.target;
  peaks.insert(result.ranges.begin(), result.ranges.end());
  narrow<M>(result.model, target.format(), peaks);
  if (runner != nullptr && options.check) {
    const Harness harness(original, *runner, *samples, options.plan.shapes, options.threads,
                          options.progress);
    Recipe recipe{
        as_rounded(result.model, target.format().high_precision), {}, {}, std::move(peaks)};
    result.check =
        Checker<M>(harness, original, target, find_logits(original.graph, options.logits))
            .check(recipe, recipe.prepared);
  }
  return result;
}

/// The figure of a converted result that a floor is for.
inline double narrow_score(const Model& result, const Model& original, const AnyRunner& runner,
                           const AnySource& samples, const QuantizeOptions& options) {
  const Model rounded = as_rounded(result, options.target->format().high_precision);
  const Harness harness(original, runner, samples, options.plan.shapes, options.threads,
                        options.progress);
  return options.metric ? options.metric(rounded)
                        : Comparator(harness, original, options.logits).sqnr(rounded, false);
}

/// If the conversion takes the result below a floor, the search aims higher by twice the shortfall.
template <IsModel M>
Calibrated quantize_narrow(const M& model, const AnyRunner& runner, const AnySource& samples,
                           const QuantizeOptions& options) {
  constexpr int most_searches = 3;
  QuantizeOptions wide = before_narrowing(options);
  Calibrated found = quantize_with(model, runner, samples, wide);
  const Ranges peaks = measure_peaks(model, runner, samples, options);
  for (int searches = 1;; ++searches) {
    Calibrated result = narrowed(std::move(found), peaks, model, options, &runner, &samples);
    if (!options.min_sqnr) {
      return result;
    }
    const double before = result.score.value();
    const double after = narrow_score(result.model, model, runner, samples, options);
    if (after >= *options.min_sqnr) {
      result.score = after;
      return result;
    }
    if (searches == most_searches || result.quantized_layers == 0 || !std::isfinite(after)) {
      throw OptionError("the floor of " + std::to_string(*options.min_sqnr) +
                        " is out of reach: in " +
                        to_string(options.target->format().high_precision) + " the model scores " +
                        std::to_string(after) + "; ask for less, or keep the rest float32");
    }
    wide.min_sqnr = before + 2 * (*options.min_sqnr - after);
    found = quantize_with(model, runner, samples, wide);
  }
}

/// A cache has only the tensors that are quantized, and their ranges are clipped.
template <IsModel M>
Calibrated quantize_narrow(const M& model, StoredRanges stored, const AnyRunner& runner,
                           const AnySource& samples, const QuantizeOptions& options) {
  Calibrated result = quantize_stored(model, stored, runner, samples, before_narrowing(options));
  const auto* statistics = std::get_if<const Statistics*>(&stored);
  return narrowed(std::move(result),
                  statistics != nullptr ? peaks_in(**statistics)
                  : samples             ? measure_peaks(model, runner, samples, options)
                                        : Ranges(),
                  model, options, &runner, &samples);
}

template <IsModel M>
Calibrated quantize_narrow(const M& model, const Statistics& statistics,
                           const QuantizeOptions& options) {
  return narrowed(quantize(model, statistics, before_narrowing(options)), peaks_in(statistics),
                  model, options);
}

} // namespace qfuse::detail
