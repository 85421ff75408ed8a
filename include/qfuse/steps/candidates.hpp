// The layers that the automatic mode decides on, and the forms in which each could run.
#pragma once

#include "qfuse/measure/costs.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/steps/fallback.hpp"
#include "qfuse/steps/product_noise.hpp"
#include "qfuse/steps/rescaling.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

struct LayerCandidate {
  Mode mode{};
  double time = 0;
  /// At the layer's own result.
  double noise = 0;
  /// For the channels of its input, or none.
  std::vector<double> scales{};
  bool by_rows = false;
  /// The channels that a float product takes over.
  Ints split{};
};

/// Layers that are decided together.
struct LayerSite {
  /// Each has the products that read one tensor, or else one layer. There are several where the
  /// same weights serve in several places, as in both branches of an If.
  std::vector<NodeGroup> places;
  bool is_product = false;
  /// Whether the weights can take scales without needing a second copy.
  bool owns_weights = true;
  /// The first is that of the starting plan. There are none if the samples show nothing of it.
  std::vector<LayerCandidate> candidates{};
  /// The size of its results, in the units of `LayerCandidate::noise`.
  double signal = 1;
  /// Noise over signal at the model's outputs, for each unit of `LayerCandidate::noise`.
  double sensitivity = 0;

  [[nodiscard]] std::vector<NodeAt> layers() const {
    std::vector<NodeAt> all;
    for (const NodeGroup& readers : places) {
      all.insert(all.end(), readers.begin(), readers.end());
    }
    return all;
  }
};

/// Tells weights apart by where their numbers lie, which holds across bodies too.
inline const std::byte* weight_key(Node layer) {
  const Tensor* weight = layer.input(1).constant();
  return weight == nullptr ? nullptr : weight->bytes().data();
}

/// Finds the sites of a plan, and works out their candidates from the samples.
class SiteFinder {
public:
  /// It decides on the static layers that have no mode of their own, and those that a step made
  /// dynamic. The draft and the context must outlive it.
  SiteFinder(const Draft& draft, Context& context)
      : draft_(&draft), context_(&context), plan_(context.plan(draft)) {
    for (const Scope& scope : draft.scopes()) {
      for (const Node node : scope.graph.nodes()) {
        uses_[weight_key(node)] += is_weighted_layer(node) ? 1U : 0U;
      }
    }
    std::map<ValueAt, NodeGroup> by_input;
    for (const NodeAt& at : quantized_nodes(draft.scopes(), plan_)) {
      const Node node = node_at(at);
      const auto& own = plan_.of(at).precision;
      if (weight_count(node) == 0 || !node.output() ||
          (own && (own->reason.cause != Cause::step || own->choice.mode != Mode::dynamic))) {
        continue;
      }
      if (const WeightMatrix layer(node); own && layer && !layer.has_factors()) {
        by_input[{at.path, node.input(0).id()}].push_back(at);
      } else {
        sites_.push_back({{{at}}});
      }
    }
    add_products(by_input);
  }

  [[nodiscard]] std::vector<LayerSite> measure() && {
    constexpr std::size_t most_feeds = 64;
    constexpr std::size_t rows = 256;
    std::vector<RowRequest> requests;
    for (const LayerSite& site : sites_) {
      RowRequest& request = requests.emplace_back();
      for (const NodeGroup& readers : site.places) {
        const Node layer = node_at(readers.front());
        // Of the other layers only the size is wanted, which a convolution's result tells.
        const Value seen = site.is_product || is_recurrent(layer) ? layer.input(0) : layer.output();
        request.values.push_back({readers.front().path, seen.id()});
        request.width = site.is_product ? WeightMatrix(layer).input().count : 1;
      }
      request.rows = site.is_product ? rows : 0;
      request.extremes = site.is_product;
    }
    sample_rows(*draft_, *context_, requests, most_feeds,
                [this](std::size_t index, const RowSample& sample) {
                  if (LayerSite& site = sites_[index]; !sample.empty()) {
                    site.is_product ? add_product_candidates(site, sample)
                                    : add_other_candidates(site, sample);
                  }
                });
    return std::move(sites_);
  }

  /// The layers whose results can take scales: no range has been measured for them, and no other
  /// layer shares their weights.
  [[nodiscard]] std::set<NodeAt> rescalable() const {
    std::set<NodeAt> layers;
    for (const LayerSite& site : sites_) {
      if (site.is_product && site.owns_weights && site.places.size() == 1) {
        layers.insert(site.places.front().begin(), site.places.front().end());
      }
    }
    return layers;
  }

private:
  [[nodiscard]] Node node_at(const NodeAt& node) const { return draft_->scopes()[node]; }

  void add_products(const std::map<ValueAt, NodeGroup>& by_input) {
    std::map<std::vector<const std::byte*>, std::size_t> by_weights;
    const std::size_t first = sites_.size();
    for (const auto& entry : by_input) {
      std::vector<const std::byte*> weights;
      for (const NodeAt& reader : entry.second) {
        weights.push_back(weight_key(node_at(reader)));
      }
      // Two views of one buffer can differ in shape.
      const std::size_t depth = WeightMatrix(node_at(entry.second.front())).input().count;
      std::size_t& place = by_weights.emplace(weights, sites_.size()).first->second;
      if (place == sites_.size() ||
          WeightMatrix(node_at(sites_[place].places[0][0])).input().count != depth) {
        place = sites_.size();
        sites_.push_back({{}, true});
      }
      sites_[place].places.push_back(entry.second);
    }
    for (LayerSite& site : std::span(sites_).subspan(first)) {
      site.owns_weights = std::ranges::all_of(site.places.front(), [&](const NodeAt& reader) {
        return uses_.at(weight_key(node_at(reader))) == site.places.size();
      });
    }
    rescalable_ = rescalable();
  }

  /// Rows for each feed that runs the site.
  static double usual_height(const RowSample& sample) {
    double sum = 0;
    for (const FeedRows& feed : sample) {
      sum += static_cast<double>(feed.height);
    }
    return sum / static_cast<double>(sample.size());
  }

  /// A static convolution or a dynamic recurrent layer, and the same with only its weights rounded.
  /// Those are taken to make a quarter of the noise.
  void add_other_candidates(LayerSite& site, const RowSample& sample) const {
    const NodeAt& place = site.places.front().front();
    const Node layer = node_at(place);
    const auto width = static_cast<double>(std::max<std::int64_t>(
        is_recurrent(layer) ? layer.input(1).extent(1) : LinearLayer(layer).outputs(), 1));
    const double per_row =
        is_recurrent(layer) ? static_cast<double>(layer.input(1).extent(2)) : width;
    const LayerTimes times{usual_height(sample) / per_row,
                           static_cast<double>(weight_count(layer)) / width, width};
    const Mode fallback = fallback_mode(layer, context_->target());
    // Between static layers, a float one needs a conversion on each side.
    site.candidates = {{plan_.of(place).mode(), times.on_integers(), 1},
                       {fallback, times.in_float() + 3 * LayerTimes::pass(times.rows * width),
                        fallback == Mode::floating ? 0 : 0.25}};
  }

  [[nodiscard]] bool scales_are_free(const LayerSite& site) const {
    return std::ranges::all_of(site.places, [&](const NodeGroup& readers) {
      const BodyPath& path = readers.front().path;
      const Graph& graph = draft_->scopes()[path].graph;
      return free_space(graph, weights_of(graph, readers),
                        [&](Node source) { return rescalable_.contains({path, source.id()}); })
          .has_value();
    });
  }

  void add_product_candidates(LayerSite& site, const RowSample& sample) const {
    const NodeGroup& readers = site.places.front();
    const std::vector<WeightMatrix> layers =
        weights_of(draft_->scopes()[readers.front().path].graph, readers);
    // One infinity would take the scale of a whole feed.
    const bool is_finite = std::ranges::none_of(sample, &FeedRows::has_strays);
    const Ints split = is_finite ? huge_channels(sample) : Ints();
    const RowSample rest = without_channels(sample, split);
    const ProductNoise noise(layers, rest);
    if (site.signal = noise.signal(); !(site.signal > 0 && std::isfinite(site.signal))) {
      return;
    }
    LayerTimes times{usual_height(sample), static_cast<double>(layers.front().input().count)};
    for (const WeightMatrix& layer : layers) {
      times.width += static_cast<double>(layer.outputs());
    }
    // Scales fold into the mask of a split.
    const double for_scales = !split.empty() || scales_are_free(site) ? 0 : times.smoothing();
    const auto add = [&](Mode mode, Granularity granularity, double time) {
      time += split.empty() ? 0 : times.split();
      site.candidates.push_back(
          {mode, time, noise.plain(granularity), {}, granularity == Granularity::row, split});
      if (auto best = site.owns_weights ? noise.best_scales(granularity) : ProductNoise::Scales();
          !best.factors.empty()) {
        site.candidates.push_back({mode, time + for_scales, best.noise, std::move(best.factors),
                                   granularity == Granularity::row, split});
      }
    };
    if (!split.empty()) {
      site.candidates.push_back({Mode::dynamic, times.at_run_time(),
                                 ProductNoise(layers, sample).plain(Granularity::feed)});
    }
    if (is_finite) {
      add(Mode::dynamic, Granularity::feed, times.at_run_time());
      add(Mode::dynamic, Granularity::row, times.at_run_time() + times.row_scales());
    }
    add(Mode::int8_weights, Granularity::block, times.by_blocks());
    // A fixed scale saves little, and clips what the samples did not show. So it is offered only
    // where many feeds all have about one range.
    const double fixed = noise.plain(Granularity::samples);
    if (site.places.size() == 1 && readers.front().path.empty() && sample.size() >= 8 &&
        is_finite && split.empty() && fixed < 1.1 * site.candidates.front().noise) {
      site.candidates.push_back(
          {Mode::int8, (times.on_integers() + times.at_run_time()) / 2, fixed});
    }
  }

  const Draft* draft_;
  Context* context_;
  Plan plan_;
  /// How many layers read each weight.
  std::map<const std::byte*, std::size_t> uses_;
  std::vector<LayerSite> sites_;
  std::set<NodeAt> rescalable_;
};

} // namespace qfuse::detail
