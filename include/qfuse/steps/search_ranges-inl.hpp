// The step "search-ranges".
//
// Ranges are chosen by what comes after a tensor, and not by its own error. Behind a residual
// sum and a Relu, or a GELU, large negative numbers make no difference; in front of a global
// maximum, the largest are all that counts.
#pragma once

#include "qfuse/calibrate/scan.hpp"
#include "qfuse/emit/scales.hpp"
#include "qfuse/emit/weights.hpp"
#include "qfuse/measure/fidelity.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/runtime/excerpt.hpp"
#include "qfuse/steps/api.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// The nodes from a value up to the inputs of the next layers, or to the graph's outputs.
struct Horizon {
  /// Producers first. Empty if they are too many to run for each trial.
  std::vector<Node> nodes;
  std::vector<ValueId> ends;

  /// With `through_layers` it passes the first layers, and ends at those after them. `places` has,
  /// by id, each node's place in the graph's order.
  Horizon(Value start, bool through_layers, const std::vector<std::size_t>& places) {
    constexpr std::size_t most_nodes = 128;
    std::set<NodeId> seen;
    std::vector<std::pair<Value, bool>> open{{start, through_layers}};
    while (!open.empty() && nodes.size() <= most_nodes) {
      const auto [value, may_pass] = open.back();
      open.pop_back();
      const std::vector<Use> uses = value.readers();
      const bool feeds_layer = std::ranges::any_of(uses, is_weighted_layer, &Use::node);
      if (value.is_graph_output() || (feeds_layer && !may_pass)) {
        ends.push_back(value.id());
        continue;
      }
      for (const Use use : uses) {
        if (use.node.is("Shape") || !seen.insert(use.node.id()).second) {
          continue;
        }
        nodes.push_back(use.node);
        for (const Value output : use.node.outputs()) {
          if (output) {
            open.emplace_back(output, may_pass && !feeds_layer);
          }
        }
      }
    }
    if (nodes.size() > most_nodes || ends.empty() || std::ranges::any_of(nodes, has_body)) {
      nodes.clear();
    }
    std::ranges::sort(nodes, {}, [&](Node node) { return places[Access::id(node)]; });
  }
};

/// What rounding one value, and clipping it at each of some ends, does at its horizon.
class RangeTrials {
public:
  /// Of the present ends.
  static constexpr std::array factors = {2.0F, 1.5F, 1.25F, 1.1F,  1.0F, 0.85F, 0.7F,  0.55F,
                                         0.4F, 0.3F, 0.2F,  0.14F, 0.1F, 0.07F, 0.05F, 0.03F};
  /// The error of rounding, those of clipping the low end, and those of clipping the high one.
  static constexpr std::size_t figures = 1 + 2 * factors.size();

  RangeTrials(const Context& context, const Model& model, Value value, const Horizon& horizon,
              Range range, const Spec& spec)
      : value_(value), range_(range), spec_(spec),
        excerpt_([&](const Model& part) { return context.open(part); }, model, horizon.nodes,
                 horizon.ends) {}

  [[nodiscard]] Value value() const { return value_; }
  [[nodiscard]] const std::vector<ValueId>& inputs() const { return excerpt_.inputs(); }

  /// Appends the figures of one feed, each as noise over signal.
  void measure(const std::map<ValueId, Tensor>& tensors, std::vector<double>& errors) const {
    const Tensor& given = tensors.at(value_.id());
    const auto run = [&](const Tensor& instead) {
      return excerpt_([&](ValueId id) { return id == value_.id() ? instead : tensors.at(id); });
    };
    const std::vector<Tensor> exact = run(given);
    const auto error_of = [&](const auto& change) {
      std::vector numbers(given.view<float>().begin(), given.view<float>().end());
      for_each_index(numbers.size(), [x = numbers.data(), change](auto i) { x[i] = change(x[i]); });
      double sum = 0;
      for (const Energy& end : energies_of(exact, run({given.shape(), std::move(numbers)}))) {
        sum += end.sizes_differ() ? 1 : std::min(end.steady_ratio(), 1.0);
      }
      return sum;
    };
    const double rounding = errors.emplace_back(error_of([step = step_for(range_)](float x) {
      return std::fabs(x) < 0x1p20F * step ? static_cast<float>(nearest_integer(x / step)) * step
                                           : x;
    }));
    Range seen;
    scan_extremes(given.view<float>(), mask_size, seen);
    for (const auto& [end, extreme] : {std::pair(range_.min, seen.min), {range_.max, seen.max}}) {
      double error = 0;
      for (const float factor : factors) {
        // Once one feed loses this much, no tighter range can win.
        if (error > 8 * rounding) {
          error = std::numeric_limits<double>::infinity();
        } else if (const float bound = factor * end; end != 0 && extreme / bound > 1) {
          error = end < 0 ? error_of([bound](float x) { return x < bound ? bound : x; })
                          : error_of([bound](float x) { return x > bound ? bound : x; });
        }
        errors.push_back(error);
      }
    }
  }

  /// From the sums of the figures. Empty unless it removes a fifth of the error. The ends get
  /// headroom for other samples.
  [[nodiscard]] std::optional<Range> best(std::span<const double> errors) const {
    constexpr float headroom = 1.1F;
    const auto error_at = [&](std::size_t low, std::size_t high, const Range& range) {
      return errors[0] * std::pow(step_for(range) / step_for(range_), 2) + errors[1 + low] +
             errors[1 + factors.size() + high];
    };
    const auto present =
        static_cast<std::size_t>(std::ranges::find(factors, 1.0F) - factors.begin());
    double least = 0.8 * error_at(present, present, range_);
    std::optional<Range> found;
    for (std::size_t low = 0; low < factors.size(); ++low) {
      for (std::size_t high = 0; high < factors.size(); ++high) {
        const Range range{headroom * factors[low] * range_.min,
                          headroom * factors[high] * range_.max};
        if (const double error = error_at(low, high, range); error < least) {
          least = error;
          found = range;
        }
      }
    }
    return found;
  }

private:
  [[nodiscard]] float step_for(Range range) const {
    return affine_for(range, spec_, ElementType::float32).scale;
  }

  Value value_;
  Range range_;
  Spec spec_;
  Excerpt excerpt_;
};

/// For the 8-bit values that have a range to themselves.
inline std::vector<RangeTrials> range_trials(const Draft& draft, const Context& context,
                                             const Plan& plan, const std::vector<bool>& read) {
  const Graph& graph = draft.model().graph;
  const ScaleGroups groups(graph, plan, activation_spec(context.target().format()));
  const std::vector<Range> pools = groups.pooled(plan.ranges);
  std::vector<std::size_t> places(graph.id_limit());
  for (std::size_t place = 0; const Node node : graph.nodes()) {
    places[Access::id(node)] = place++;
  }
  std::map<Id, std::size_t> members;
  for (const Value value : groups.measured()) {
    ++members[groups.leader(value)];
  }
  std::vector<RangeTrials> trials;
  for (const Value value : groups.measured()) {
    const Spec& spec = groups.finest(value);
    if (value.is_graph_input() || members[groups.leader(value)] != 1 || spec.power_of_two ||
        (spec.type != ElementType::int8 && spec.type != ElementType::uint8) ||
        value.element_type() != ElementType::float32) {
      continue;
    }
    if (const Horizon horizon(value, read[Access::id(value)], places); !horizon.nodes.empty()) {
      trials.emplace_back(context, draft.model(), value, horizon, pools[groups.leader(value)],
                          spec);
    }
  }
  return trials;
}

/// The ranges that promise to be better than the draft's, from some of the feeds: first those of
/// the values that no layer reads directly, and then the others, whose promise is less certain.
/// There are none if the model does not run piece by piece, as where a sequence crosses a horizon.
inline std::array<Ranges, 2> promising_ranges(const Draft& draft, Context& context) try {
  constexpr std::size_t most_feeds = 16;
  const Plan plan = context.plan(draft);
  const std::vector<bool> read = values_that_layers_read(draft.model().graph, plan);
  const std::vector<RangeTrials> trials = range_trials(draft, context, plan, read);
  if (trials.empty()) {
    return {};
  }
  std::vector<ValueId> ids;
  for (const RangeTrials& each : trials) {
    ids.push_back(each.value().id());
    ids.insert(ids.end(), each.inputs().begin(), each.inputs().end());
  }
  OrderedSum<double> total;
  const auto measure = [&](const Collected& found) {
    std::map<ValueId, Tensor> tensors;
    for (auto id = ids.begin(); const Tensor& tensor : found.tensors) {
      tensors[*id++] = tensor;
    }
    std::vector<double> errors;
    for (const RangeTrials& each : trials) {
      each.measure(tensors, errors);
    }
    total.add(found.index, std::move(errors));
  };
  context.collect(
      draft, in_main_graph(ids), measure,
      {.task = "trying ranges", .stride = (context.feeds() + most_feeds - 1) / most_feeds});
  std::array<Ranges, 2> better;
  for (std::span errors(total.sums()); const RangeTrials& each : trials) {
    if (const std::optional<Range> range = each.best(errors)) {
      better[read[Access::id(each.value())] ? 1 : 0][range_name(each.value())] = *range;
    }
    errors = errors.subspan(RangeTrials::figures);
  }
  return better;
} catch (const RunError&) {
  return {};
}

} // namespace detail

QFUSE_INLINE Step steps::search_ranges() {
  const auto run = [](Draft& draft, Context& context) {
    for (Ranges& ranges : detail::promising_ranges(draft, context)) {
      if (ranges.empty()) {
        continue;
      }
      Draft trial = draft;
      trial.set_ranges(std::move(ranges));
      // A smaller gain may be chance, and a tighter range is the likelier to clip.
      if (context.gain(draft, trial, SampleSplit::fitting) > 0.25) {
        draft = std::move(trial);
      }
    }
  };
  return {"search-ranges", Needs::samples, run};
}

} // namespace qfuse
