// The work of one node, to which a rung's rates apply.
#pragma once

#include "qfuse/plan/ladder.hpp"

namespace qfuse {

/// What a node has to do for one feed, in the terms of `Rates`.
struct NodeWork {
  double terms = 0;
  double weights = 0;
  double inputs = 0;
  double outputs = 0;
  /// The numbers in its first input and in its result.
  double sides = 0;
  double pixels = 0;
  double ragged_terms = 0;

  [[nodiscard]] double time(const Rates& rates) const {
    return rates.call + rates.term * terms + rates.weight * weights + rates.input * inputs +
           rates.output * outputs + rates.pixel * pixels + rates.ragged_term * ragged_terms;
  }
};

namespace detail {

/// The time of a node that only passes over some numbers.
inline double time_of_pass(const Rates& rates, double numbers) {
  return NodeWork{.terms = numbers}.time(rates);
}

} // namespace detail
} // namespace qfuse
