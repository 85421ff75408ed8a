// Finds the fastest placement of Q/DQ by measuring, where rules can only guess.
#pragma once

#include "qfuse/autotune/api.hpp"
#include "qfuse/autotune/search.hpp"
#include "qfuse/pipeline/planning.hpp"
#include "qfuse/support/linkage.hpp"

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace qfuse::detail::tuning {

inline std::uint64_t accuracy_terms(double floor, const Ranges& ranges) {
  Digest digest;
  digest.add(std::bit_cast<std::uint64_t>(floor));
  for (const auto& entry : ranges) {
    digest.add(std::bit_cast<std::uint64_t>(entry.second));
  }
  return digest.value();
}

/// The only steps are "calibrate" and the floor, since the weights stay as they are.
inline QuantizeOptions for_tuning(QuantizeOptions options) {
  if (options.effort != Effort::fast || options.pipeline) {
    throw OptionError("autotuning keeps the weights as they are, so it has no effort but 'fast', "
                      "and takes no pipeline");
  }
  const auto require_static = [](Mode mode) {
    if (mode != Mode::int8 && mode != Mode::fp8 && mode != Mode::floating) {
      throw OptionError("autotuning places the Q/DQ of int8 or fp8, and has no mode " +
                        in_quotes(to_string(mode)));
    }
  };
  options.plan.mode = options.plan.mode == Mode::automatic ? Mode::int8 : options.plan.mode;
  require_static(options.plan.mode);
  for (const PlanOptions::NodeMode& entry : options.plan.node_modes) {
    require_static(entry.mode);
  }
  options.pipeline = Pipeline().add(steps::calibrate());
  return options;
}

/// With 16-bit floats every trial is timed in that precision, the one without Q/DQ too.
QFUSE_INLINE Tuned tune(const Model& model, const Given& given, AnyBenchmark benchmark,
                        const QuantizeOptions& options, const SearchOptions& search_options) {
  Context context(model, given, for_tuning(options));
  check_options(context.options(), context.offers());
  const Target& target = context.target();
  Draft draft = context.first_draft();
  const std::optional<double> floor = floor_for(context.options(), context.offers());
  SearchSpace space({draft.model(), context.placed(draft)}, target, context.options().plan);
  Search search(space, model.graph, search_options, benchmark.name);
  draft.set_ranges(context.ranges(draft, in_main_graph(space.measured())));
  context.run(steps::calibrate(), draft);
  // Other plans may fail for want of a range, but ranges that miss the rules' are the wrong ones.
  static_cast<void>(ScaleGroups(draft.model().graph, space.rule_plan()).pooled(draft.ranges()));
  if (floor) {
    Draft held = draft;
    context.run(steps::floor(*floor), held);
    space.start_from(context.plan(held));
  }

  const auto draft_of = [&](const Plan& plan) { return DraftAccess::with_plan(draft, plan); };
  const auto build = [&](const Draft& trial) {
    return quantizes_anything(context.plan(trial)) || has_half_precision(target)
               ? context.build(trial)
               : model;
  };
  Contest contest{.build = [&](const Plan& plan) { return build(draft_of(plan)); },
                  .benchmark = std::move(benchmark),
                  .progress = options.progress};
  if (floor) {
    contest.is_accurate = [&](const Plan& plan) {
      return context.score(draft_of(plan), *floor) >= *floor;
    };
    contest.accuracy_terms = options.min_sqnr ? accuracy_terms(*floor, draft.ranges()) : 0;
  }

  SearchResult found = std::move(search).run(contest);
  Draft best = draft_of(found.plan);
  std::optional<CheckResult> check =
      quantizes_anything(context.plan(best)) ? context.check(best) : std::nullopt;
  Tuned tuned{summarized(build(best), context.plan(best)),
              found.latency_ms,
              found.float_ms,
              found.rules_ms,
              found.measurements,
              std::move(found.cache),
              std::move(check)};
  if (!quantizes_anything(tuned.plan) && !space.switches().empty()) {
    tuned.warning = std::string("no layer is quantized: no placement that was tried ") +
                    (floor ? "meets the accuracy floor and " : "") + "is faster than float";
  }
  if (!found.first_failure.empty()) {
    append_item(tuned.warning, "some trials failed, the first because " + found.first_failure,
                "; ");
  }
  return tuned;
}

} // namespace qfuse::detail::tuning
