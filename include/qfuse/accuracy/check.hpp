// The last step of `quantize`: it runs the result, and leaves float what the runtime gets wrong.
#pragma once

#include "qfuse/accuracy/check_result.hpp"
#include "qfuse/accuracy/recipe.hpp"
#include "qfuse/accuracy/trial_run.hpp"
#include "qfuse/quantize/pruning.hpp"
#include "qfuse/runtime/timing.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Of `nodes`, with which the model is unsound and without which it is sound, those to leave float.
/// Each is the first that spoils the nodes before it, and takes one bisection to find.
inline std::set<NodeId>
find_faulty(const std::vector<NodeId>& nodes,
            const std::function<bool(const std::set<NodeId>& left_float)>& is_sound) {
  // A fault that is everywhere is not worth finding node by node.
  constexpr std::size_t most_searches = 32;
  std::set<NodeId> faulty;
  const auto with_rest = [&](std::size_t from) {
    std::set<NodeId> left = faulty;
    left.insert(nodes.begin() + static_cast<std::ptrdiff_t>(from), nodes.end());
    return left;
  };
  std::size_t sound = 0;
  while (faulty.size() < most_searches) {
    for (std::size_t unsound = nodes.size(); sound + 1 < unsound;) {
      const std::size_t middle = (sound + unsound) / 2;
      (is_sound(with_rest(middle)) ? sound : unsound) = middle;
    }
    faulty.insert(nodes[sound++]);
    if (sound == nodes.size() || is_sound(faulty)) {
      return faulty;
    }
  }
  return with_rest(sound);
}

/// Where a file lists its weights among its inputs, the runtime can neither fold nor pack them.
/// This makes them inputs again, and adds them to `feed`.
inline Model as_in_file(Model model, Feed& feed) {
  edit_graph(model.graph, [&](Editor& edit) {
    for (const ValueId id : model.envelope.overridable) {
      if (const Value weight = model.graph[id]; weight.constant() != nullptr) {
        const std::string name = "qfuse.weight." + std::to_string(feed.size());
        feed[name] = *weight.constant();
        edit.replace(weight, edit.add_input(name, weight.type()));
      }
    }
  });
  return model;
}

inline CheckResult::Times time_against_float(const Baseline& baseline,
                                             const AnySession& quantized) {
  const Harness& harness = baseline.harness();
  const Model& original = baseline.source();
  const Feed& feed = baseline.feeds().front();
  const AnySession simplified = harness.open(original);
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
  const std::vector<double> times = least_times(jobs, harness.progress(), 100);
  return {.float_ms = times.back(), .simplified_ms = times[1], .quantized_ms = times[0]};
}

/// Whether a target's `finish` has added operators that only its own runtime may know.
inline bool has_new_domain(const Model& prepared, const Model& result) {
  return std::ranges::any_of(result.graph.nodes(), [&](Node node) {
    return !node.op().domain().empty() && node.op().domain() != "com.microsoft" &&
           !prepared.graph[node.id()];
  });
}

inline CheckResult::Output figure_of(Value output, const Energy& energy) {
  if (!energy.measured()) {
    return {output.name(), std::nullopt, "cannot be measured: " + why_unmeasured(energy)};
  }
  return {output.name(), energy.db(),
          energy.sizes_differ() ? "differs in size from float's in some feeds, which its SQNR "
                                  "leaves out"
          : energy.ruined()     ? "holds NaN or infinity where float's has a number"
                                : "",
          distribution_figures(energy)};
}

template <IsModel M> class Checker {
public:
  Checker(const Harness& harness, const M& original, const Target& target, Logits logits = {})
      : harness_(&harness), original_(&original), target_(&target), logits_(std::move(logits)) {}

  /// `result` is what `recipe` makes. If nodes are at fault, both are changed.
  CheckResult check(Recipe& recipe, Model& result) {
    CheckResult found;
    try {
      baseline_.emplace(*harness_, *original_);
    } catch (const RunError& error) {
      found.obstacle = std::string("the float model does not run here: ") + error.what();
      return found;
    }
    const bool feeds_fit = !baseline_->is_drawn() || recipe.ranges.empty();
    TrialJudge judge(*baseline_, target_->format().run_optimized, feeds_fit);
    TrialRun trial = judge.run(result);
    // A runner that cannot list its kernels may have none for Q/DQ at all.
    const bool must_run = judge.optimized && harness_->runner().counts_integer_layers() &&
                          !has_new_domain(recipe.prepared, result);
    if (!trial.fault.empty() && !trial.runs_as_written && !must_run) {
      found.obstacle = trial.fault;
      return found;
    }
    if (!trial.fault.empty() && judge.optimized) {
      found.optimizer_fault = optimizer_fault(judge, recipe);
      judge.optimized = found.optimizer_fault.empty();
      trial = judge.optimized ? trial : judge.run(result);
    }
    if (!trial.fault.empty()) {
      found.fault = trial.fault;
      found.at_fault = mend(judge, recipe);
      result = recipe.build<M>(*target_);
      trial = judge.run(result);
      require_sound(trial);
    }
    found.loaded = true;
    found.obstacle = baseline_->why_no_feeds();
    note_figures(trial.answers, feeds_fit, found);
    if (judge.optimized && !baseline_->is_drawn()) {
      found.times = time_against_float(*baseline_, trial.session);
      trial = {};
      baseline_.reset();
      found.integer_layers = harness_->runner().integer_layers(result);
    }
    return found;
  }

private:
  /// What the runtime's optimizations do to the source, unless preparing the model has mended it.
  [[nodiscard]] std::string optimizer_fault(const TrialJudge& judge, const Recipe& recipe) const {
    const std::string fault = judge.run(*original_).fault;
    return fault.empty() || judge.run(recipe.prepared).fault.empty() ? "" : fault;
  }

  void note_figures(const Answers& answers, bool feeds_fit, CheckResult& found) const {
    (baseline_->is_drawn() ? found.drawn_feeds : found.feeds) = answers.size();
    const std::vector<Value> outputs = original_->graph.outputs();
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const Energy energy = energy_over_feeds(baseline_->answers(), answers, index,
                                              index < logits_.size() && logits_[index]);
      if (!baseline_->is_drawn()) {
        found.outputs.push_back(figure_of(outputs[index], energy));
      } else if (feeds_fit && energy.measured() && energy.db() < 0 &&
                 is_floating(outputs[index].element_type())) {
        found.noisy_outputs.push_back(outputs[index].name());
      }
    }
  }

  static void require_sound(const TrialRun& trial) {
    if (!trial.fault.empty()) {
      throw RunError("the result fails its check, and leaving nodes float does not mend it: " +
                     trial.fault + "; to write it all the same, turn the check off (--no-check)");
    }
  }

  /// Takes the nodes at fault out of the plan, and returns their names.
  std::vector<std::string> mend(const TrialJudge& judge, Recipe& recipe) const {
    const Graph& graph = recipe.prepared.graph;
    const auto run_without = [&](const std::set<NodeId>& nodes) {
      Recipe fewer = recipe;
      keep_float(graph, fewer.plan, nodes, runtime_fault_rule);
      return judge.run(fewer.build<M>(*target_));
    };
    const std::vector<NodeId> nodes = quantized_nodes(graph, recipe.plan);
    require_sound(run_without({nodes.begin(), nodes.end()}));
    if (nodes.empty()) {
      return {};
    }
    const std::set<NodeId> faulty =
        find_faulty(nodes, [&](const auto& left) { return run_without(left).fault.empty(); });
    prune_plan(graph, recipe.plan, target_->format(),
               [&] { keep_float(graph, recipe.plan, faulty, runtime_fault_rule); });
    std::vector<std::string> names;
    for (const NodeId node : nodes) {
      if (faulty.contains(node)) {
        names.push_back(source_label(recipe.prepared, graph[node]));
      }
    }
    return names;
  }

  const Harness* harness_;
  const M* original_;
  const Target* target_;
  Logits logits_;

  std::optional<Baseline> baseline_;
};

} // namespace qfuse::detail
