// Which rungs of its ladder a node may be given.
#pragma once

#include "qfuse/measure/costs.hpp"
#include "qfuse/ops/weight_matrix.hpp"
#include "qfuse/plan/target.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <vector>

namespace qfuse::detail {

inline const Ladder& ladder_of(Node node, const Target& target) {
  return target.ladders[kind_of(node, target.operators())];
}

inline Precision precision_of(const Rung& rung) {
  return {.mode = rung.mode, .stored_only = rung.stored_only};
}

/// Whether the search may put a node on a rung. Fewer than 1,024 weights gain nothing from a mode
/// that is there for the weights.
inline bool is_open(const Rung& rung, Node node, const Target& target) {
  constexpr std::size_t least_weights = 1024;
  return rung.searched && (rung.mode == Mode::floating || is_calibrated(rung.mode) ||
                           (weight_count(node) >= least_weights && !target.format().float_weights));
}

/// The first open rung for which a test holds, or else float.
template <std::predicate<Rung> Holds>
const Rung& first_rung(Node node, const Target& target, const Holds& holds) {
  const Ladder& ladder = ladder_of(node, target);
  return *std::find_if(ladder.begin(), ladder.end() - 1, [&](const Rung& rung) {
    return is_open(rung, node, target) && holds(rung);
  });
}

/// The cheapest that needs no range, and treats every row of an input by itself.
inline const Rung& safe_rung(Node node, const Target& target) {
  return first_rung(node, target, [](const Rung& rung) { return is_weight_only(rung.mode); });
}

/// The open rungs above a quantized node's own. If its ladder lacks that, only float is.
inline std::vector<const Rung*> rungs_above(Node node, const NodePlan& own, const Target& target) {
  const Ladder& ladder = ladder_of(node, target);
  const Rung* from =
      find_rung(ladder, own.mode(), own.precision && own.precision->choice.stored_only);
  std::vector<const Rung*> above;
  for (const Rung& rung : ladder) {
    if ((from != nullptr ? &rung > from : &rung == &ladder.back()) && is_open(rung, node, target)) {
      above.push_back(&rung);
    }
  }
  return above;
}

} // namespace qfuse::detail
