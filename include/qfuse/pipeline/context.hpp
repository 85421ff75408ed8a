// What a step can ask: the plan and the model for a draft, and measurements of them.
#pragma once

#include "qfuse/calibrate/distribution.hpp"
#include "qfuse/measure/check_result.hpp"
#include "qfuse/measure/survey.hpp"
#include "qfuse/measure/work.hpp"
#include "qfuse/pipeline/draft.hpp"
#include "qfuse/pipeline/options.hpp"
#include "qfuse/runtime/collector.hpp"
#include "qfuse/runtime/source.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

namespace detail {

/// What a call was given, by reference. Beside stored ranges or statistics, samples only serve the
/// check.
struct Given {
  std::optional<AnyRunner> runner{};
  AnySource samples{};
  const Ranges* ranges = nullptr;
  const Statistics* statistics = nullptr;
};

/// How many bytes of results, or of sampled rows, are kept at a time.
inline std::size_t allowance_for(const Graph& graph) {
  return std::max(weight_bytes(graph) / 3, std::size_t{128} << 20U);
}

} // namespace detail

/// A quarter of the samples is held out to judge by. Steps see only the others.
enum class SampleSplit : std::uint8_t { held_out, fitting };

/// One for each call of `quantize`. It remembers its answers until the draft changes. Use it from
/// one thread. What needs samples throws `MissingSamples` if there are none.
class Context {
public:
  /// The runner and the samples must outlive it.
  template <Runner R, SampleSource S>
  Context(Model model, const R& runner, const S& samples, QuantizeOptions options = {})
      : Context(std::move(model), {runner, samples}, std::move(options)) {}
  Context(Model model, const detail::Given& given, QuantizeOptions options);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// Its `target` is set.
  [[nodiscard]] const QuantizeOptions& options() const;
  [[nodiscard]] const Target& target() const { return *options().target; }
  /// The most that a step may need.
  [[nodiscard]] Needs offers() const;

  /// Whether the model is a decoder with a cache, which spends its time on single tokens.
  [[nodiscard]] bool has_decoder() const;

  /// Whether drafts can be measured: on samples, or else on drawn feeds. It is false once the
  /// runner has turned out not to run them, unless the options set a floor.
  bool can_run();

  /// The model, prepared and placed by the target's rules. Call it once.
  Draft first_draft();

  /// Takes a step. If the runtime refuses a model that it tries, the check finds the nodes at
  /// fault, and the step starts again without them.
  void run(const Step& step, Draft& draft);

  /// From the rules and from what steps have decided, with every range that it needs. What those
  /// show to be unfit for integers stays float.
  Plan plan(const Draft& draft);
  /// The same before any range is measured. It is valid until the draft changes.
  const Plan& placed(const Draft& draft);
  /// In the order in which they run, with those of bodies last.
  std::vector<Layer> layers(const Draft& draft);

  /// The only emitter. If the draft is moved in, float weights are freed as they are quantized.
  Model build(const Draft& draft);
  Model build(Draft&& draft);

  /// How many feeds there are to fit to.
  std::size_t feeds();

  /// These two come from the samples or from stored statistics, and the first also from stored
  /// ranges. A range suits the spec that the rules give its value.
  Ranges ranges(const Draft& draft, const std::vector<ValueAt>& values);
  std::vector<Distribution> distributions(const Draft& draft, const std::vector<ValueAt>& values);

  /// Hands over these values of the float model, feed by feed.
  void collect(const Draft& draft, const std::vector<ValueAt>& values, const Collector& collector,
               const CollectOptions& how = {});
  /// The same for the errors that these quantized nodes of the main graph make by themselves,
  /// before their results are rounded and their biases shifted.
  void collect_errors(const Draft& draft, const std::vector<NodeId>& nodes,
                      const Collector& collector, const CollectOptions& how = {});
  /// Calls `use` with each layer that the samples reach, and a few thousand rows of its input. A
  /// row has the rows of each group's matrix side by side. `use` may change the draft.
  void for_each_input(const Draft& draft, const std::vector<Layer>& layers,
                      const std::function<void(const Layer&, const Matrix& rows)>& use);

  /// Opens any model, to run as written on one thread.
  [[nodiscard]] std::function<std::vector<Tensor>(const Feed&)> open(const Model& model) const;
  /// Does independent jobs side by side.
  void spread(std::string_view task, std::size_t count,
              const std::function<void(std::size_t)>& job) const;

  /// Of the worst output, as its users read it. Of the fitting feeds, the first 128 are run.
  double sqnr(const Draft& draft, SampleSplit on = SampleSplit::held_out);
  /// That of the first draft that was measured, which may be this one.
  double first_sqnr(const Draft& draft);
  /// The options' metric, or else the draft's SQNR.
  double score(const Draft& draft);
  /// The same, to hold against a floor. The held-out feeds are few, so near it the fitting feeds
  /// must bear them out, and the lower figure counts.
  double score(const Draft& draft, double floor);
  /// By how many dB the outputs of `to` are closer to float's.
  double gain(const Draft& from, const Draft& to, SampleSplit on = SampleSplit::held_out);

  /// One for each group.
  std::vector<Sensitivity> sensitivity(const Draft& draft, const std::vector<NodeGroup>& groups,
                                       const SurveyOptions& how);

  /// What a node has to do for a feed of the usual size.
  NodeWork work(const Draft& draft, const NodeAt& node);
  /// A draft's time over the float model's: by `Target::cost` if that is set, and else by the
  /// target's ladders.
  double cost(const Draft& draft);

  /// Runs the result, and withdraws the nodes that the runtime gets wrong. Only the first call
  /// does.
  void mend(Draft& draft);
  /// The same, with figures. Empty without a runner, or if the options turn it off.
  std::optional<CheckResult> check(Draft& draft);

private:
  class State;
  std::unique_ptr<State> state_;
};

} // namespace qfuse
