// Conv, MatMul and Gemm on integers. Only the accumulator and the bias have 32 bits.
#pragma once

#include "qfuse/lower/api.hpp"
#include "qfuse/lower/closing.hpp"
#include "qfuse/lower/grid.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail::lowering {

/// The numbers in a float32 constant, or in DQ of a constant.
inline std::optional<std::vector<double>> known_reals(Value value) {
  if (value.constant() != nullptr && value.element_type() == ElementType::float32) {
    return value.constant()->to_vector<double>();
  }
  const auto grid =
      value.producer().is("DequantizeLinear") ? grid_of(value.producer()) : std::nullopt;
  const auto integers = grid ? known_integers(grid->source.input(0)) : std::nullopt;
  if (!integers) {
    return std::nullopt;
  }
  std::vector<double> reals = integers->to_vector<double>();
  const std::size_t run = grid->run(*integers);
  for (std::size_t i = 0; i < reals.size(); ++i) {
    const std::size_t slice = i / run % grid->scales.size();
    reals[i] = (reals[i] - static_cast<double>(grid->zeros[slice])) * grid->scales[slice];
  }
  return reals;
}

inline constexpr Obstacle odd_weight_axis =
    "its weight's scales are not those of the output channels of one kernel or matrix";
inline constexpr Obstacle odd_weight_zeros = "its weight's zero points differ";
inline constexpr Obstacle odd_unit = "the product of its scales is not a positive float32";
inline constexpr Obstacle large_bias = "its bias does not fit the 32-bit accumulator";

/// The integer form of a layer whose first operand lies on a given grid.
class IntegerLayer {
public:
  IntegerLayer(Node node, Grid x, const LowerOptions& options)
      : node_(node), x_(std::move(x)), standard_only_(options.standard_only),
        y_(closing_grid(node.output())) {
    obstacle_ = read_weight(options);
    obstacle_ = obstacle_.empty() ? read_bias() : obstacle_;
    // The kernels give the type that they take. If Q wants the other, the DQ before it stays.
    y_ = y_ ? std::optional(y_->in(x_.type)) : std::nullopt;
  }

  [[nodiscard]] Obstacle obstacle() const { return obstacle_; }

  /// Replaces the node. Its first operand is the DQ of the given grid, and there is no obstacle.
  void emit(Editor& edit) const {
    std::vector<Value> in;
    append_operand(edit, in, x_);
    if (coarse_weight_) {
      in.push_back(edit.add_constant(*coarse_weight_, w_.source.input(0).name()));
      append(in, parameters_of(edit, w_));
    } else {
      append_operand(edit, in, w_);
    }
    const Value stored =
        node_.input(2).producer() ? node_.input(2).producer().input(0) : node_.input(2);
    const Value bias = bias_ ? edit.add_constant(*bias_, stored.name()) : Value{};
    if (node_.is("Gemm") && !standard_only_) {
      in.push_back(bias);
      append(in, y_ ? parameters_of(edit, *y_) : std::vector<Value>());
      Attributes attributes = node_.attributes();
      std::erase_if(attributes,
                    [](const Attribute& attribute) { return attribute.name() == "beta"; });
      finish(edit, edit.add("com.microsoft::QGemm", in, std::move(attributes)));
    } else if (y_ && !node_.is("Gemm")) {
      append(in, parameters_of(edit, *y_));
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
  [[nodiscard]] bool transposes(const char* name) const {
    return node_.attribute<std::int64_t>(name, 0) != 0;
  }
  [[nodiscard]] std::int64_t channel_axis() const {
    return node_.is("Conv") || transposes("transB") ? 0 : node_.input(1).rank() - 1;
  }

  /// What one unit of the accumulator stands for.
  [[nodiscard]] float unit(std::size_t channel) const {
    return node_.attribute<float>("alpha", 1) * x_.scales[0] *
           w_.scales[channel % w_.scales.size()];
  }

  Obstacle read_weight(const LowerOptions& options) {
    const Node source = node_.input(1).producer();
    const auto grid = source.is("DequantizeLinear") ? weight_grid(source) : std::nullopt;
    if (!grid) {
      return "its second operand is not 8-bit with constant float32 scales";
    }
    w_ = *grid;
    if (node_.is("Conv") && !y_) {
      return not_closed;
    }
    if (!w_.is_per_tensor() &&
        (w_.axis != channel_axis() || (!node_.is("Conv") && node_.input(1).rank() != 2))) {
      return odd_weight_axis;
    }
    if (node_.is("Conv") && !all_equal(w_.zeros, w_.zeros[0])) {
      return odd_weight_zeros;
    }
    for (std::size_t channel = 0; channel < w_.scales.size(); ++channel) {
      if (!std::isnormal(unit(channel)) || unit(channel) < 0) {
        return odd_unit;
      }
    }
    // There is no kernel for int8 by uint8.
    if (w_.type != x_.type && (x_.type == ElementType::int8 || options.unsigned_weights)) {
      if (known_integers(source.input(0))) {
        w_ = w_.in(x_.type);
      } else if (x_.type == ElementType::int8) {
        return "it multiplies int8 by uint8";
      }
    }
    return {};
  }

  /// A bias at any scale, or in float, is rounded to the accumulator's.
  Obstacle read_bias() {
    const Value bias = node_.input(2);
    if (!bias) {
      return {};
    }
    const auto reals = known_reals(bias);
    const std::int64_t channels = node_.input(1).extent(channel_axis());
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
    const auto weight = known_integers(w_.source.input(0));
    if (!weight || !y_ || weight->size() == 0) {
      return false;
    }
    Ints old_zeros = grid_of(w_.source)->zeros;
    old_zeros.resize(bias.size(), std::int64_t{old_zeros[0]});
    Grid coarse = w_;
    coarse.axis = channel_axis();
    coarse.zeros.resize(bias.size(), w_.zeros[0]);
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
    const std::size_t run = coarse.run(*weight);
    std::vector<double> errors(bias.size());
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const std::size_t channel = i / run % bias.size();
      const auto steps = static_cast<double>(elements[i] - old_zeros[channel]);
      const double fewer = std::nearbyint(steps / factors[channel]);
      errors[channel] += std::fabs(steps - fewer * factors[channel]) * 255 * unit(channel);
      elements[i] = static_cast<std::int16_t>(fewer + static_cast<double>(coarse.zeros[channel]));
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
    const Value x = transposes("transA") ? edit.add("Transpose", {in[0]}) : in[0];
    const Value w = transposes("transB") ? edit.add("Transpose", {in[3]}) : in[3];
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
  Grid x_;
  bool standard_only_;
  std::optional<Grid> y_;
  Grid w_;
  std::optional<Tensor> coarse_weight_;
  std::optional<Tensor> bias_;
  Obstacle obstacle_;
};

inline Obstacle lower_layer(Editor& edit, Node node, const LowerOptions& options) {
  const auto x = activation_grid(node.input(0).producer());
  if (!x) {
    return odd_activation;
  }
  const IntegerLayer layer(node, *x, options);
  if (layer.obstacle().empty()) {
    layer.emit(edit);
  }
  return layer.obstacle();
}

/// The runtime would fuse such a layer by itself, and then misread or refuse its operands.
inline bool has_odd_operands(Node layer) {
  const auto x = activation_grid(layer.input(0).producer());
  const Obstacle obstacle = x ? IntegerLayer(layer, *x, {}).obstacle() : Obstacle();
  return obstacle == odd_weight_axis || obstacle == odd_weight_zeros || obstacle == odd_unit ||
         obstacle == large_bias;
}

/// The int32 bias of a MatMul has a DQ of its own, in front of an Add.
inline bool is_stored_bias(Value bias) {
  return bias.producer().input(0).element_type() == ElementType::int32 && bias.rank() == 1;
}

/// A stored bias goes into the kernel that gives the other term, or else back to float.
inline Obstacle lower_bias(Editor& edit, Node add, const LowerOptions& /*options*/) {
  const std::size_t port = is_stored_bias(add.input(0)) ? 0 : 1;
  const Value stored = add.input(port);
  const Value other = add.input(1 - port);
  const auto reals = known_reals(stored);
  if (!reals) {
    return "its bias is not a constant";
  }
  const Value bias =
      edit.add_constant(Tensor::list(*reals).cast(ElementType::float32), stored.name());
  const Node product = other.producer();
  if (product.is("com.microsoft::MatMulIntegerToFloat") && product.input_count() == 6 &&
      other.use_count() == 1 && product.input(1).rank() == 2 &&
      product.input(1).extent(1) == stored.extent(0)) {
    std::vector<Value> operands = product.inputs();
    operands.push_back(bias);
    const Value sum = edit.add(product.op(), operands);
    edit.rename(sum.producer(), product.name());
    edit.replace(add.output(), sum);
  } else {
    edit.set_input(add, port, bias);
  }
  return {};
}

/// An average never leaves its input's range, so the input's grid can hold it. That costs half a
/// step, and is done only where it lets every reader, a layer, run on integers.
inline Obstacle round_average(Editor& edit, Node pool, const LowerOptions& options) {
  const auto grid = activation_grid(pool.input(0).producer());
  const auto ends = destinations(pool.output(), selects).value_or(std::vector<Use>());
  const auto gains = [&](Use use) {
    return use.port == 0 && match<op<"Conv|MatMul|Gemm">>(use.node) &&
           IntegerLayer(use.node, *grid, options).obstacle().empty();
  };
  if (!grid || ends.empty() || !std::all_of(ends.begin(), ends.end(), gains)) {
    return not_closed;
  }
  std::vector<Value> operands{pool.output()};
  append(operands, parameters_of(edit, *grid));
  const Value integers = edit.add("QuantizeLinear", operands);
  edit.set_type(integers, {grid->type, pool.output().shape()});
  edit.replace(pool.output(), add_dequantize(edit, integers, *grid));
  return {};
}

} // namespace qfuse::detail::lowering
