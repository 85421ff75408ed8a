// The end of `quantize`: it runs the result, and leaves float what the runtime gets wrong.
#pragma once

#include "qfuse/emit/api.hpp"
#include "qfuse/measure/check_result.hpp"
#include "qfuse/measure/trial_run.hpp"
#include "qfuse/pipeline/context.hpp"
#include "qfuse/pipeline/judge.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/runtime/timing.hpp"
#include "qfuse/support/spelling.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Of `count` nodes, with which the model is unsound and without which it is sound, those to leave
/// float. Each is the first that spoils the nodes before it, and takes one bisection to find.
inline std::set<std::size_t>
find_faulty(std::size_t count,
            const std::function<bool(const std::set<std::size_t>& left_float)>& is_sound) {
  // A fault that is everywhere is not worth finding node by node.
  constexpr std::size_t most_searches = 32;
  std::set<std::size_t> faulty;
  const auto with_rest = [&](std::size_t from) {
    std::set<std::size_t> left = faulty;
    while (from < count) {
      left.insert(from++);
    }
    return left;
  };
  std::size_t sound = 0;
  while (faulty.size() < most_searches) {
    for (std::size_t unsound = count; sound + 1 < unsound;) {
      const std::size_t middle = (sound + unsound) / 2;
      (is_sound(with_rest(middle)) ? sound : unsound) = middle;
    }
    faulty.insert(sound++);
    if (sound == count || is_sound(faulty)) {
      return faulty;
    }
  }
  return with_rest(sound);
}

/// Where a file lists its weights among its inputs, the runtime can neither fold nor pack them.
/// This makes them inputs again, and adds them to `feed`.
inline Model as_in_file(const Model& model, Feed& feed) {
  const std::set<ValueId> listed(model.envelope.overridable.begin(),
                                 model.envelope.overridable.end());
  return with_weights_as_inputs(
      model, [&](Value weight) { return listed.contains(weight.id()); }, feed);
}

/// Packing the float weights takes most memory, so their session is opened first.
inline CheckResult::Times time_against_float(const Baseline& baseline, const Model& result) {
  const Harness& harness = baseline.harness();
  const Model& original = baseline.source();
  const Feed& feed = baseline.feeds().front();
  const AnySession simplified = harness.open(original);
  const AnySession quantized = harness.open(result);
  std::vector<std::function<void()>> jobs = {[&] { quantized(feed); }, [&] { simplified(feed); }};
  Feed with_weights = feed;
  AnySession unsimplified;
  if (!original.envelope.overridable.empty()) {
    try {
      unsimplified = harness.open(as_in_file(original, with_weights));
      unsimplified(with_weights);
      jobs.emplace_back([&] { unsimplified(with_weights); });
    } catch (const RunError&) { // NOLINT(bugprone-empty-catch): some kernels take only constants.
    }
  }
  const std::vector<Timing> times = time_in_turns(jobs, harness.progress(), 100);
  CheckResult::Times found{.float_ms = times.back().least(),
                           .simplified_ms = times[1].least(),
                           .quantized_ms = times[0].least()};
  if (baseline.ends_with_token()) {
    const Feed& token = baseline.feeds().back();
    const std::vector<Timing> each = time_in_turns(
        {[&] { quantized(token); }, [&] { simplified(token); }}, harness.progress(), 100);
    found.prompt_tokens = static_cast<std::size_t>(StateForm(original).length_of(feed));
    found.quantized_token_ms = each.front().least();
    found.float_token_ms = each.back().least();
  }
  return found;
}

/// Whether a target's `finish` has added operators that only its own runtime may know.
inline bool has_new_domain(const Model& prepared, const Model& result) {
  return std::ranges::any_of(result.graph.nodes(), [&](Node node) {
    return !node.op().domain().empty() && node.op().domain() != "com.microsoft" &&
           !prepared.graph[node.id()];
  });
}

class Checker {
public:
  Checker(const Harness& harness, const Model& original, Context& context, Judge& judge)
      : harness_(&harness), original_(&original), context_(&context), judge_(&judge) {}

  /// Withdraws the nodes at fault, but does not name them. It gives no figures.
  CheckResult check(Draft& draft) {
    Model result = runnable(context_->build(draft), context_->target());
    CheckResult found;
    try {
      baseline_ = judge_->baseline();
    } catch (const RunError& error) {
      found.obstacle = std::string("the float model does not run here: ") + error.what();
      return found;
    }
    const bool feeds_fit = !baseline_->is_drawn() || context_->offers() == Needs::nothing ||
                           context_->plan(draft).ranges.empty();
    TrialJudge judge(*baseline_, context_->target().format().run_optimized, feeds_fit);
    TrialRun trial = judge.run(result);
    // A runner that cannot list its kernels may have none for Q/DQ at all.
    const bool must_run = judge.optimized && harness_->runner().counts_integer_layers() &&
                          !has_new_domain(draft.model(), result);
    if (!trial.fault.empty() && !trial.runs_as_written && !must_run) {
      found.obstacle = trial.fault;
      return found;
    }
    if (!trial.fault.empty() && judge.optimized) {
      found.optimizer_fault = optimizer_fault(judge, draft);
      judge.optimized = found.optimizer_fault.empty();
      trial = judge.optimized ? trial : judge.run(result);
    }
    if (!trial.fault.empty()) {
      found.fault = trial.fault;
      mend(judge, draft);
      result = runnable(context_->build(draft), context_->target());
      trial = judge.run(result);
      require_sound(trial);
    }
    found.loaded = true;
    found.obstacle = baseline_->why_no_feeds();
    if (baseline_->is_drawn()) {
      note_drawn(trial.answers, feeds_fit, found);
    }
    return found;
  }

  /// After a check that has loaded the result, and run it on samples.
  void note_speed(const Draft& draft, CheckResult& found) {
    const Model result = runnable(context_->build(draft), context_->target());
    baseline_->forget_answers();
    judge_->comparator().forget();
    found.times = time_against_float(*baseline_, result);
    found.integer_layers = harness_->runner().integer_layers(result);
  }

private:
  /// What the runtime's optimizations do to the source, unless preparing the model has mended it.
  [[nodiscard]] std::string optimizer_fault(const TrialJudge& judge, const Draft& draft) const {
    const std::string fault = judge.run(*original_).fault;
    return fault.empty() || judge.run(draft.model()).fault.empty() ? "" : fault;
  }

  void note_drawn(const Answers& answers, bool feeds_fit, CheckResult& found) const {
    found.drawn_feeds = answers.size();
    const std::vector<Value> outputs = original_->graph.outputs();
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const Energy energy = energy_over_feeds(baseline_->answers(), answers, index);
      if (feeds_fit && energy.measured() && energy.db() < 0 &&
          judge_->comparator().judged()[index].counts &&
          is_floating(outputs[index].element_type())) {
        found.noisy_outputs.push_back(outputs[index].name());
      }
    }
  }

  static void require_sound(const TrialRun& trial) {
    if (!trial.fault.empty()) {
      throw RunError(
          "the result fails its check, and leaving nodes float does not mend it: " + trial.fault +
          "; to write it all the same, turn the check off (" + Spelling::of("no-check") + ")");
    }
  }

  void mend(const TrialJudge& judge, Draft& draft) const {
    const Reason reason{Cause::runtime_fault, "runtime-fault"};
    const Plan plan = context_->plan(draft);
    const std::vector<NodeAt> nodes = quantized_nodes(draft.scopes(), plan);
    const auto run_without = [&](const std::function<bool(const NodeAt&)>& is_left) {
      Plan fewer = plan;
      keep_float_if(draft.scopes(), fewer, reason, is_left);
      return judge.run(
          runnable(apply_plan(draft.model(), fewer, context_->target()), context_->target()));
    };
    const auto is_sound = [&](const std::set<std::size_t>& places) {
      std::set<NodeAt> left;
      for (const std::size_t place : places) {
        left.insert(nodes[place]);
      }
      return run_without([&](const NodeAt& node) { return left.contains(node); }).fault.empty();
    };
    require_sound(run_without([](const NodeAt& /*node*/) { return true; }));
    if (!nodes.empty()) {
      for (const std::size_t place : find_faulty(nodes.size(), is_sound)) {
        draft.withdraw(nodes[place], reason);
      }
    }
  }

  const Harness* harness_;
  const Model* original_;
  Context* context_;
  Judge* judge_;

  std::optional<Baseline> baseline_;
};

} // namespace qfuse::detail
