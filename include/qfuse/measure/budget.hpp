// The one budgeter: it puts changes in the order of the noise that they remove for their cost.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <limits>
#include <vector>

namespace qfuse::detail {

/// One form that a layer could take.
struct Candidate {
  double cost = 0;
  /// Noise over signal at the model's outputs, if only this layer were quantized.
  double noise = 0;
};

/// A layer goes from one of its forms to a more accurate one.
struct Move {
  std::size_t layer = 0;
  std::size_t from = 0;
  std::size_t to = 0;
  double removed = 0;
  /// Noise removed for each unit of cost.
  double rate = 0;
};

/// Every move that takes the layers from their first forms to their most accurate, the best rate
/// first. Those of one layer follow its convex hull, and so come in their own order.
inline std::vector<Move> best_first(const std::vector<std::vector<Candidate>>& layers) {
  // What costs nothing is ranked by the noise that it removes.
  constexpr double least_cost = 1e-12;
  std::vector<Move> moves;
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    const std::vector<Candidate>& forms = layers[layer];
    for (Move last{.rate = std::numeric_limits<double>::infinity()};;) {
      Move best{layer, last.to};
      for (std::size_t to = 0; to < forms.size(); ++to) {
        const double removed = forms[best.from].noise - forms[to].noise;
        const double rate = removed / std::max(forms[to].cost - forms[best.from].cost, least_cost);
        best = rate > best.rate ? Move{layer, best.from, to, removed, rate} : best;
      }
      if (best.removed == 0) {
        break;
      }
      best.rate = std::min(best.rate, last.rate);
      moves.push_back(last = best);
    }
  }
  std::ranges::stable_sort(moves, std::greater(), &Move::rate);
  return moves;
}

/// The sums over the layers, with each in the form that is `taken`.
inline Candidate total_of(const std::vector<std::vector<Candidate>>& layers,
                          const std::vector<std::size_t>& taken) {
  Candidate sum;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    sum = {sum.cost + layers[i][taken[i]].cost, sum.noise + layers[i][taken[i]].noise};
  }
  return sum;
}

/// The noise that is left after each number of moves. It is summed from the end, since one layer's
/// noise can be so large that it hides all the others'.
inline std::vector<double> noise_left(const std::vector<std::vector<Candidate>>& layers,
                                      const std::vector<Move>& moves) {
  std::vector<double> left(moves.size() + 1);
  for (const std::vector<Candidate>& forms : layers) {
    left.back() += std::ranges::min(forms, {}, &Candidate::noise).noise;
  }
  for (std::size_t count = moves.size(); count-- > 0;) {
    left[count] = left[count + 1] + moves[count].removed;
  }
  return left;
}

} // namespace qfuse::detail
