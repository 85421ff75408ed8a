// The one budgeter: it spends time, or bytes, where they remove the most noise.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// One form that a layer could take.
struct Candidate {
  double cost = 0;
  /// Noise over signal at the model's outputs, if only this layer were quantized.
  double noise = 0;
};

struct Budget {
  /// Of the cost that the layers have, each in its cheapest form.
  double share = 0;
  /// A change must remove this many times the share of the noise that it adds of the cost.
  double least_return = 1;
  /// It must also remove this share of the noise.
  double least_gain = 0;
  /// Below this noise nothing is spent.
  double least_noise = 0;
  /// Above this noise a model is of little use. Then the share does not bind, and noise is worth
  /// eight times as much.
  double most_noise = std::numeric_limits<double>::infinity();
};

/// For each layer, the index of a candidate. It starts from the cheapest, and then takes the change
/// that removes the most noise for its cost, for as long as the budget allows one.
inline std::vector<std::size_t> spend(const std::vector<std::vector<Candidate>>& layers,
                                      const Budget& budget) {
  std::vector<std::size_t> taken;
  taken.reserve(layers.size());
  for (const std::vector<Candidate>& forms : layers) {
    taken.push_back(std::ranges::min_element(forms, {}, &Candidate::cost) - forms.begin());
  }
  // Summed afresh, since one layer's noise can be so large that it hides all the others'.
  const auto sum = [&] {
    Candidate total;
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
      const Candidate& form = layers[layer][taken[layer]];
      total = {total.cost + form.cost, total.noise + form.noise};
    }
    return total;
  };
  const double allowed = sum().cost * (1 + budget.share);
  for (Candidate total = sum(); total.noise > budget.least_noise; total = sum()) {
    const bool is_useless = total.noise > budget.most_noise;
    double best_rate = budget.least_return * total.noise / total.cost / (is_useless ? 8 : 1);
    std::optional<std::pair<std::size_t, std::size_t>> best;
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
      const Candidate& now = layers[layer][taken[layer]];
      for (std::size_t i = 0; i < layers[layer].size(); ++i) {
        const double added = layers[layer][i].cost - now.cost;
        const double removed = now.noise - layers[layer][i].noise;
        if (const double rate = removed / std::max(added, 1.0);
            rate > best_rate && removed > budget.least_gain * total.noise &&
            (total.cost + added <= allowed || is_useless)) {
          best_rate = rate;
          best = {layer, i};
        }
      }
    }
    if (!best) {
      break;
    }
    taken[best->first] = best->second;
  }
  return taken;
}

} // namespace qfuse::detail
