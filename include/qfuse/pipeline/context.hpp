// What a step can ask: the plan and the model for a draft, and measurements of them.
#pragma once

#include "qfuse/calibrate/distribution.hpp"
#include "qfuse/measure/check_result.hpp"
#include "qfuse/measure/costs.hpp"
#include "qfuse/measure/survey.hpp"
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

} // namespace detail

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

  /// The model, prepared and placed by the target's rules. Call it once.
  Draft first_draft();

  /// Takes a step. If the runtime refuses a model that it tries, the check finds the nodes at
  /// fault, and the step starts again without them.
  void run(const Step& step, Draft& draft);

  /// From the rules and from what steps have decided, with every range that it needs. What those
  /// show to be unfit for integers stays float.
  Plan plan(const Draft& draft);
  /// In the order in which they run, with those of bodies last.
  std::vector<Layer> layers(const Draft& draft);

  /// The only emitter. If the draft is moved in, float weights are freed as they are quantized.
  Model build(const Draft& draft);
  Model build(Draft&& draft);

  /// How many feeds the samples have.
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

  /// The options' metric, or else the worst output's SQNR on all the samples.
  double score(const Draft& draft);
  /// By how many dB the outputs of `to` are closer to float's, on the first `trial_feeds()`.
  double gain(const Draft& from, const Draft& to);
  std::size_t trial_feeds() { return std::clamp<std::size_t>(feeds() / 2, 16, 128); }

  /// One for each group.
  std::vector<Sensitivity> sensitivity(const Draft& draft, const std::vector<NodeGroup>& groups,
                                       const SurveyOptions& how = {});

  /// Estimates from the sizes in the samples, which need no clock.
  RunTimes times(const Draft& draft);
  /// A draft's time over that of another, or else of the float model: by `Target::cost` if that is
  /// set, and else by the clock.
  double cost(const Draft& draft, const Draft* against = nullptr);

  /// Runs the result, and withdraws the nodes that the runtime gets wrong. Empty without a runner,
  /// or if the options turn it off.
  std::optional<CheckResult> check(Draft& draft);

private:
  class State;
  std::unique_ptr<State> state_;
};

} // namespace qfuse
