// The definitions for context.hpp.
#pragma once

#include "qfuse/measure/sensitivity.hpp"
#include "qfuse/pipeline/check.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/pipeline/layers.hpp"
#include "qfuse/pipeline/planning.hpp"
#include "qfuse/pipeline/row_samples.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/targets/api.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

class Context::State {
public:
  detail::Given given;
  QuantizeOptions options;
  /// The model as it was given, for as long as a runner may need it.
  Model source;
  std::optional<detail::Harness> harness;
  std::optional<detail::Planning> planning;
  /// The first draft, and its float model once that has been timed.
  std::optional<Draft> first;
  detail::AnySession float_session;
  /// What the runtime did when a check last found nodes at fault.
  std::string fault;

  [[nodiscard]] const detail::Harness& on_samples() const {
    if (!harness || !harness->has_samples()) {
      throw MissingSamples("a step runs the model, so it needs samples; give it Needs::samples");
    }
    return *harness;
  }

  detail::Comparator& comparator() {
    return comparator_ ? *comparator_ : comparator_.emplace(on_samples(), source, options.logits);
  }

  /// Frees the float model's session and outputs.
  void stop_comparing() { comparator_.reset(); }

  /// In a form that the runner computes as the target would.
  [[nodiscard]] Model runnable(Model built) const {
    const ElementType type = options.target->format().high_precision;
    return type == ElementType::float32 ? std::move(built)
                                        : detail::as_rounded(std::move(built), type);
  }

private:
  std::optional<detail::Comparator> comparator_;
};

QFUSE_INLINE Context::Context(Model model, const detail::Given& given, QuantizeOptions options)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.given = given;
  state.options = std::move(options);
  state.source = std::move(model);
  if (!state.options.target) {
    state.options.target = onnxruntime_cpu();
  }
  const QuantizeOptions& chosen = state.options;
  detail::find_logits(state.source.graph, chosen.logits);
  static_cast<void>(detail::has_half_precision(target()));
  if (given.statistics != nullptr &&
      given.statistics->fingerprint != detail::fingerprint(state.source.graph)) {
    throw DataError("the statistics were collected on another model, or another version of this "
                    "one; calibrate this model");
  }
  if (given.runner) {
    state.harness.emplace(state.source, *state.given.runner, state.given.samples,
                          chosen.plan.shapes, chosen.threads, chosen.progress);
  }
  state.planning.emplace(state.given, chosen,
                         offers() == Needs::samples ? &*state.harness : nullptr);
}

QFUSE_INLINE Context::~Context() = default;

QFUSE_INLINE const QuantizeOptions& Context::options() const { return state_->options; }

QFUSE_INLINE Needs Context::offers() const {
  const detail::Given& given = state_->given;
  return given.statistics != nullptr ? Needs::statistics
         : given.ranges != nullptr   ? Needs::ranges
         : given.samples             ? Needs::samples
                                     : Needs::nothing;
}

QFUSE_INLINE Draft Context::first_draft() {
  State& state = *state_;
  const detail::Given& given = state.given;
  Draft draft(
      place(state.harness ? state.source : std::move(state.source), target(), options().plan));
  // A cache has only the tensors that are quantized, and their ranges are clipped.
  if (detail::has_half_precision(target()) && (given.statistics != nullptr || given.samples)) {
    const Statistics all = given.statistics != nullptr
                               ? *given.statistics
                               : detail::calibrate_with(state.source, *given.runner, given.samples,
                                                        {options().plan.shapes, options().threads,
                                                         options().progress});
    for (const auto& [name, seen] : detail::Recorded::in(all)) {
      state.planning->peaks[name] = seen.range;
    }
  }
  if (offers() == Needs::samples) {
    state.first = draft;
  }
  return draft;
}

QFUSE_INLINE void Context::run(const Step& step, Draft& draft) {
  const auto attempt = [&] {
    if (step.when && !step.when(draft, *this)) {
      return;
    }
    Draft next = draft;
    if (step.run) {
      step.run(next, *this);
    }
    Draft trial = next;
    for (const Step& inner : step.on_trial) {
      run(inner, trial);
    }
    draft = !trial.is_same_as(next) && gain(next, trial) > 0 ? std::move(trial) : std::move(next);
  };
  try {
    attempt();
  } catch (const RunError&) {
    const Draft before = draft;
    if (check(draft); draft.is_same_as(before)) {
      throw;
    }
    attempt();
  }
}

QFUSE_INLINE Plan Context::plan(const Draft& draft) { return state_->planning->plan(draft); }

QFUSE_INLINE std::vector<Layer> Context::layers(const Draft& draft) {
  std::vector<Layer> all;
  for (const Scope& scope : draft.scopes()) {
    detail::list_layers(scope, state_->planning->plan(draft), target(), all);
  }
  for (Layer& layer : all) {
    layer.owner = detail::DraftAccess::owner(draft);
  }
  return all;
}

QFUSE_INLINE Model Context::build(const Draft& draft) {
  std::optional<Model>& built = detail::DraftAccess::derived(draft).built;
  if (!built) {
    built = apply_plan(draft.model(), state_->planning->plan(draft), target());
  }
  return *built;
}

QFUSE_INLINE Model Context::build(Draft&& draft) {
  if (detail::DraftAccess::derived(draft).built) {
    return build(std::as_const(draft));
  }
  const Plan& made = state_->planning->plan(draft);
  return apply_plan(detail::DraftAccess::take_model(draft), made, target());
}

QFUSE_INLINE std::size_t Context::feeds() {
  std::size_t count = state_->planning->feeds;
  if (count == 0) {
    state_->on_samples().samples().read([&](const Feed& /*feed*/) { return ++count != 0; });
  }
  return count;
}

QFUSE_INLINE Ranges Context::ranges(const Draft& draft, const std::vector<ValueAt>& values) {
  return state_->planning->ranges(draft, values);
}

QFUSE_INLINE std::vector<Distribution> Context::distributions(const Draft& draft,
                                                              const std::vector<ValueAt>& values) {
  if (offers() < Needs::statistics) {
    throw MissingSamples("a step reads histograms, so it needs samples or statistics; give it "
                         "Needs::statistics");
  }
  const auto& known = detail::Recorded::in(state_->planning->statistics(draft, values, true));
  std::vector<Distribution> found;
  for (const ValueAt& value : values) {
    const auto seen = known.find(detail::range_name(draft.scopes()[value]));
    found.push_back(seen == known.end() ? Distribution() : seen->second);
  }
  return found;
}

QFUSE_INLINE void Context::collect(const Draft& draft, const std::vector<ValueAt>& values,
                                   const Collector& collector, const CollectOptions& how) {
  state_->on_samples().collect(draft.model(), values, collector, how);
}

QFUSE_INLINE void Context::collect_errors(const Draft& draft, const std::vector<NodeId>& nodes,
                                          const Collector& collector, const CollectOptions& how) {
  const detail::Shadows shadows = detail::with_shadows(draft.model(), state_->planning->plan(draft),
                                                       target(), nodes, detail::Results::exact);
  state_->on_samples().collect(shadows.model, shadows.errors, collector, how,
                               target().format().run_optimized);
}

QFUSE_INLINE void
Context::for_each_input(const Draft& draft, const std::vector<Layer>& layers,
                        const std::function<void(const Layer&, const Matrix& rows)>& use) {
  std::vector<detail::RowRequest> requests;
  std::ranges::transform(layers, std::back_inserter(requests), detail::rows_for_fitting);
  std::mutex mutex;
  detail::sample_rows(Draft(draft), *this, requests, detail::most_fitting_feeds,
                      [&](std::size_t index, const detail::RowSample& sample) {
                        if (const Matrix rows = detail::joined_rows(sample); rows.height() != 0) {
                          const std::lock_guard lock(mutex);
                          use(layers[index], rows);
                        }
                      });
}

QFUSE_INLINE detail::AnySession Context::open(const Model& model) const {
  return state_->on_samples().open(model, false);
}

QFUSE_INLINE void Context::spread(std::string_view task, std::size_t count,
                                  const std::function<void(std::size_t)>& job) const {
  state_->on_samples().spread(task, count, job);
}

QFUSE_INLINE double Context::score(const Draft& draft) {
  std::optional<double>& known = detail::DraftAccess::derived(draft).score;
  if (!known) {
    const Model model = state_->runnable(build(draft));
    known = options().metric ? options().metric(model)
                             : state_->comparator().sqnr(model, target().format().run_optimized);
  }
  return *known;
}

QFUSE_INLINE double Context::gain(const Draft& from, const Draft& to) {
  const auto measured = [&](const Draft& draft) {
    auto& known = detail::DraftAccess::derived(draft).on_trial_feeds;
    if (!known) {
      known = state_->comparator()
                  .judge(state_->runnable(build(draft)), target().format().run_optimized,
                         trial_feeds(), detail::Probabilities::as_logits)
                  .outputs;
    }
    return *known;
  };
  return detail::gain_db(measured(from), measured(to));
}

QFUSE_INLINE std::vector<Sensitivity> Context::sensitivity(const Draft& draft,
                                                           const std::vector<NodeGroup>& groups,
                                                           const SurveyOptions& how) {
  if (groups.empty()) {
    return {};
  }
  detail::Schedule schedule{feeds(), how.runs, how.finalists};
  if (how.runs == 0) {
    const RunTimes estimate = times(draft);
    schedule.runs = static_cast<std::size_t>(
        6 * (estimate.start / estimate.float_total + static_cast<double>(feeds())));
  }
  return detail::Survey(state_->on_samples(), state_->comparator(), draft.scopes(),
                        state_->planning->plan(draft), target(), how)
      .run(groups, schedule);
}

QFUSE_INLINE RunTimes Context::times(const Draft& draft) {
  detail::Planning& planning = *state_->planning;
  const Statistics& statistics = planning.statistics(
      draft, detail::reachable_values(draft.scopes(), planning.by_rules(draft)), true);
  return detail::estimate_times(draft.model().graph, [&](Value value) -> std::optional<double> {
    const auto seen = detail::Recorded::in(statistics).find(detail::range_name(value));
    if (seen == detail::Recorded::in(statistics).end()) {
      return std::nullopt;
    }
    return std::accumulate(seen->second.counts.begin(), seen->second.counts.end(), 0.0) /
           static_cast<double>(statistics.feeds);
  });
}

QFUSE_INLINE double Context::cost(const Draft& draft, const Draft* against) {
  const detail::Harness& harness = state_->on_samples();
  const auto model_of = [&](const Draft* one) {
    return one != nullptr ? build(*one) : state_->first ? state_->first->model() : state_->source;
  };
  if (target().cost) {
    return target().cost(model_of(&draft)) / target().cost(model_of(against));
  }
  const Feed feed = harness.samples().first();
  const auto job_for = [&](const Draft* one) -> std::function<void()> {
    detail::AnySession& session =
        one != nullptr ? detail::DraftAccess::derived(*one).session : state_->float_session;
    session = session ? session : harness.open(state_->runnable(model_of(one)));
    return [&] { session(feed); };
  };
  const std::vector<detail::Timing> found =
      detail::time_in_turns({job_for(&draft), job_for(against)}, options().progress, 200);
  return found[0].least() / found[1].least();
}

QFUSE_INLINE std::optional<CheckResult> Context::check(Draft& draft) {
  State& state = *state_;
  if (!state.harness || !options().check) {
    return std::nullopt;
  }
  state.stop_comparing();
  state.float_session = nullptr;
  detail::DraftAccess::derived(draft).session = nullptr;
  CheckResult found = detail::Checker(*state.harness, state.source, *this, [&](Model built) {
                        return state.runnable(std::move(built));
                      }).check(draft);
  state.fault = found.fault = found.fault.empty() ? state.fault : found.fault;
  found.at_fault =
      detail::nodes_excluded_for(Cause::runtime_fault, draft.scopes(), state.planning->plan(draft));
  return found;
}

} // namespace qfuse
