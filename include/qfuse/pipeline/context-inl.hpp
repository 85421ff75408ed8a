// The definitions for context.hpp that plan, build and observe a draft.
#pragma once

#include "qfuse/measure/shadows.hpp"
#include "qfuse/pipeline/context_state.hpp"
#include "qfuse/pipeline/layers.hpp"
#include "qfuse/pipeline/row_samples.hpp"
#include "qfuse/runtime/checkpoint.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/targets/api.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

QFUSE_INLINE Context::Context(Model model, const detail::Given& given, QuantizeOptions options)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.given = given;
  state.options = detail::resolved(std::move(options), offers());
  state.source = std::move(model);
  if (!state.options.target) {
    state.options.target = onnxruntime_cpu();
  }
  const QuantizeOptions& chosen = state.options;
  detail::Judged outputs = detail::with_named(
      detail::all_outputs(state.source.graph, chosen.logits), chosen.judged_outputs);
  static_cast<void>(detail::has_half_precision(target()));
  if (given.statistics != nullptr &&
      given.statistics->fingerprint != detail::fingerprint(state.source.graph)) {
    throw DataError("the statistics were collected on another model, or another version of this "
                    "one; calibrate this model");
  }
  state.pages = given.runner && detail::is_large(state.source.graph);
  state.page_out(state.source);
  state.is_decoder = detail::StateForm(state.source).is_decoder();
  // A decoder's samples have empty caches, and a model with those could only read prompts.
  if (target().format().static_shapes && given.runner && given.samples && !state.is_decoder) {
    state.options.plan.shapes = detail::common_shapes(
        detail::Harness(state.source, *given.runner, given.samples, chosen.plan.shapes).samples());
  }
  if (state.is_decoder && given.runner && given.ranges == nullptr && given.statistics == nullptr) {
    state.write_text();
  }
  if (given.runner) {
    state.harness.emplace(state.source, *state.given.runner, state.given.samples,
                          chosen.plan.shapes, chosen.threads, chosen.progress);
    state.judge.emplace(state.source, *state.harness, chosen, std::move(outputs));
  }
  state.planning.emplace(state.given, chosen,
                         offers() == Needs::samples ? &*state.harness : nullptr,
                         [&state]() -> const detail::Harness& { return state.fitting(); });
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

QFUSE_INLINE bool Context::has_decoder() const { return state_->is_decoder; }

QFUSE_INLINE Draft Context::first_draft() {
  State& state = *state_;
  const detail::Given& given = state.given;
  Placement placed =
      place(state.harness ? state.source : std::move(state.source), target(), options().plan);
  detail::stamp(placed.model, target(),
                to_string(options().plan.mode) +
                    (options().effort == Effort::best ? ", best effort" : ""));
  state.page_out(placed.model);
  Draft draft(std::move(placed));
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
  if (state.judge && options().judged_outputs.empty()) {
    detail::Judged judged = detail::as_users_read(state.judge->comparator().judged(), state.source,
                                                  draft.model().graph);
    state.judge.emplace(state.source, *state.harness, options(), std::move(judged));
  }
  if (state.judge && !state.judges_own_text) {
    state.judge->add_fitting(state.own_text);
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
    state_->has_mended = false;
    mend(draft);
    attempt();
  }
}

QFUSE_INLINE bool Context::can_run() {
  return state_->judge && (!state_->has_obstacle || state_->has_own_floor()) &&
         state_->judge->sets() != nullptr;
}

QFUSE_INLINE const Plan& Context::placed(const Draft& draft) {
  return state_->planning->by_rules(draft);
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
    state_->page_out(*built);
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
  return state_->sets().fitting_places.size() + state_->sets().more_fitting;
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
  if (how.checkpoint != nullptr) {
    how.checkpoint->collect(state_->fitting(), draft.model(), values, collector, how);
  } else {
    state_->fitting().collect(draft.model(), values, collector, how);
  }
}

QFUSE_INLINE void Context::collect_errors(const Draft& draft, const std::vector<NodeId>& nodes,
                                          const Collector& collector, const CollectOptions& how) {
  const detail::Shadows shadows = detail::with_shadows(draft.model(), state_->planning->plan(draft),
                                                       target(), nodes, detail::Results::exact);
  state_->fitting().collect(shadows.model, shadows.errors, collector, how,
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
  return state_->fitting().open(model, false);
}

QFUSE_INLINE void Context::spread(std::string_view task, std::size_t count,
                                  const std::function<void(std::size_t)>& job) const {
  state_->fitting().spread(task, count, job);
}

} // namespace qfuse
