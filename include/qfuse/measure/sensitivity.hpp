// The one estimator of what nodes cost the outputs. Shadows give each node's own error, and the
// float model, with that error added in its place, shows how much of it comes out. So two sessions
// serve every node. Nothing can be added inside a body, so the nodes there are quantized on trial.
#pragma once

#include "qfuse/measure/channels.hpp"
#include "qfuse/measure/fidelity.hpp"
#include "qfuse/measure/injector.hpp"
#include "qfuse/measure/survey.hpp"
#include "qfuse/plan/pruning.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// An output that never had the float model's size is judged by how far its size was off.
inline Sensitivity sensitivity_of(const std::vector<Energy>& outputs) {
  Sensitivity found;
  for (const Energy& output : outputs) {
    const double noise = output.measured() ? output.steady_ratio()
                                           : noise_ratio(output.size_noise, output.size_signal);
    found = {found.noise + noise, std::max(found.worst, noise),
             found.resizes || output.sizes_differ()};
  }
  return found;
}

inline Sensitivity share_of(const Sensitivity& whole, double share) {
  return {whole.noise * share, whole.worst * share, whole.resizes};
}

/// How the runs of a survey are shared out.
struct Schedule {
  /// How many feeds the samples have.
  std::size_t feeds = 0;
  /// These two are as in `SurveyOptions`.
  std::size_t runs = 0;
  std::size_t finalists = 0;

  /// How many groups to measure on each feed. After the first few, the insensitive ones drop out.
  [[nodiscard]] std::vector<std::size_t> rounds(std::size_t groups) const {
    constexpr std::size_t overhead = 4;
    const std::size_t full = std::max<std::size_t>(runs / (groups + overhead) / 2, 1);
    std::vector<std::size_t> sizes;
    for (std::size_t spent = 0; sizes.size() < std::min<std::size_t>(feeds, 16);) {
      const std::size_t size =
          std::min(groups, std::max(finalists, groups * full / (sizes.size() + 1)));
      if (spent += size + overhead; spent > runs && !sizes.empty()) {
        break;
      }
      sizes.push_back(size);
    }
    return sizes;
  }
};

/// A tensor like `result` of random signs, with the given size in each channel of its last axis.
inline Tensor white_noise(const Tensor& result, std::span<const float> sizes,
                          std::mt19937& random) {
  std::vector<float> numbers(result.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = (static_cast<float>(random() & 2U) - 1) * sizes[i % sizes.size()];
  }
  return {result.shape(), std::move(numbers)};
}

/// What it is given must outlive it.
class Survey {
public:
  Survey(const Harness& harness, Comparator& comparator, const Scopes& scopes, const Plan& plan,
         const Target& target, const SurveyOptions& options)
      : harness_(&harness), comparator_(&comparator), scopes_(&scopes),
        model_(&scopes[BodyPath()].model), plan_(&plan), target_(&target), options_(&options) {}

  [[nodiscard]] std::vector<Sensitivity> run(const std::vector<NodeGroup>& groups,
                                             const Schedule& schedule) const {
    const auto takes_error = [&](const NodeAt& node) {
      return node.path.empty() && is_floating((*scopes_)[node].output().element_type());
    };
    std::vector<std::vector<NodeId>> injected;
    std::vector<std::size_t> tried;
    for (std::size_t i = 0; i < groups.size(); ++i) {
      if (std::ranges::all_of(groups[i], takes_error)) {
        std::ranges::transform(groups[i], std::back_inserter(injected.emplace_back()), &NodeAt::id);
      } else {
        tried.push_back(i);
      }
    }
    std::vector<Sensitivity> found = by_injection(injected, schedule);
    for (const std::size_t i : tried) {
      found.emplace(found.begin() + static_cast<std::ptrdiff_t>(i));
    }
    by_trials(groups, tried, found);
    return found;
  }

private:
  using Groups = std::vector<std::vector<NodeId>>;
  /// For a feed, what to add to the result of each node.
  using ErrorSource = std::function<std::map<NodeId, Tensor>(const Feed&)>;

  [[nodiscard]] ErrorSource own_errors(const std::vector<NodeId>& nodes) const {
    const Shadows shadows = with_shadows(*model_, *plan_, *target_, nodes, Results::rounded);
    return [this, &nodes,
            probe = Probe(*harness_, shadows.model, shadows.errors,
                          target_->format().run_optimized)](const Feed& feed) {
      std::map<NodeId, Tensor> errors;
      for (const Tensor& error : probe(feed)) {
        const NodeId id = nodes[errors.size()];
        const auto& shift = plan_->of(id).bias_shift;
        errors[id] =
            finite_part(shift ? less_shift(error, model_->graph[id], shift->choice) : error);
      }
      return errors;
    };
  }

  [[nodiscard]] ErrorSource noise_errors() const {
    std::vector<ValueAt> results;
    for (const auto& entry : options_->white_noise) {
      results.push_back({{}, model_->graph[entry.first].output().id()});
    }
    // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): the same samples, the same model.
    return [this, random = std::mt19937(),
            probe = Probe(*harness_, *model_, results)](const Feed& feed) mutable {
      std::map<NodeId, Tensor> errors;
      for (auto layer = options_->white_noise.begin(); const Tensor& result : probe(feed)) {
        errors[layer->first] = white_noise(result, layer->second, random);
        ++layer;
      }
      return errors;
    };
  }

  /// If there are more groups than runs, neighbours are measured together and share the noise, and
  /// only the noisiest are then measured singly. So the runs are as many for any depth.
  [[nodiscard]] std::vector<Sensitivity> by_injection(const Groups& groups,
                                                      const Schedule& schedule) const {
    std::vector<NodeId> nodes;
    for (const std::vector<NodeId>& group : groups) {
      nodes.insert(nodes.end(), group.begin(), group.end());
    }
    std::vector<Sensitivity> found(groups.size());
    if (nodes.empty()) {
      return found;
    }
    const ErrorSource errors = options_->white_noise.empty() ? own_errors(nodes) : noise_errors();
    const Injector inject(*harness_, showing(comparator_->judged(), *model_), nodes);
    const std::size_t room = std::max<std::size_t>(schedule.runs, 96);
    if (groups.size() <= room) {
      return measure(inject, errors, groups, schedule);
    }
    const Schedule once{schedule.feeds, 0, 0};
    Groups joined(room / 2);
    const auto place_of = [&](std::size_t i) { return i * joined.size() / groups.size(); };
    for (std::size_t i = 0; i < groups.size(); ++i) {
      std::ranges::copy(groups[i], std::back_inserter(joined[place_of(i)]));
    }
    const std::vector<Sensitivity> coarse = measure(inject, errors, joined, once);
    for (std::size_t i = 0; i < groups.size(); ++i) {
      found[i] = share_of(coarse[place_of(i)],
                          static_cast<double>(joined.size()) / static_cast<double>(groups.size()));
    }
    std::vector<std::size_t> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return found[i].noise; });
    for (std::size_t i = 0; i < joined.size(); ++i) {
      joined[i] = groups[order[i]];
    }
    for (std::size_t i = 0; const Sensitivity& own : measure(inject, errors, joined, once)) {
      found[order[i++]] = own;
    }
    return found;
  }

  /// Measures every group at least once, on feeds that are spread evenly over the samples.
  [[nodiscard]] std::vector<Sensitivity> measure(const Injector& inject,
                                                 const ErrorSource& errors_for,
                                                 const Groups& groups,
                                                 const Schedule& schedule) const {
    std::vector<Sensitivity> found(groups.size());
    std::vector<std::vector<Energy>> sums(groups.size());
    std::vector<std::size_t> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    const std::vector<std::size_t> rounds = schedule.rounds(groups.size());
    Harness::Part part{0, std::accumulate(rounds.begin(), rounds.end(), std::size_t{0})};
    const Judged& judged = comparator_->judged();
    const auto measure_on = [&](const Feed& feed, std::span<std::size_t> chosen) {
      const std::map<NodeId, Tensor> errors = errors_for(feed);
      const std::vector<Tensor> exact = inject(feed, {}, errors);
      const auto measure_one = [&](std::size_t place) {
        const std::size_t group = chosen[place];
        const std::vector<Energy> more =
            counted(energies_of(exact, inject(feed, groups[group], errors), judged), judged);
        sums[group].resize(more.size());
        for (std::size_t i = 0; i < more.size(); ++i) {
          sums[group][i] += more[i];
        }
        found[group] = sensitivity_of(sums[group]);
      };
      harness_->spread("measuring layers", chosen.size(), measure_one, part);
      part.done += chosen.size();
      std::ranges::stable_sort(chosen, std::greater(),
                               [&](std::size_t i) { return found[i].noise; });
    };
    std::size_t index = 0;
    std::size_t round = 0;
    // Each token of a prompt is a sample, and a few dozen rank the layers well enough.
    constexpr std::int64_t most_tokens = 64;
    const StateForm form(*model_);
    harness_->samples().read([&](const Feed& feed) {
      if (index++ == round * schedule.feeds / rounds.size()) {
        measure_on(form.is_prompt(feed, most_tokens)
                       ? form.completed(form.part(feed, 0, most_tokens))
                       : feed,
                   std::span(order).first(rounds[round++]));
      }
      return round < rounds.size();
    });
    return found;
  }

  /// Builds models with only some of the `chosen` groups quantized, which share that noise.
  void by_trials(const std::vector<NodeGroup>& groups, std::span<const std::size_t> chosen,
                 std::vector<Sensitivity>& found) const {
    constexpr std::size_t most_trials = 12;
    constexpr std::size_t feeds = 16;
    const auto share = [&](std::size_t i) {
      return options_->shares.empty() ? 1 : options_->shares.at(i);
    };
    const std::size_t trials = std::min(chosen.size(), most_trials);
    for (std::size_t trial = 0; trial < trials; ++trial) {
      const std::size_t first = trial * chosen.size() / trials;
      const std::span members = chosen.subspan(first, (trial + 1) * chosen.size() / trials - first);
      std::set<NodeAt> nodes;
      double shares = 1e-30;
      for (const std::size_t i : members) {
        nodes.insert(groups[i].begin(), groups[i].end());
        shares += share(i);
      }
      Plan fewer = *plan_;
      keep_float_if(*scopes_, fewer, {Cause::step, "trial"},
                    [&](const NodeAt& node) { return !nodes.contains(node); });
      const Judged& judged = comparator_->judged();
      const Model model = insert_pairs(showing(judged, *model_), fewer, *target_, fewer.ranges);
      Sensitivity whole = sensitivity_of(counted(
          comparator_->judge(*harness_, model, target_->format().run_optimized, feeds).outputs,
          judged));
      // Beyond that, the outputs no longer follow the error.
      whole.worst = std::min(whole.worst, 1.0);
      for (const std::size_t i : members) {
        found[i] = share_of(whole, share(i) / shares);
      }
    }
  }

  const Harness* harness_;
  Comparator* comparator_;
  const Scopes* scopes_;
  const Model* model_;
  const Plan* plan_;
  const Target* target_;
  const SurveyOptions* options_;
};

} // namespace qfuse::detail
