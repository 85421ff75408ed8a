// Rounds the weights of products with an eye to what they read, and not each to its nearest
// integer.
#pragma once

#include "qfuse/accuracy/api.hpp"
#include "qfuse/accuracy/rescaling.hpp"
#include "qfuse/accuracy/row_samples.hpp"
#include "qfuse/quantize/matrices.hpp"
#include "qfuse/quantize/scales.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Numbers for a layer's weight, which hold while the layer stays in this mode.
struct FittedWeight {
  Mode mode{};
  Plan::Rounding numbers;
};
using FittedWeights = std::map<NodeAt, FittedWeight>;

/// Gives a plan the numbers that fit its modes.
inline void attach_roundings(Plan& plan, const FittedWeights& fitted) {
  std::map<BodyPath, std::set<NodeId>> rounded;
  for (const auto& [node, weight] : fitted) {
    const Plan* within = find_plan(plan, node.path);
    if (within == nullptr) {
      continue;
    }
    const auto [nodes, is_new] = rounded.try_emplace(node.path);
    for (std::size_t i = 0; is_new && i < within->inputs.size(); ++i) {
      nodes->second.insert(within->inputs[i].node);
    }
    if (nodes->second.contains(node.id) && mode_of(*within, node.id) == weight.mode) {
      plan_at(plan, node.path).roundings.push_back(weight.numbers);
    }
  }
}

/// Empty unless the spec has 4 or 8 bits, and a scale for each output or for each block of one.
inline std::optional<GridForm> grid_form(Node layer, const Spec& spec, bool saturates) {
  using enum ElementType;
  const std::int64_t output_axis = LinearLayer(layer).output_axis();
  const bool narrow = spec.type == int4 || spec.type == uint4;
  const bool fits = spec.symmetric ? spec.type == int8 || spec.type == int4 : narrow;
  if (!fits || spec.power_of_two || spec.source != Spec::Source::calibrated || !spec.axis ||
      (*spec.axis + 2) % 2 != (spec.block_size == 0 ? output_axis : 1 - output_axis)) {
    return std::nullopt;
  }
  const Levels levels = levels_of(spec.type);
  return GridForm{.lowest = std::max(static_cast<float>(levels.lowest), -127.0F),
                  .highest = static_cast<float>(levels.highest),
                  .symmetric = spec.symmetric,
                  .block = static_cast<std::size_t>(spec.block_size),
                  .bounds_pairs = saturates && !narrow && spec.block_size == 0};
}

/// What a layer's weight is fitted to.
class InputRows {
public:
  /// `taps` is the size of a convolution's kernel, and 0 for a product.
  InputRows(Matrix rows, std::size_t feeds, std::size_t taps = 0) : rows_(std::move(rows)) {
    temper_loud_rows(rows_, feeds);
    const std::vector<Moments> moments = column_moments(rows_);
    const auto depth = static_cast<double>(rows_.width);
    double usual = 0;
    for (const Moments& channel : moments) {
      usual += channel.variance() / depth;
    }
    // With fewer rows than channels, most of the correlations that they show are chance, and the
    // rows of one feed are too alike to count in full. Means are left out of the damping, since
    // they are known well, and a large one must not be drowned.
    const std::size_t evidence = std::min(rows_.height(), (taps == 0 ? 32 : 256) * feeds);
    const double doubt = 0.15 * depth / static_cast<double>(std::max<std::size_t>(evidence, 1));
    for (const Moments& channel : moments) {
      damping_.push_back(static_cast<float>(doubt * (channel.variance() + usual) + 0.01 * usual +
                                            1e-4 * channel.mean() * channel.mean()));
      power_.push_back(static_cast<float>(channel.variance()) + damping_.back());
    }
    // What is the same under all taps also survives the pools and kernels that follow, while the
    // rest of a layer's noise averages out.
    kernel_sums_.resize(taps > 1 ? rows_.width / taps : 0);
    for (std::size_t k = 0; taps > 1 && k < rows_.width; ++k) {
      kernel_sums_[k % kernel_sums_.size()] += 2 * power_[k] / static_cast<float>(taps);
    }
    varies_ = usual > 1e-20 && usual < 1e20;
  }

  /// False if there is nothing to learn from the rows.
  [[nodiscard]] bool varies() const { return varies_; }

  /// `weights` has a row for each column of the rows. No scale is below its entry in `least`.
  [[nodiscard]] WeightGrid fit(const Matrix& weights, const GridForm& form, Rounding rounding,
                               std::span<const float> least = {}) const {
    WeightGrid grid(weights, form, power_);
    grid.raise_scales(least);
    if (rounding.compensate != nullptr) {
      rounding.compensate({&rows_, damping_, &weights, &grid, kernel_sums_});
      return grid;
    }
    std::vector<float> row;
    for (std::size_t k = 0; k < weights.height(); ++k) {
      row.assign(weights.row(k).begin(), weights.row(k).end());
      grid.round(k, 0, row);
    }
    return grid;
  }

private:
  Matrix rows_;
  std::vector<float> damping_;
  std::vector<float> power_;
  std::vector<float> kernel_sums_;
  bool varies_ = false;
};

/// Empty if the weight is not finite, which the inserter will refuse.
inline std::optional<Plan::Rounding> fit_weight(Node layer, const GridForm& form,
                                                const InputRows& inputs, Rounding rounding) {
  const bool flipped = LinearLayer(layer).transposes_weight();
  const auto as_layer_has_it = [flipped](const Tensor& matrix) {
    return flipped ? transposed(matrix) : matrix;
  };
  const std::int64_t width = LinearLayer(layer).outputs();
  const Matrix weights{static_cast<std::size_t>(width),
                       as_layer_has_it(*layer.input(1).constant()).to_vector<float>()};
  if (!std::ranges::all_of(weights.numbers, is_ordinary)) {
    return std::nullopt;
  }
  const WeightGrid grid = inputs.fit(weights, form, rounding);
  const auto by_blocks = [&](const std::vector<float>& numbers) {
    return as_layer_has_it({{std::ssize(numbers) / width, width}, numbers}).to_vector<float>();
  };
  return Plan::Rounding{
      layer.id(),
      1,
      as_layer_has_it({{static_cast<std::int64_t>(weights.height()), width}, grid.integers()}),
      by_blocks(grid.scales()),
      form.symmetric ? std::vector<float>() : by_blocks(grid.zero_points()),
      rounding.compensate != nullptr ? "gptq" : "clipping-search"};
}

/// The products that get the same numbers, so that their weight is still stored once.
struct WeightReaders {
  GridForm form;
  Mode mode{};
  std::vector<NodeAt> layers{};
};

/// Gives equal weights one address. Two branches that were rescaled alike have a copy each.
class EqualWeights {
public:
  const Tensor* first_like(const Tensor& weight) {
    std::vector<const Tensor*>& alike =
        seen_[as_text(weight.bytes().first(std::min<std::size_t>(weight.bytes().size(), 64)))];
    const auto same =
        std::ranges::find_if(alike, [&](const Tensor* other) { return *other == weight; });
    return same != alike.end() ? *same : alike.emplace_back(&weight);
  }

private:
  std::map<std::string_view, std::vector<const Tensor*>> seen_;
};

/// The products that are not static, by weight, and those by the tensors that they read.
inline std::map<std::vector<ValueAt>, std::vector<WeightReaders>>
weights_by_inputs(const Scopes& scopes, const Plan& plan, const Target& target) {
  std::vector<WeightReaders> weights;
  EqualWeights equal;
  std::map<std::tuple<const Tensor*, bool, Mode>, std::size_t> places;
  for (const auto& [path, model] : scopes) {
    const Plan& within = *find_plan(plan, path);
    const ScaleGroups groups(model.graph, within);
    for (const Plan::NodeMode& own : within.modes) {
      const Node node = model.graph[own.node];
      const LinearLayer layer(node);
      if ((own.mode != Mode::dynamic && !is_weight_only(own.mode)) || !layer.is_product() ||
          layer.transposes_data() || layer.data().constant() != nullptr ||
          layer.weight().constant() == nullptr || layer.weight().rank() != 2 ||
          layer.weight().constant()->size() == 0 ||
          layer.weight().element_type() != ElementType::float32) {
        continue;
      }
      const Spec* stated = groups.stated(node, 1);
      const Spec spec = stated != nullptr ? *stated
                                          : constant_spec(node, 1, target.format(),
                                                          target.operators()[node.op()]);
      if (const auto form =
              grid_form(node, spec, target.format().saturates && own.mode == Mode::dynamic)) {
        const auto [place, is_new] =
            places.emplace(std::tuple(equal.first_like(*layer.weight().constant()),
                                      layer.transposes_weight(), own.mode),
                           weights.size());
        (is_new ? weights.emplace_back(WeightReaders{*form, own.mode}) : weights[place->second])
            .layers.push_back({path, own.node});
      }
    }
  }
  std::map<std::vector<ValueAt>, std::vector<WeightReaders>> grouped;
  for (WeightReaders& weight : weights) {
    std::vector<ValueAt> inputs;
    for (const NodeAt& layer : weight.layers) {
      inputs.push_back({layer.path, before_row_scales(node_at(scopes, layer).input(0)).id()});
    }
    grouped[inputs].push_back(std::move(weight));
  }
  return grouped;
}

/// Every layer is fitted to what it reads in the float model. One that no sample reaches is left
/// out.
inline FittedWeights fit_weights(const Harness& harness, const Model& prepared, const Plan& plan,
                                 const Target& target, Rounding rounding) {
  constexpr std::size_t most_feeds = 1024;
  const Scopes scopes = scopes_of(prepared, plan);
  std::vector<RowRequest> requests;
  std::vector<std::vector<WeightReaders>> groups;
  for (auto& [inputs, weights] : weights_by_inputs(scopes, plan, target)) {
    const auto depth = static_cast<std::size_t>(
        LinearLayer(node_at(scopes, weights.front().layers.front())).inputs());
    requests.push_back({inputs, depth, std::clamp<std::size_t>(4 * depth, 2048, 8192)});
    groups.push_back(std::move(weights));
  }
  std::mutex mutex;
  FittedWeights fitted;
  sample_rows(harness, prepared, requests, most_feeds, [&](std::size_t index, RowSample sample) {
    const std::size_t feeds = sample.size();
    const InputRows inputs(joined_rows(std::exchange(sample, {})), feeds);
    for (std::size_t i = 0; inputs.varies() && i < groups[index].size(); ++i) {
      const WeightReaders& weight = groups[index][i];
      auto numbers =
          fit_weight(node_at(scopes, weight.layers.front()), weight.form, inputs, rounding);
      const std::lock_guard lock(mutex);
      for (std::size_t reader = 0; numbers && reader < weight.layers.size(); ++reader) {
        numbers->node = weight.layers[reader].id;
        fitted[weight.layers[reader]] = {weight.mode, *numbers};
      }
    }
  });
  return fitted;
}

} // namespace qfuse::detail
