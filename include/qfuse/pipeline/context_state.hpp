// What a Context keeps between its calls.
#pragma once

#include "qfuse/measure/costs.hpp"
#include "qfuse/model/paging.hpp"
#include "qfuse/pipeline/check.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/pipeline/planning.hpp"
#include "qfuse/runtime/own_text.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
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

} // namespace qfuse
