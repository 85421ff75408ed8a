// The definitions for context.hpp.
#pragma once

#include "qfuse/measure/sensitivity.hpp"
#include "qfuse/model/paging.hpp"
#include "qfuse/pipeline/check.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/pipeline/layers.hpp"
#include "qfuse/pipeline/planning.hpp"
#include "qfuse/pipeline/row_samples.hpp"
#include "qfuse/runtime/checkpoint.hpp"
#include "qfuse/runtime/own_text.hpp"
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
  /// A decoder's. It is the samples if there are none, and else adds to them.
  std::vector<Feed> own_text;
  bool judges_own_text = false;
  bool is_decoder = false;
  /// Set if several versions of a large model are to be run.
  bool pages = false;
  std::optional<detail::Harness> harness;
  std::optional<detail::Planning> planning;
  /// Set if there is a runner.
  std::optional<detail::Judge> judge;
  /// What the runtime did when a check last found nodes at fault.
  std::string fault;
  /// A check has found that the runner cannot run the source, or the result.
  bool has_obstacle = false;
  bool has_mended = false;
  bool was_near_floor = false;
  std::optional<double> float_time;
  std::optional<double> first_sqnr;

  [[nodiscard]] bool has_own_floor() const {
    return options.min_sqnr.value_or(no_floor) != no_floor;
  }

  void page_out(Model& model) const {
    if (pages) {
      detail::page_out(model.graph);
    }
  }

  /// Fitting 4-bit weights takes thousands of tokens, and a check only hundreds. Shapes that the
  /// user has given are for drawn feeds.
  void write_text() {
    constexpr std::int64_t enough_tokens = 16384;
    const bool fits = options.size || options.plan.mode == Mode::int4;
    detail::TextWriter writer(source, options.progress);
    if (!writer.needs_no_data() || !options.plan.shapes.empty() ||
        (given.samples && (!fits || count_tokens(writer.form(), enough_tokens) >= enough_tokens))) {
      return;
    }
    try {
      const detail::AnySession session =
          detail::SessionOpener(*given.runner).open_instrumented(source, true, detail::Runs::often);
      own_text = fits ? writer.from_nothing(session, 32, 128) : writer.from_nothing(session, 8, 64);
    } catch (const RunError&) { // It is then treated as any other model.
      return;
    }
    judges_own_text = !given.samples;
    given.samples = judges_own_text ? detail::AnySource(own_text) : given.samples;
  }

  [[nodiscard]] std::int64_t count_tokens(const detail::StateForm& form, std::int64_t most) const {
    std::int64_t count = 0;
    detail::Harness(source, *given.runner, given.samples, options.plan.shapes)
        .samples()
        .read([&](const Feed& feed) { return (count += form.length_of(feed)) < most; });
    return count;
  }

  const detail::FeedSets& sets() {
    const detail::FeedSets* found = judge ? judge->sets() : nullptr;
    if (found == nullptr) {
      throw MissingSamples("a step runs the model, so it needs samples; give it Needs::samples");
    }
    return *found;
  }

  /// How many feeds judge. A long prompt counts as one for each 64 tokens.
  std::size_t judging_worth() {
    const std::int64_t tokens =
        is_decoder ? sets().usual_shapes.at(detail::StateForm(source).tokens()).at(1) : 0;
    return sets().judging_places.size() *
           static_cast<std::size_t>(std::max<std::int64_t>(tokens / 64, 1));
  }

  const detail::Harness& fitting() { return sets().fitting; }

  const detail::Verdict& verdict(const Draft& draft, SampleSplit on, Context& context) {
    constexpr std::size_t most_fitting = 128;
    const bool judging = on == SampleSplit::held_out || !sets().are_apart;
    const detail::Harness& feeds = judging ? sets().judging : fitting();
    auto& known = detail::DraftAccess::derived(draft).verdicts;
    if (!known.contains({judging, judge->optimized})) {
      const detail::Judged& judged = judge->comparator().judged();
      Model model = detail::has_inner(judged) ? apply_plan(detail::showing(judged, draft.model()),
                                                           planning->plan(draft), *options.target)
                                              : context.build(draft);
      known.emplace(
          std::pair(judging, judge->optimized),
          judge->comparator().judge(feeds, detail::runnable(std::move(model), *options.target),
                                    judge->optimized, judging ? all_feeds : most_fitting));
    }
    return known.at({judging, judge->optimized});
  }

  std::vector<detail::Energy> counted(const Draft& draft, SampleSplit on, Context& context) {
    const detail::Verdict& found = verdict(draft, on, context);
    return detail::counted(found.outputs, judge->comparator().judged());
  }

  /// Held-out feeds that have steered a floor's search are no longer a fair draw. If the fitting
  /// feeds do worse by a figure that is reported, they were lucky.
  bool fitting_is_worse(const Draft& draft, Context& context) {
    if (options.validation || !was_near_floor || sets().more_fitting != 0) {
      return false;
    }
    const auto holds_up = [](const detail::Energy& fitted, const detail::Energy& held) {
      return fitted.db() > held.db() - 1 && fitted.judged_db() > held.judged_db() - 1;
    };
    return !std::ranges::equal(counted(draft, SampleSplit::fitting, context),
                               counted(draft, SampleSplit::held_out, context), holds_up);
  }

  const detail::Sizes& sizes(const Draft& draft) {
    if (const auto owner = detail::DraftAccess::owner(draft); !sizes_ || sized_.lock() != owner) {
      const detail::FeedSets* feeds = judge ? judge->sets() : nullptr;
      sizes_.emplace(draft.scopes(), feeds != nullptr ? feeds->usual_shapes : options.plan.shapes);
      sized_ = owner;
    }
    return *sizes_;
  }

  detail::Checker checker(Context& context) { return {*harness, source, context, *judge}; }

  CheckResult check(Draft& draft, detail::Checker& by) {
    CheckResult found = by.check(draft);
    fault = found.fault = found.fault.empty() ? fault : found.fault;
    has_obstacle = !found.loaded;
    judge->optimized = options.target->format().run_optimized && found.optimizer_fault.empty();
    return found;
  }

private:
  std::optional<detail::Sizes> sizes_;
  std::weak_ptr<const void> sized_;
};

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

QFUSE_INLINE double Context::sqnr(const Draft& draft, SampleSplit on) {
  const std::vector<detail::Energy>& all = state_->verdict(draft, on, *this).outputs;
  for (std::size_t i = 0; state_->has_own_floor() && !options().metric && i < all.size(); ++i) {
    const detail::JudgedTensor& tensor = state_->judge->comparator().judged()[i];
    if (tensor.counts && !all[i].measured() && !all[i].sizes_differ()) {
      throw OptionError("a floor needs the SQNR of every output, and " +
                        detail::in_quotes(tensor.name) +
                        " cannot be measured: " + why_unmeasured(all[i]) +
                        "; name the others with " + Spelling::of("judged-outputs"));
    }
  }
  const double db = detail::worst_db(state_->counted(draft, on, *this));
  state_->first_sqnr = state_->first_sqnr.value_or(db);
  return db;
}

QFUSE_INLINE double Context::first_sqnr(const Draft& draft) {
  return state_->first_sqnr ? *state_->first_sqnr : sqnr(draft);
}

QFUSE_INLINE double Context::score(const Draft& draft) {
  if (!options().metric) {
    return sqnr(draft);
  }
  std::optional<double>& known = detail::DraftAccess::derived(draft).metric;
  return known ? *known : known.emplace(options().metric(detail::runnable(build(draft), target())));
}

QFUSE_INLINE double Context::score(const Draft& draft, double floor) {
  constexpr std::size_t enough_feeds = 8;
  const double held_out = score(draft);
  if (options().metric) {
    return held_out;
  }
  // A draft that a search has chosen by these feeds has to be far better to be believed.
  const bool is_fair = !state_->was_near_floor && state_->judging_worth() >= enough_feeds;
  if (held_out >= floor + (is_fair ? detail::floor_margin_db : 10)) {
    return held_out;
  }
  state_->was_near_floor = true;
  return held_out < floor ? held_out : std::min(held_out, sqnr(draft, SampleSplit::fitting));
}

QFUSE_INLINE double Context::gain(const Draft& from, const Draft& to, SampleSplit on) {
  const std::vector<detail::Energy> before = state_->counted(from, on, *this);
  return detail::gain_db(before, state_->counted(to, on, *this));
}

QFUSE_INLINE std::vector<Sensitivity> Context::sensitivity(const Draft& draft,
                                                           const std::vector<NodeGroup>& groups,
                                                           const SurveyOptions& how) {
  if (groups.empty()) {
    return {};
  }
  return detail::Survey(state_->fitting(), state_->judge->comparator(), draft.scopes(),
                        state_->planning->plan(draft), target(), how)
      .run(groups, {feeds(), how.runs, how.finalists});
}

QFUSE_INLINE NodeWork Context::work(const Draft& draft, const NodeAt& node) {
  return state_->sizes(draft).work(node.path, draft.scopes()[node]);
}

QFUSE_INLINE double Context::cost(const Draft& draft) {
  const auto estimate = [&](const Plan& made) {
    return detail::estimate_time(draft.scopes(), made, target(), state_->sizes(draft));
  };
  if (!state_->float_time) {
    state_->float_time = target().cost ? target().cost(draft.model()) : estimate({});
  }
  return (target().cost ? target().cost(build(draft)) : estimate(placed(draft))) /
         std::max(*state_->float_time, 1e-30);
}

QFUSE_INLINE void Context::mend(Draft& draft) {
  if (state_->judge && !std::exchange(state_->has_mended, true)) {
    detail::Checker checker = state_->checker(*this);
    state_->check(draft, checker);
  }
}

QFUSE_INLINE std::optional<CheckResult> Context::check(Draft& draft) {
  State& state = *state_;
  if (!state.judge || !options().check) {
    return std::nullopt;
  }
  detail::Checker checker = state.checker(*this);
  CheckResult found = state.check(draft, checker);
  if (found.loaded && state.harness->has_samples()) {
    const detail::Judged& judged = state.judge->comparator().judged();
    const bool fitting_is_worse = state.fitting_is_worse(draft, *this);
    const detail::Verdict& verdict = state.verdict(
        draft, fitting_is_worse ? SampleSplit::fitting : SampleSplit::held_out, *this);
    detail::note_figures(verdict, judged, found);
    found.samples = fitting_is_worse ? state.sets().fitting_places : state.sets().judging_places;
    found.own_text = state.judges_own_text && !options().validation;
    found.samples.resize(found.own_text ? 0 : verdict.feeds);
    found.held_out = state.sets().are_apart && !fitting_is_worse;
    found.too_few_samples = !state.sets().are_apart && offers() == Needs::samples;
    if (state.judge->optimized) {
      checker.note_speed(draft, found);
    }
  }
  if (found.loaded) {
    found.on_device = state.judge->on_device(build(draft));
  }
  found.at_fault =
      detail::nodes_excluded_for(Cause::runtime_fault, draft.scopes(), state.planning->plan(draft));
  return found;
}

} // namespace qfuse
