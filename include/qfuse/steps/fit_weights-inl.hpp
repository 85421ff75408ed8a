// The steps "fit-weights" and "fit-static-weights", which round weights with an eye to what their
// layers read in the float model. A layer that no sample reaches is left out.
#pragma once

#include "qfuse/emit/tied_tables.hpp"
#include "qfuse/pipeline/row_samples.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/rescaling.hpp"
#include "qfuse/steps/rounder.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// Layers that get the same numbers, so that their weight is still stored once.
using WeightReaders = std::vector<const Layer*>;

/// Products by their weight, and those by the tensors that they read. Each static layer is alone.
inline std::map<std::pair<std::vector<ValueAt>, NodeAt>, std::vector<WeightReaders>>
by_weights_and_inputs(const std::vector<Layer>& layers) {
  EqualWeights equal;
  std::map<std::tuple<const Tensor*, bool, Mode, NodeAt>, std::size_t> places;
  std::vector<WeightReaders> weights;
  const auto if_alone = [](const Layer& layer) { return layer.is_static() ? layer.at : NodeAt(); };
  for (const Layer& layer : layers) {
    const auto [place, is_new] =
        places.emplace(std::tuple(equal.first_like(layer.weights.weight()),
                                  LinearLayer(layer.node()).transposes_weight(),
                                  layer.precision.mode, if_alone(layer)),
                       weights.size());
    (is_new ? weights.emplace_back() : weights[place->second]).push_back(&layer);
  }
  std::map<std::pair<std::vector<ValueAt>, NodeAt>, std::vector<WeightReaders>> grouped;
  for (WeightReaders& readers : weights) {
    std::vector<ValueAt> inputs;
    for (const Layer* layer : readers) {
      inputs.push_back({layer->at.path, before_row_scales(layer->node().input(0)).id()});
    }
    grouped[{inputs, if_alone(*readers.front())}].push_back(std::move(readers));
  }
  return grouped;
}

inline void fit_layers(Draft& draft, Context& context, std::vector<Layer> layers, Rounding rounding,
                       std::size_t most_feeds) {
  std::erase_if(layers, [](const Layer& layer) { return !layer.form || layer.has_integers; });
  std::vector<RowRequest> requests;
  std::vector<std::vector<WeightReaders>> groups;
  for (auto& [key, weights] : by_weights_and_inputs(layers)) {
    requests.push_back(rows_for_fitting(*weights.front().front()));
    requests.back().values = key.first;
    groups.push_back(std::move(weights));
  }
  std::mutex mutex;
  const auto fit = [&](std::size_t index, RowSample sample) {
    const Rounder rounder(groups[index].front().front()->weights, std::move(sample));
    for (const WeightReaders& readers : groups[index]) {
      const std::optional<Integers> numbers = rounder.round(*readers.front(), rounding);
      const std::lock_guard lock(mutex);
      for (std::size_t i = 0; numbers && i < readers.size(); ++i) {
        if (readers[i]->spec == readers.front()->spec) {
          draft.set_integers(*readers[i], *numbers,
                             rounding.compensate != nullptr ? "gptq" : "clipping-search");
        }
      }
    }
  };
  sample_rows(Draft(draft), context, requests, most_feeds, fit);
}

} // namespace detail

QFUSE_INLINE Step steps::fit_weights(Rounding rounding, std::vector<Mode> modes) {
  const auto run = [rounding, modes = std::move(modes)](Draft& draft, Context& context) {
    std::vector<Layer> layers = context.layers(draft);
    std::erase_if(layers, [&](const Layer& layer) {
      return !detail::scales_at_run_time(layer) ||
             (!modes.empty() && std::ranges::count(modes, layer.precision.mode) == 0);
    });
    detail::fit_layers(draft, context, std::move(layers), rounding, detail::most_fitting_feeds);
  };
  return {"fit-weights", Needs::samples, run};
}

QFUSE_INLINE Step steps::fit_static_weights(Rounding rounding) {
  const auto run = [rounding](Draft& draft, Context& context) {
    constexpr std::size_t most_feeds = 256;
    const detail::TiedTables tables(draft.model().graph);
    std::vector<Layer> layers = context.layers(draft);
    // A weight that others read too would have to be stored twice.
    std::erase_if(layers, [&](const Layer& layer) {
      return !layer.is_static() || !layer.at.path.empty() ||
             layer.node().input(1).use_count() != 1 || !tables.lookups_of(layer.node()).empty();
    });
    detail::fit_layers(draft, context, std::move(layers), rounding, most_feeds);
  };
  return {"fit-static-weights", Needs::samples, run};
}

} // namespace qfuse
