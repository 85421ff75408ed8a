// The built-in steps: what a user calls.
#pragma once

#include "qfuse/pipeline/options.hpp"

#include <vector>

namespace qfuse {

/// The steps that these options choose. Those that only improve a result are left out if they need
/// more than the call `offers`.
Pipeline default_pipeline(const Target& target, const QuantizeOptions& options = {},
                          Needs offers = Needs::samples);

namespace steps {

/// Gives the draft a range for each value that its plan measures, from one pass over the samples.
Step calibrate();

/// Evens out the channels that a transformer's products read, where outliers dominate them.
Step smooth_quant();

/// Evens out the input channels of the static layers, and the results of deep convolutions.
Step equalize();

/// Clips ranges where what follows a tensor stops caring.
Step search_ranges();

/// Rounds the weights of the products that are not static by what they read.
Step fit_weights(Rounding rounding);

/// The same for the static layers.
Step fit_static_weights(Rounding rounding);

/// Lets the bias take back the mean error of each layer in one of these modes.
Step correct_bias(std::vector<Mode> modes = {Mode::int8, Mode::fp8});

/// Gives 8 bits to the noisiest of the layers that have 4, up to a tenth of the weights.
Step widen();

/// Lets the noisiest nodes fall back to float, for at most `share` more run time.
Step fall_back(double share);

/// Makes products and LSTM dynamic, and only stores the weights of layers that have no kernel.
Step start_dynamic();

/// Lets each region compute in float where integers are no faster.
Step integers_where_faster();

/// Spends up to a quarter more time on the layers whose noise costs the outputs most. With
/// `beat_float` it never ends slower than float.
Step mix_precisions(bool beat_float = true);

/// Lets as few nodes as will do fall back to float, until `Context::score` reaches `least`.
Step floor(double least);

} // namespace steps
} // namespace qfuse
