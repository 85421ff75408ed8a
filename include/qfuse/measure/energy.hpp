// How far one tensor is from another, in sums that add up over feeds.
#pragma once

#include "qfuse/graph/tensor.hpp"
#include "qfuse/measure/check_result.hpp"
#include "qfuse/measure/logits.hpp"
#include "qfuse/ops/masks.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace qfuse::detail {

/// The SQNR of a perfect copy. Its negative is that of a result which is all noise.
inline constexpr double exact_db = 300;

/// Noise over signal, from 1e-30 for a perfect copy to 1e30.
inline double noise_ratio(double noise, double signal) {
  return noise == 0 ? 1e-30 : std::clamp(noise / std::max(signal, 1e-300), 1e-30, 1e30);
}

/// Sums over the feeds in which a tensor and its reference have one shape, and counts of the rest.
struct Energy {
  /// Sums of squares: of the reference, of the difference from it, and of the tensor itself.
  double signal = 0;
  double noise = 0;
  double own = 0;
  /// How many elements are in those sums.
  std::size_t elements = 0;
  /// Feeds in which the runner gave nothing that can be compared.
  std::size_t unreadable = 0;
  /// Feeds in which the two shapes differ.
  std::size_t resized = 0;
  /// As `signal` and `noise`, for the number of elements in each feed.
  double size_signal = 0;
  double size_noise = 0;
  std::size_t feeds = 0;
  /// Empty unless the tensor holds logits.
  Divergence distribution{};
  /// As `signal` and `noise`, for a classifier's logits less their mean. Its probabilities count by
  /// their logarithms.
  double centred_signal = 0;
  double centred_noise = 0;

  Energy& operator+=(const Energy& other) {
    signal += other.signal;
    noise += other.noise;
    own += other.own;
    elements += other.elements;
    unreadable += other.unreadable;
    resized += other.resized;
    size_signal += other.size_signal;
    size_noise += other.size_noise;
    feeds += other.feeds;
    distribution += other.distribution;
    centred_signal += other.centred_signal;
    centred_noise += other.centred_noise;
    return *this;
  }

  /// Unless this holds, `ratio`, `db` and `cosine` say nothing.
  [[nodiscard]] bool measured() const { return elements > 0 && unreadable == 0; }
  [[nodiscard]] bool sizes_differ() const { return resized > 0; }
  /// Whether one of the two had NaN or infinity where the other had a number.
  [[nodiscard]] bool ruined() const { return std::isinf(noise); }

  [[nodiscard]] double ratio() const { return noise_ratio(noise, signal); }
  [[nodiscard]] double db() const { return -10 * std::log10(ratio()); }

  [[nodiscard]] bool has_distribution() const { return distribution.rows > 0 && !ruined(); }
  [[nodiscard]] bool is_centred() const { return centred_signal > 0 && !ruined(); }

  /// Of the square roots of the probabilities.
  [[nodiscard]] double distribution_ratio() const {
    return noise_ratio(distribution.noise, distribution.rows);
  }

  /// The ratio that guides choices. Behind a Softmax, one undecided sample makes nearly all the
  /// noise, so a classifier goes by its logits. A sequence has rows enough for its distribution.
  [[nodiscard]] double steady_ratio() const {
    return is_centred()         ? noise_ratio(centred_noise, centred_signal)
           : has_distribution() ? distribution_ratio()
                                : ratio();
  }

  [[nodiscard]] double steady_db() const { return -10 * std::log10(steady_ratio()); }

  /// What a floor applies to. Users read probabilities as they are, so those must reach it too.
  [[nodiscard]] double judged_db() const {
    return has_distribution() ? steady_db() : std::min(db(), steady_db());
  }

  [[nodiscard]] double cosine() const {
    if (noise == 0) {
      return 1;
    }
    if (ruined() || signal == 0 || own == 0) {
      return 0;
    }
    // 2 a.b = |a|^2 + |b|^2 - |a - b|^2
    return std::clamp((signal + own - noise) / (2 * std::sqrt(signal) * std::sqrt(own)), -1.0, 1.0);
  }
};

/// How close a model came to another. Each list has an entry for each tensor that was compared.
struct Verdict {
  std::vector<Energy> outputs{};
  /// The share of the rows in which both models pick one class, if the tensor may have classes.
  std::vector<std::optional<double>> top1{};
  std::size_t feeds = 0;
};

inline std::optional<DistributionFigures> distribution_figures(const Energy& energy) {
  if (!energy.has_distribution()) {
    return std::nullopt;
  }
  return DistributionFigures{-10 * std::log10(energy.distribution_ratio()),
                             energy.distribution.kullback_leibler / energy.distribution.rows};
}

/// Why there is no figure for a tensor, as the end of a sentence. Empty if there is one.
inline std::string why_unmeasured(const Energy& energy) {
  if (energy.measured()) {
    return {};
  }
  if (energy.unreadable > 0) {
    return "the runner does not return it as numbers or strings";
  }
  return energy.sizes_differ() ? "its size depends on the numbers, and differs from float's"
                               : "it holds no finite number in any feed";
}

/// What it means if only one of two tensors has NaN or a mask in some place. In an output that is
/// ruin. An inner tensor may hold anything in places that the model goes on to discard.
enum class LoneNaN : std::uint8_t { ruins, is_skipped };

template <std::floating_point T>
Energy energy_of_numbers(std::span<const T> want, const T* got, LoneNaN lone) {
  Energy energy;
  for (const double wanted : want) {
    const double found = *got++;
    if (is_ordinary(wanted) && is_ordinary(found)) {
      energy.signal += wanted * wanted;
      energy.noise += (found - wanted) * (found - wanted);
      energy.own += found * found;
      ++energy.elements;
    } else if (lone == LoneNaN::ruins && is_ordinary(wanted) != is_ordinary(found)) {
      energy.noise = std::numeric_limits<double>::infinity();
      ++energy.elements;
    }
  }
  return energy;
}

/// Each string is one unit of signal, and each that differs one of noise.
inline Energy energy_of_strings(const Tensor& want, const Tensor& got) {
  const std::vector<std::string> first = want.strings();
  const std::vector<std::string> second = got.strings();
  if (first.size() != second.size()) {
    return {.unreadable = 1};
  }
  const auto count = static_cast<double>(want.size());
  Energy energy{.signal = count, .own = count, .elements = want.size()};
  for (std::size_t i = 0; i < first.size(); ++i) {
    energy.noise += first[i] == second[i] ? 0 : 1;
  }
  return energy;
}

/// The two have one shape.
inline Energy energy_of_elements(const Tensor& want, const Tensor& got, LoneNaN lone) {
  const auto both = [&](ElementType type) {
    return want.element_type() == type && got.element_type() == type;
  };
  if (both(ElementType::float32)) {
    return energy_of_numbers(want.view<float>(), got.view<float>().data(), lone);
  }
  if (both(ElementType::string)) {
    return energy_of_strings(want, got);
  }
  if (!is_numeric(want.element_type()) || !is_numeric(got.element_type())) {
    return {.unreadable = 1};
  }
  return energy_of_numbers<double>(want.to_vector<double>(), got.to_vector<double>().data(), lone);
}

/// Of one feed. `Tensor{}` is a result that the runner could not give.
inline Energy energy_of(const Tensor& want, const Tensor& got, LoneNaN lone = LoneNaN::ruins) {
  const bool given = want.element_type() != ElementType::unknown;
  if (!given && got.element_type() == ElementType::unknown) {
    return {.unreadable = 1};
  }
  const bool alike =
      given && got.element_type() != ElementType::unknown && want.shape() == got.shape();
  Energy energy = alike ? energy_of_elements(want, got, lone) : Energy{.resized = 1};
  const auto size = static_cast<double>(want.size());
  const double growth = static_cast<double>(got.size()) - size;
  energy.size_signal = size * size;
  energy.size_noise = growth * growth;
  energy.feeds = 1;
  return energy;
}

/// `energy_of` an output, with the sums for its classes if it has any.
inline Energy energy_of_output(const Tensor& want, const Tensor& got, bool holds_logits) {
  Energy energy = energy_of(want, got);
  if (!energy.measured() || !has_classes(want) || !has_classes(got)) {
    return energy;
  }
  Energy of_centred;
  if (holds_logits) {
    energy.distribution = divergence_of(want, got);
    of_centred = want.shape().size() <= 2 ? energy_of(centred(want), centred(got)) : Energy();
  } else if (is_distribution(want)) {
    of_centred = energy_of(centred(logarithms(want)), centred(logarithms(got)));
  }
  energy.centred_signal = of_centred.signal;
  energy.centred_noise = of_centred.noise;
  return energy;
}

} // namespace qfuse::detail
