// Conv, MatMul and Gemm on integers. Only the accumulator and the bias have 32 bits.
#pragma once

#include "qfuse/emit/weights.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/targets/onnxruntime/lower/api.hpp"
#include "qfuse/targets/onnxruntime/lower/look_ahead.hpp"
#include "qfuse/targets/onnxruntime/lower/quant_params.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail::lowering {

/// The numbers of a bias that is a float32 constant, or DQ of a constant.
inline std::optional<std::vector<double>> known_reals(const Qdq& b) {
  if (!b.node && b.data.constant() != nullptr && b.data.element_type() == ElementType::float32) {
    return b.data.constant()->to_vector<double>();
  }
  const auto params = b.node ? params_of(b) : std::nullopt;
  const auto integers = params ? known_integers(b.data) : std::nullopt;
  if (!integers) {
    return std::nullopt;
  }
  std::vector<double> reals = integers->to_vector<double>();
  const std::size_t run = params->run_length(*integers);
  for (std::size_t i = 0; i < reals.size(); ++i) {
    const std::size_t slice = i / run % params->scales.size();
    reals[i] = (reals[i] - static_cast<double>(params->zero_points[slice])) * params->scales[slice];
  }
  return reals;
}

inline constexpr Obstacle unfit_weight_axis =
    "its weight's scales are not those of the output channels of one kernel or matrix";
inline constexpr Obstacle unequal_zero_points = "its weight's zero points differ";
inline constexpr Obstacle unfit_scales = "the product of its scales is not a positive float32";
inline constexpr Obstacle deep_sum = "its sums may not fit the 32-bit accumulator";
inline constexpr Obstacle large_bias = "its bias does not fit the 32-bit accumulator";

/// The integer form of a layer whose data has the parameters x.
class IntegerLayer {
public:
  IntegerLayer(Node node, QuantParams x, const Qdq& w, const Qdq& b, const LowerOptions& options)
      : node_(node), layer_(node), x_(std::move(x)), stored_bias_(b.data),
        standard_only_(options.standard_only), y_(output_params(node)) {
    reason_ = read_weight(w, options);
    reason_ = reason_.empty() ? read_bias(b) : reason_;
    // The kernels give the type that they take. If Q wants the other, the DQ before it stays.
    y_ = y_ ? std::optional(y_->in(x_.type)) : std::nullopt;
  }

  [[nodiscard]] Obstacle reason() const { return reason_; }

  /// Replaces the node, if there is no reason against it and its data is the result of x's DQ.
  void emit(Editor& edit) const {
    std::vector<Value> in;
    append_operand(edit, in, x_);
    if (coarse_weight_) {
      in.push_back(edit.add_constant(*coarse_weight_, w_.source.data.name()));
      append(in, parameter_operands(edit, w_));
    } else {
      append_operand(edit, in, w_);
    }
    const Value bias = bias_ ? edit.add_constant(*bias_, stored_bias_.name()) : Value{};
    if (node_.is("Gemm") && !standard_only_) {
      in.push_back(bias);
      append(in, y_ ? parameter_operands(edit, *y_) : std::vector<Value>());
      Attributes attributes = node_.attributes();
      std::erase_if(attributes,
                    [](const Attribute& attribute) { return attribute.name() == "beta"; });
      finish(edit, edit.add("com.microsoft::QGemm", in, std::move(attributes)));
    } else if (y_ && !node_.is("Gemm")) {
      append(in, parameter_operands(edit, *y_));
      append(in, bias ? std::vector{bias} : std::vector<Value>());
      finish(edit, edit.add(node_.is("Conv") ? Op("QLinearConv") : Op("QLinearMatMul"), in,
                            node_.attributes()));
    } else if (!standard_only_) {
      finish(edit, edit.add("com.microsoft::MatMulIntegerToFloat",
                            {in[0], in[3], in[1], in[4], in[2], in[5]}));
    } else {
      emit_standard_product(edit, in, bias);
    }
  }

private:
  /// What one unit of the accumulator stands for.
  [[nodiscard]] float unit(std::size_t channel) const {
    return node_.attribute<float>("alpha", 1) * x_.scales[0] *
           w_.scales[channel % w_.scales.size()];
  }

  [[nodiscard]] bool may_overflow(const std::optional<Tensor>& integers) const {
    const double room = room_for_weights(node_);
    if (!integers || integers->shape().size() < 2) {
      return static_cast<double>(layer_.inputs()) * 255 > room;
    }
    return static_cast<double>(integers->size()) * 255 >
               room * static_cast<double>(layer_.outputs()) &&
           std::ranges::any_of(channel_sums(*integers, layer_.output_axis(), w_.zero_points),
                               [room](const ChannelSums& sums) { return sums.sizes > room; });
  }

  /// By the bound within which qfuse keeps its own weights.
  [[nodiscard]] bool may_saturate(const std::optional<Tensor>& integers) const {
    if (!integers || integers->size() == 0) {
      return false;
    }
    Spec spec;
    if (integers->shape().size() >= 2) {
      spec.axis = layer_.output_axis();
    }
    const WeightLayout layout(node_, integers->shape(), spec, true);
    return std::ranges::max(channel_maxima(integers->to_vector<float>(), layout)) > 128;
  }

  Obstacle read_weight(const Qdq& w, const LowerOptions& options) {
    const auto params = weight_params(w);
    if (!params) {
      return "its second operand is not 8-bit with constant float32 scales";
    }
    w_ = *params;
    if (node_.is("Conv") && !y_) {
      return no_output_params;
    }
    if (!w_.is_per_tensor() &&
        (w_.axis != layer_.output_axis() || (layer_.is_product() && layer_.weight().rank() != 2))) {
      return unfit_weight_axis;
    }
    if (node_.is("Conv") && !all_equal(w_.zero_points, w_.zero_points[0])) {
      return unequal_zero_points;
    }
    for (std::size_t channel = 0; channel < w_.scales.size(); ++channel) {
      if (!std::isnormal(unit(channel)) || unit(channel) < 0) {
        return unfit_scales;
      }
    }
    const std::optional<Tensor> integers = known_integers(w.data);
    if (may_overflow(integers)) {
      return deep_sum;
    }
    // There is no kernel for int8 by uint8.
    if (w_.type != x_.type && (x_.type == ElementType::int8 || options.unsigned_weights ||
                               (options.saturates && may_saturate(integers)))) {
      if (integers) {
        w_ = w_.in(x_.type);
      } else if (x_.type == ElementType::int8) {
        return "it multiplies int8 by uint8";
      }
    }
    return {};
  }

  /// A bias at any scale, or in float, is rounded to the accumulator's.
  Obstacle read_bias(const Qdq& b) {
    const Value bias = layer_.bias();
    if (!bias) {
      return {};
    }
    const auto reals = known_reals(b);
    const std::int64_t channels = layer_.weight().extent(layer_.output_axis());
    if (!reals || channels <= 0 || channels > std::numeric_limits<std::int32_t>::max() / 256 ||
        (reals->size() != 1 && (std::ssize(*reals) != channels || bias.extent(-1) != channels))) {
      return "its bias is not one constant for each output channel";
    }
    std::vector<double> units(static_cast<std::size_t>(channels));
    const double beta = node_.attribute<float>("beta", 1);
    for (std::size_t channel = 0; channel < units.size(); ++channel) {
      units[channel] = beta * (*reals)[channel % reals->size()] / unit(channel);
    }
    if (!make_room(units)) {
      return large_bias;
    }
    for (double& number : units) {
      number = std::nearbyint(number);
    }
    bias_ = Tensor::list(std::move(units)).cast(ElementType::int32);
    return {};
  }

  /// A channel whose weights are tiny beside its bias could overflow the accumulator. It gets a
  /// coarser scale, provided that no input can then move its result by a quarter of a step.
  bool make_room(std::vector<double>& bias) {
    constexpr double half_of_int32 = 0x1p30;
    const auto fits = [](double units) { return std::fabs(units) <= half_of_int32; };
    if (std::all_of(bias.begin(), bias.end(), fits)) {
      return true;
    }
    const auto weight = known_integers(w_.source.data);
    if (!weight || !y_ || weight->size() == 0) {
      return false;
    }
    Ints old_zero_points = params_of(w_.source)->zero_points;
    old_zero_points.resize(bias.size(), std::int64_t{old_zero_points[0]});
    QuantParams coarse = w_;
    coarse.axis = layer_.output_axis();
    coarse.zero_points.resize(bias.size(), w_.zero_points[0]);
    coarse.scales.resize(bias.size(), w_.scales[0]);
    std::vector<double> factors(bias.size());
    for (std::size_t channel = 0; channel < bias.size(); ++channel) {
      factors[channel] =
          std::max(std::exp2(std::ceil(std::log2(std::fabs(bias[channel]) / half_of_int32))), 1.0);
      coarse.scales[channel] *= static_cast<float>(factors[channel]);
      bias[channel] /= factors[channel];
    }
    if (!coarse.is_usable() || !std::all_of(bias.begin(), bias.end(), fits)) {
      return false;
    }
    auto elements = weight->to_vector<std::int16_t>();
    const std::size_t run = coarse.run_length(*weight);
    std::vector<double> errors(bias.size());
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const std::size_t channel = i / run % bias.size();
      const auto steps = static_cast<double>(elements[i] - old_zero_points[channel]);
      const double fewer = std::nearbyint(steps / factors[channel]);
      errors[channel] += std::fabs(steps - fewer * factors[channel]) * 255 * unit(channel);
      elements[i] =
          static_cast<std::int16_t>(fewer + static_cast<double>(coarse.zero_points[channel]));
    }
    coarse_weight_ = Tensor(weight->shape(), std::move(elements)).cast(coarse.type);
    w_ = std::move(coarse);
    return *std::max_element(errors.begin(), errors.end()) <= y_->scales[0] / 4;
  }

  void finish(Editor& edit, Value result) const {
    if (y_) {
      replace_by_integers(edit, node_, result, *y_);
    } else {
      edit.replace(node_, result);
    }
  }

  /// unit · float(MatMulInteger(x, w) + bias)
  void emit_standard_product(Editor& edit, const std::vector<Value>& in, Value bias) const {
    const Value x = layer_.transposes_data() ? edit.add("Transpose", {in[0]}) : in[0];
    const Value w = layer_.transposes_weight() ? edit.add("Transpose", {in[3]}) : in[3];
    const Value product = edit.add("MatMulInteger", {x, w, in[2], in[5]});
    edit.rename(product.producer(), node_.name());
    const Value sum = bias ? edit.add("Add", {product, bias}) : product;
    Floats units(w_.scales.size());
    for (std::size_t channel = 0; channel < units.size(); ++channel) {
      units[channel] = unit(channel);
    }
    const Tensor scale = w_.is_per_tensor() ? Tensor::scalar(units[0]) : Tensor::list(units);
    const Value real = edit.add("Cast", {sum}, {{"to", static_cast<int>(ElementType::float32)}});
    edit.replace(node_.output(), edit.add("Mul", {real, edit.add_constant(scale, "scale")}));
  }

  Node node_;
  LinearLayer layer_;
  QuantParams x_;
  Value stored_bias_;
  bool standard_only_;
  std::optional<QuantParams> y_;
  QuantParams w_;
  std::optional<Tensor> coarse_weight_;
  std::optional<Tensor> bias_;
  Obstacle reason_;
};

inline Obstacle lower_layer(Editor& edit, Node node, const Qdq& x, const Qdq& w, const Qdq& b,
                            const LowerOptions& options) {
  const auto params = activation_params(x);
  if (!params) {
    return unfit_activation;
  }
  const IntegerLayer integer(node, *params, w, b, options);
  if (integer.reason().empty()) {
    integer.emit(edit);
  }
  return integer.reason();
}

/// Why a node could not be an integer layer if its data had the parameters x; nothing unless it is
/// a layer with a quantized weight.
inline std::optional<Obstacle> layer_reason(Node node, const QuantParams& x,
                                            const LowerOptions& options) {
  const auto found = match<layer<"Conv|MatMul|Gemm", any>>(node);
  if (!found) {
    return std::nullopt;
  }
  return IntegerLayer(node, x, captured<"w">(*found), captured<"b">(*found), options).reason();
}

/// The runtime would fuse such a layer by itself, and then misread or refuse its operands.
inline bool has_unfit_operands(Node node, Node x) {
  const auto params = activation_params(Qdq::of(x));
  const auto reason = params ? layer_reason(node, *params, {}) : std::nullopt;
  return reason == unfit_weight_axis || reason == unequal_zero_points || reason == unfit_scales ||
         reason == large_bias || reason == deep_sum;
}

/// The int32 bias of a MatMul has a DQ of its own, in front of an Add.
using biased =
    op<"Add",
       either_order<all_of<dequantized<"b", element<ElementType::int32>>, rank<1>>,
                    one_of<single_use<as<"product", op<"com.microsoft::MatMulIntegerToFloat", any,
                                                       as<"w", rank<2>>, any, any, any, any>>>,
                           any>>>;

/// The bias goes into the kernel that gives the other term, if there is one, or else back to float.
inline Obstacle lower_bias(Editor& edit, Node add, const Qdq& b, Node product, Value weight) {
  const auto reals = known_reals(b);
  if (!reals) {
    return "its bias is not a constant";
  }
  const Value stored = b.node.output();
  const Value bias =
      edit.add_constant(Tensor::list(*reals).cast(ElementType::float32), stored.name());
  if (product && product.input_count() == 6 && weight.extent(1) == stored.extent(0)) {
    std::vector<Value> operands = product.inputs();
    operands.push_back(bias);
    const Value sum = edit.add(product.op(), operands);
    edit.rename(sum.producer(), product.name());
    edit.replace(add.output(), sum);
  } else {
    edit.set_input(add, add.input(0) == stored ? 0 : 1, bias);
  }
  return {};
}

/// An average never leaves its input's range, so the input's parameters can hold it. That costs
/// half a step, and is done only where it lets every reader, a layer, run on integers.
inline Obstacle round_average(Editor& edit, Node pool, const Qdq& x, const LowerOptions& options) {
  const auto params = activation_params(x);
  const auto found = match<only_for_layers>(pool);
  const std::vector<Node> layers = found ? (*found)["layers"_c] : std::vector<Node>();
  const auto gains = [&](Node layer) {
    return layer_reason(layer, *params, options) == Obstacle();
  };
  if (!params || layers.empty() || !std::ranges::all_of(layers, gains)) {
    return no_output_params;
  }
  std::vector<Value> operands{pool.output()};
  append(operands, parameter_operands(edit, *params));
  const Value integers = edit.add("QuantizeLinear", operands);
  edit.set_type(integers, {params->type, pool.output().shape()});
  edit.replace(pool.output(), add_dequantize(edit, integers, *params));
  return {};
}

} // namespace qfuse::detail::lowering
