// The built-in steps: what a user calls.
#pragma once

#include "qfuse/pipeline/options.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace qfuse {

/// The steps that these options choose. Those that only improve a result are left out if they need
/// more than the call `offers`.
Pipeline default_pipeline(const Target& target, const QuantizeOptions& options = {},
                          Needs offers = Needs::samples);

namespace detail {

/// The step "floor" for these options, if they have a floor.
std::optional<Step> floor_step(const QuantizeOptions& options, Needs offers);

} // namespace detail

enum class Resource : std::uint8_t { time, bytes };

/// What the step "climb" may spend.
struct ClimbBudget {
  /// Time is spent on layers with quantized activations, and bytes on those with 4-bit weights.
  Resource resource = Resource::time;
  /// Of the model's time, or of those layers' bytes.
  double share = 0;
};

namespace steps {

/// Gives the draft a range for each value that its plan measures, from one pass over the samples.
Step calibrate();

/// Evens out the channels that a transformer's products read, where outliers dominate them.
Step smooth_quant();

/// Evens out the input channels of the static layers, and the results of deep convolutions.
Step equalize();

/// Clips ranges where what follows a tensor stops caring.
Step search_ranges();

/// Gives 4 bits to a last layer that is tied to the embedding table, and so to the table too.
Step four_bit_head();

/// Evens out the input channels of the products in this mode, whose weights are in blocks. Those
/// that meet a large channel then keep more of their precision.
Step scale_channels(Mode mode = Mode::int4);

/// Rounds the weights of the products that are not static by what they read. If there are `modes`,
/// only those in one of them.
Step fit_weights(Rounding rounding, std::vector<Mode> modes = {});

/// The same for the static layers.
Step fit_static_weights(Rounding rounding);

/// Lets the bias take back the mean error of each layer in one of these modes.
Step correct_bias(std::vector<Mode> modes = {Mode::int8, Mode::int16, Mode::fp8});

/// Puts each layer on the first rung of its ladder, or if no samples can judge that, on the first
/// that rounds only weights.
Step cheapest();
/// Gives 8-bit weights to the static layers for which calibration found no range.
Step store_uncalibrated();
/// Lets each region compute in float where integers are no faster. The model as a whole must take
/// at most this `share` of float's time.
Step integers_where_faster(double share = 0.95);
/// Spends up to a fifth more time on the layers that have outliers. Without samples it first
/// gives the products integer kernels, with a scale for each row.
Step rescale_products();
/// Moves up their ladders the nodes whose noise costs the outputs most, within a budget.
Step climb(ClimbBudget budget);
/// The same at any cost, until `Context::score` reaches `least`. If it has to climb at all, it goes
/// on for as long as that adds at most `spare` to the cost.
Step floor(double least, double spare = 0);
/// Gives weights 4 bits, where that costs the outputs least, until the model takes at most so many
/// bytes. Throws `OptionError` if it cannot.
Step size(std::size_t most);

} // namespace steps
} // namespace qfuse
