// Moves a scale and a shift for each output channel into the weight and bias of the layer before.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/simplify/folds.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace affine {

using namespace pattern;

/// y = scale · x + shift, by channel. An empty list stands for ones, or for zeros.
struct Map {
  std::vector<double> scale;
  std::vector<double> shift;
};

/// A weight seen as [groups, rows, channels of a group, run], with output channels on axes 0 and 2.
struct Layout {
  std::size_t groups = 1;
  std::size_t rows = 1;
  std::size_t columns = 1;

  [[nodiscard]] std::size_t channels() const { return groups * columns; }
};

inline std::optional<Layout> layout_of(Node layer) {
  const LinearLayer linear(layer);
  const Value weight = linear.weight();
  // Before opset 7, broadcasting had other rules and BatchNormalization trained by default.
  if (layer.opset() < 7 || weight.constant()->size() == 0 ||
      (linear.is_product() ? weight.rank() != 2 : weight.rank() < 3)) {
    return std::nullopt;
  }
  const auto first = static_cast<std::size_t>(weight.extent(0));
  if (linear.output_axis() == 0) {
    return Layout{.columns = first};
  }
  const auto groups = static_cast<std::size_t>(linear.groups());
  if (groups == 0 || first % groups != 0) {
    return std::nullopt;
  }
  return Layout{groups, first / groups, static_cast<std::size_t>(weight.extent(1))};
}

inline bool is_finite(float number) {
  return std::fabs(number) <= std::numeric_limits<float>::max();
}

/// A copy with each output channel scaled, unless that overflows.
inline std::optional<Tensor> scaled(const Tensor& weight, const Layout& layout,
                                    const std::vector<double>& scale) {
  const std::size_t run = weight.size() / (layout.channels() * layout.rows);
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would be filled with zeros first.
  const std::shared_ptr<float[]> owner(new float[weight.size()]);
  const float* from = weight.view<float>().data();
  float* to = owner.get();
  unsigned faults = 0;
  for (std::size_t row = 0; row < layout.groups * layout.rows; ++row) {
    const double* factors = &scale[row / layout.rows * layout.columns];
    for (std::size_t column = 0; column < layout.columns; ++column, from += run, to += run) {
      const auto factor = static_cast<float>(factors[column]);
      for (std::size_t i = 0; i < run; ++i) {
        to[i] = from[i] * factor;
        faults |= is_finite(to[i]) ? 0U : 1U;
      }
    }
  }
  if (faults != 0) {
    return std::nullopt;
  }
  return Tensor(ElementType::float32, weight.shape(),
                std::as_bytes(std::span(owner.get(), weight.size())), owner);
}

/// map(beta · bias). Gemm's bias may be one number, or have a row for each row of the result.
inline std::optional<Tensor> mapped_bias(Node layer, std::size_t channels, const Map& map) {
  const Tensor bias = layer.input(2) ? *layer.input(2).constant() : Tensor::scalar(0.0F);
  if (bias.size() == 0 || (bias.size() != 1 && std::cmp_not_equal(bias.shape().back(), channels))) {
    return std::nullopt;
  }
  const double beta = layer.attribute<float>("beta", 1);
  const auto old = bias.view<float>();
  Floats result(std::max(old.size(), channels));
  for (std::size_t i = 0; i < result.size(); ++i) {
    result[i] = static_cast<float>(beta * old[i % old.size()] *
                                       (map.scale.empty() ? 1 : map.scale[i % channels]) +
                                   (map.shift.empty() ? 0 : map.shift[i % channels]));
  }
  if (!std::all_of(result.begin(), result.end(), is_finite)) {
    return std::nullopt;
  }
  return old.size() > channels ? Tensor(bias.shape(), std::move(result))
                               : Tensor::list(std::move(result));
}

/// Gives a layer new constants with which it computes map(layer), and returns that result.
/// The old constants are untouched, since others may read them.
inline Value absorb(Editor& edit, Node layer, const Layout& layout, const Map& map) {
  const Value weight = layer.input(1);
  if (const double alpha = layer.attribute<float>("alpha", 1); alpha != 1 || !map.scale.empty()) {
    std::vector<double> scale = map.scale;
    scale.resize(layout.channels(), 1);
    for (double& factor : scale) {
      factor *= alpha;
    }
    const auto product = scaled(*weight.constant(), layout, scale);
    if (!product) {
      return {};
    }
    edit.set_input(layer, 1, edit.add_constant(*product, weight.name()));
  }
  if (layer.input(2) || !map.shift.empty()) {
    const auto sum = mapped_bias(layer, layout.channels(), map);
    if (!sum) {
      return {};
    }
    const Value bias =
        edit.add_constant(*sum, layer.input(2) ? layer.input(2).name() : label(layer) + "/bias");
    if (layer.is("MatMul")) {
      const Value gemm = edit.add("Gemm", {layer.input(0), layer.input(1), bias});
      edit.replace(layer, gemm);
      return gemm;
    }
    edit.set_input(layer, 2, bias);
  }
  edit.remove_attribute(layer, "alpha");
  edit.remove_attribute(layer, "beta");
  return layer.output();
}

inline std::optional<Map> batch_norm_map(Node norm, std::size_t channels) {
  std::vector<std::vector<double>> lists;
  for (std::size_t port = 1; port <= 4; ++port) {
    const Value list = norm.input(port);
    if (!is_floating(list.element_type()) ||
        list.shape() != Shape{static_cast<std::int64_t>(channels)}) {
      return std::nullopt;
    }
    lists.push_back(list.constant()->to_vector<double>());
  }
  const double epsilon = norm.attribute<float>("epsilon", 1e-5F);
  Map map{lists[0], lists[1]};
  for (std::size_t channel = 0; channel < channels; ++channel) {
    map.scale[channel] /= std::sqrt(lists[3][channel] + epsilon);
    map.shift[channel] -= lists[2][channel] * map.scale[channel];
  }
  return map;
}

/// For a Mul or an Add whose constant varies at most along axis 1 of the layer's result.
inline std::optional<Map> arithmetic_map(Node step, Node layer, std::size_t channels) {
  const Value constant = step.input(step.input(0) == layer.output() ? 1 : 0);
  const std::int64_t rank = layer.input(1).rank();
  const std::size_t size = constant.constant()->size();
  if (constant.rank() > rank ||
      (size != 1 && (size != channels || std::cmp_not_equal(constant.extent(1 - rank), size)))) {
    return std::nullopt;
  }
  std::vector<double> list = constant.constant()->to_vector<double>();
  list.resize(channels, double{list.front()});
  return step.is("Mul") ? Map{std::move(list), {}} : Map{{}, std::move(list)};
}

/// The action that folds the root of a match into its "layer", which takes over its result's name.
struct Fold {
  template <Pattern P> bool operator()(const RuleMatch<P>& match, Editor& edit) const {
    return fold(edit, match["layer"_c], match.root());
  }

  static bool fold(Editor& edit, Node layer, Node step) {
    const auto layout = layout_of(layer);
    if (!layout) {
      return false;
    }
    const auto map = step.is("BatchNormalization")
                         ? batch_norm_map(step, layout->channels())
                         : arithmetic_map(step, layer, layout->channels());
    const Value result = map ? absorb(edit, layer, *layout, *map) : Value{};
    if (result) {
      edit.note_folded(step, result.producer());
      edit.rename(result, step.output().name());
      edit.replace(step.output(), result);
    }
    return static_cast<bool>(result);
  }
};

/// Before opset 14, further outputs are what says that a BatchNormalization is training.
inline bool has_one_output(Node node) { return node.output_count() == 1; }

using floats = all_of<constant, element<ElementType::float32>>;
using biased_layer = op<"Conv|ConvTranspose|Gemm", any, floats, absent_or<floats>>;
using any_layer = one_of<biased_layer, op<"MatMul", rank<2>, floats>>;

template <Pattern Layer>
using normalized = op<"BatchNormalization", single_use<as<"layer", Layer>>, constant, constant,
                      constant, constant, default_attribute<"training_mode", 0>,
                      default_attribute<"spatial", 1>, where<has_one_output>>;

template <FixedString Name>
using stepped = op<Name, either_order<single_use<as<"layer", any_layer>>, floats>>;

using scaled_gemm =
    all_of<op<"Gemm", any, floats, absent_or<floats>>,
           none_of<all_of<default_attribute<"alpha", 1.0>, default_attribute<"beta", 1.0>>>>;

/// BatchNormalization(W x + b) = (s W) x + (s (b - mean) + bias), s = scale / sqrt(variance + ε)
template <Pattern Layer>
inline constexpr auto batch_norm_rule = rule<"fold-batch-norm", normalized<Layer>>(Fold{});

template <IsModel M> auto rule_set() {
  return rules(batch_norm_rule<any_layer>,
               // s (W x + b) = (s W) x + s b
               rule<"fold-scale", stepped<"Mul">>(Fold{}),
               // (W x + b) + c = W x + (b + c)
               rule<"fold-bias", stepped<"Add">>(Fold{}),
               // alpha x W + beta b = x (alpha W) + (beta b)
               rule<"fold-alpha-beta", scaled_gemm>([](const auto& match, Editor& edit) {
                 const auto layout = layout_of(match.root());
                 return layout && absorb(edit, match.root(), *layout, {});
               }));
}

} // namespace affine

/// Folds BatchNormalization into a float32 Conv, ConvTranspose or Gemm.
template <IsModel M> RewriteReport fold_batch_norm(M& model) {
  return rewrite(model.graph, affine::batch_norm_rule<affine::biased_layer>);
}

template <IsModel M> RewriteReport fold_scale_and_bias(M& model) {
  return rewrite(model.graph, affine::rule_set<M>());
}

} // namespace qfuse::detail
