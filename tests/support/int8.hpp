// Tests of placement, calibration and the check want static int8 as it comes, with no search.
#pragma once

#include "qfuse/quantize/api.hpp"

#include <utility>

namespace qfuse::testing {

/// A mode or a floor that the options set holds.
template <Runner R, SampleSource S>
Calibrated quantize_int8(Model model, const R& runner, const S& samples,
                         QuantizeOptions options = {}) {
  options.plan.mode = options.plan.mode == Mode::automatic ? Mode::int8 : options.plan.mode;
  options.min_sqnr = options.min_sqnr.value_or(no_floor);
  return quantize(std::move(model), runner, samples, options);
}

} // namespace qfuse::testing
