// Whether a rewritten model computes what its source does, and if not, which rewrite is at fault.
#pragma once

#include "qfuse/rewrite/firings.hpp"
#include "qfuse/runtime/baseline.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <limits>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

struct Agreement {
  static constexpr double exact = std::numeric_limits<double>::infinity();

  /// The worst output's, in dB.
  double sqnr = exact;
  /// Empty if the model agrees.
  std::string fault{};
  bool runs = true;
};

struct Tolerance {
  double min_sqnr;
  /// Let the runtime optimize the model that is judged.
  bool optimize = true;
  /// The last bit of a float can flip an ArgMax or a threshold. With this, an output may differ on
  /// one feed of several, and in one integer of a hundred.
  bool allows_flips = false;
  /// Rounded activations flip all the time, so integers and sizes that follow from them do not
  /// count.
  bool floats_only = false;
};

/// In dB. Equal elements add no noise, even if they are infinite or NaN.
inline double sqnr_between(const Tensor& wanted, const Tensor& found, bool allows_flips) {
  if (wanted == found || !is_numeric(wanted.element_type())) {
    return wanted == found ? Agreement::exact : -Agreement::exact;
  }
  const std::vector<double> a = wanted.to_vector<double>();
  const std::vector<double> b = found.to_vector<double>();
  double signal = 0;
  double noise = 0;
  std::size_t differing = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    signal += std::isfinite(a[i]) ? a[i] * a[i] : 0;
    if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      noise += (a[i] - b[i]) * (a[i] - b[i]);
      ++differing;
    }
  }
  if (noise == 0 ||
      (allows_flips && !is_floating(wanted.element_type()) && 100 * differing <= a.size())) {
    return Agreement::exact;
  }
  return std::isnan(noise) ? -Agreement::exact : 10 * std::log10(signal / noise);
}

/// For one output on one feed.
inline Agreement agreement_of(Value output, const Tensor& wanted, const Tensor& found,
                              const Tolerance& tolerance) {
  const std::string name = "output " + in_quotes(output.name());
  const Type before{wanted.element_type(), wanted.shape()};
  const Type after{found.element_type(), found.shape()};
  if (tolerance.floats_only && before.element == after.element &&
      before.shape->size() == after.shape->size() &&
      (!is_floating(before.element) || (before != after && !contradicts(output.type(), after)))) {
    return {};
  }
  if (before != after) {
    return {-Agreement::exact, name + " is " + to_string(after) + ", not " + to_string(before)};
  }
  const double sqnr = sqnr_between(wanted, found, tolerance.allows_flips);
  if (sqnr >= tolerance.min_sqnr) {
    return {sqnr};
  }
  return {sqnr, name + " has an SQNR of only " + fixed(sqnr, 1) + " dB"};
}

/// With no feeds, it is enough that the model loads.
inline Agreement judge(const Baseline& baseline, const Model& model, const Tolerance& tolerance) {
  Answers found;
  try {
    found = baseline.answers_of(
        baseline.harness().open(tolerance.optimize ? model : as_defined(model), tolerance.optimize),
        baseline.feeds().size());
  } catch (const RunError& error) {
    return {-Agreement::exact, Baseline::without_advice(error.what()), false};
  } catch (const ModelError& error) {
    return {-Agreement::exact, error.what(), false};
  }
  Agreement worst;
  const std::vector<Value> outputs = baseline.source().graph.outputs();
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    std::vector<Agreement> feeds;
    for (std::size_t feed = 0; feed < found.size(); ++feed) {
      feeds.push_back(agreement_of(outputs[port], baseline.answers()[feed][port], found[feed][port],
                                   tolerance));
    }
    std::ranges::stable_sort(feeds, {}, &Agreement::sqnr);
    const std::size_t decisive = tolerance.allows_flips && feeds.size() > 1 ? 1 : 0;
    if (!feeds.empty() && feeds[decisive].sqnr < worst.sqnr) {
      worst = feeds[decisive];
    }
  }
  return worst;
}

/// The index of the first rewrite after which the model is wrong, among `count` that end so.
/// `judge_first(n)` makes only the first n, which it can since the driver is deterministic.
/// `verdict` becomes that on the model just after the culprit.
template <std::derived_from<Agreement> Verdict, std::invocable<std::size_t> Judge>
std::size_t find_culprit(std::size_t count, Verdict& verdict, const Judge& judge_first) {
  std::size_t good = 0;
  for (std::size_t bad = count; good + 1 < bad;) {
    const std::size_t middle = (good + bad) / 2;
    if (Verdict found = judge_first(middle); found.fault.empty()) {
      good = middle;
    } else {
      bad = middle;
      verdict = std::move(found);
    }
  }
  return good;
}

} // namespace qfuse::detail
