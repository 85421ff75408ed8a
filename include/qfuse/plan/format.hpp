// The numbers that a runtime wants, wherever no rule sets a spec.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/table.hpp"
#include "qfuse/plan/spec.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace qfuse {

struct Format {
  ElementType activations = ElementType::int8;
  /// Whether 0 lies in the middle of an activation's integers. For a weight it does.
  bool symmetric = true;
  /// Store a bias as int32, at the input's scale times the weight's.
  bool integer_bias = false;
  /// The runtime adds pairs of products in 16 bits, as x86 does without VNNI, so int8 weights are
  /// kept small enough for that.
  bool saturates = false;
  /// Keep weights float behind a Q/DQ pair, for a runtime that wants to quantize them itself.
  bool float_weights = false;
  /// To judge a model for this target, let the runner optimize it. Otherwise it runs as written.
  bool run_optimized = false;
  ElementType weights = ElementType::int8;
  /// A layer's weight has a scale for each output channel, and not just one.
  bool per_channel = true;
  bool power_of_two = false;
  /// The runtime fuses only a node that has DQ on all its data and Q on its result. So the
  /// autotuner tries nodes, and not single edges.
  bool whole_groups = false;
  /// The rules also run in the bodies of If, Loop and Scan, and local functions that hold layers
  /// are inlined.
  bool bodies = false;
  /// A product in a body that no sample reaches gets `Mode::dynamic` if other branches or a table
  /// may share its weight. Otherwise it stays float.
  bool dynamic_if_unreached = false;
  /// With samples, even out the channels that a transformer's products read, where outliers
  /// dominate the rest.
  bool smooths = false;
  /// The type of what is not quantized: float32, float16 or bfloat16. The interface keeps its
  /// types, and what would overflow or underflow stays float32.
  ElementType high_precision = ElementType::float32;
  /// Operator types that stay float32 whatever the high precision.
  std::vector<std::string> float32_op_types{};
  /// Q/DQ pays only around layers. Where none is quantized, nothing is, unless the options name it.
  bool needs_layers = false;
  /// The runtime takes no dynamic extent. Inputs get the shapes of the options, or of the samples.
  bool static_shapes = false;
  /// With samples, the steps that cost no run time are taken even where the floor is met.
  bool always_refines = false;
};

namespace detail {

inline constexpr Spec run_time_spec{
    .type = ElementType::uint8, .symmetric = false, .source = Spec::Source::run_time};

inline Spec activation_spec(const Format& format) {
  return {.type = format.activations,
          .symmetric = format.symmetric,
          .power_of_two = format.power_of_two};
}

/// A stack of matrices gets one scale, since not every runtime takes more.
inline Spec constant_spec(Node reader, std::size_t port, const Format& format, const OpInfo& info) {
  Spec spec{.type = format.weights, .power_of_two = format.power_of_two};
  const std::int64_t rank = reader.input(port).rank();
  if (format.per_channel && info.is(OpClass::linear) && port == info.weight_port && rank >= 2) {
    const bool is_standard = OpTable()[reader.op()].is(OpClass::linear);
    if (info.weight_axis || !is_standard) {
      spec.axis = info.weight_axis;
    } else if (rank == 2 || !reader.is("MatMul")) {
      spec.axis = LinearLayer(reader).output_axis();
    }
  }
  return spec;
}

} // namespace detail
} // namespace qfuse
