// The step "floor": the most sensitive nodes fall back to float until the score is reached.
#pragma once

#include "qfuse/measure/energy.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/steps/fallback.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <functional>
#include <iterator>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// The draft and the context must outlive it.
class FloorSearch {
public:
  FloorSearch(const Draft& draft, Context& context, double least)
      : start_(&draft), context_(&context), least_(least), best_(draft) {}

  Draft run() && {
    if (score(*start_) >= least_) {
      return best_;
    }
    plan_ = context_->plan(*start_);
    std::vector<NodeAt> nodes = ranked();
    most_trials_ = 3 + static_cast<std::size_t>(std::bit_width(nodes.size())) + most_returns;
    choose_weights(nodes);
    std::size_t enough = nodes.size();
    for (std::size_t too_few = 0; too_few + 1 < enough;) {
      const std::size_t middle = (too_few + enough) / 2;
      (suffices(std::span(nodes).first(middle)) ? enough : too_few) = middle;
    }
    nodes.resize(enough);
    // The last one may have been more than was needed, and so have made room for others. Each trial
    // is a pass over the samples, so many nodes go in blocks.
    const std::size_t block = (enough + most_returns - 1) / most_returns;
    for (std::size_t end = enough; end > 1;) {
      const std::size_t count = std::min(block, end - 1);
      end -= count;
      std::vector<NodeAt> fewer = nodes;
      const auto from = fewer.begin() + static_cast<std::ptrdiff_t>(end - 1);
      fewer.erase(from, from + static_cast<std::ptrdiff_t>(count));
      if (suffices(fewer)) {
        nodes = std::move(fewer);
      }
    }
    return best_;
  }

private:
  static constexpr std::size_t most_returns = 24;

  double score(const Draft& draft) {
    report(context_->options().progress, "reaching the floor", trials_++, most_trials_);
    return reached_ = context_->score(draft);
  }

  /// Keeps the draft with these nodes in float, if that reaches the floor.
  bool suffices(std::span<const NodeAt> nodes, double margin = 0) {
    Draft trial = with_fallback(*start_, plan_, context_->target(), nodes, weights_);
    if (!(score(trial) >= least_ + margin)) {
      return false;
    }
    best_ = std::move(trial);
    return true;
  }

  /// The quantized nodes, the most sensitive first.
  [[nodiscard]] std::vector<NodeAt> ranked() const {
    std::vector<NodeGroup> groups;
    for (const NodeAt& node : quantized_nodes(start_->scopes(), plan_)) {
      groups.push_back({node});
    }
    const std::vector<Sensitivity> found = context_->sensitivity(
        *start_, groups,
        {std::min<std::size_t>(8 * (groups.size() + 4), 512), groups.size() / 2, false});
    std::vector<std::size_t> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    // No floor is met while an output has another size.
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) {
      return std::pair(found[i].resizes, found[i].noise);
    });
    std::vector<NodeAt> nodes;
    std::ranges::transform(order, std::back_inserter(nodes),
                           [&](std::size_t i) { return groups[i].front(); });
    return nodes;
  }

  /// Layers that fall back keep 8-bit weights if those take up half of the noise that is allowed,
  /// at most. Then the nodes that have nothing more to lose leave the list.
  void choose_weights(std::vector<NodeAt>& nodes) {
    std::vector<NodeAt> with_activations = nodes;
    std::erase_if(with_activations,
                  [&](const NodeAt& node) { return plan_.of(node).mode() == Mode::int8_weights; });
    const auto can_store = [&](const NodeAt& node) {
      return fallback_mode(start_->scopes()[node], context_->target()) == Mode::int8_weights;
    };
    const bool has_metric = static_cast<bool>(context_->options().metric);
    if (std::ranges::any_of(with_activations, can_store) &&
        suffices(with_activations, has_metric ? 0 : 3)) {
      nodes = std::move(with_activations);
      return;
    }
    weights_ = Weights::in_float;
    if (suffices(nodes)) {
      return;
    }
    const ElementType rest = context_->target().format().high_precision;
    const std::string scores = "the model scores " + std::to_string(reached_) + "; ask for less";
    throw OptionError(
        "the floor of " + std::to_string(least_) + " is out of reach: " +
        (rest != ElementType::float32
             ? "in " + to_string(rest) + " " + scores + ", or keep the rest float32"
         : has_metric || reached_ > -exact_db
             ? "with every layer float " + scores
             : "with every layer float an output still differs in its size, or in where it holds "
               "NaN; leave the floor out"));
  }

  const Draft* start_;
  Context* context_;
  double least_;
  Draft best_;
  Plan plan_;
  Weights weights_ = Weights::in_8_bits;
  double reached_ = 0;
  std::size_t trials_ = 0;
  std::size_t most_trials_ = 0;
};

} // namespace detail

QFUSE_INLINE Step steps::floor(double least) {
  return {"floor", Needs::samples, [least](Draft& draft, Context& context) {
            draft = detail::FloorSearch(draft, context, least).run();
          }};
}

} // namespace qfuse
