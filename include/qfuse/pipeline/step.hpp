// Quantizing is a list of steps, each of which changes a draft.
#pragma once

#include "qfuse/support/error.hpp"

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

class Context;
class Draft;

/// What a step has to be given. Each of these offers all that the ones before it do.
enum class Needs : std::uint8_t { nothing, ranges, statistics, samples };

struct Step {
  std::string name;
  Needs needs = Needs::nothing;
  std::function<void(Draft&, Context&)> run{};
  /// These run on a copy of the draft, which is kept only if its outputs are closer to float's.
  std::vector<Step> on_trial{};
  /// If set, the step is skipped unless this holds.
  std::function<bool(const Draft&, Context&)> when{};
};

/// A step that takes others on trial.
inline Step if_better(std::string name, std::vector<Step> steps) {
  return {std::move(name), Needs::samples, {}, std::move(steps)};
}

/// A step needs more than the call was given.
struct MissingSamples : OptionError {
  using OptionError::OptionError;
};

/// A name means every step that has it, those on trial too. One that none has is an `OptionError`.
class Pipeline {
public:
  Pipeline& add(Step step);
  Pipeline& insert_before(std::string_view name, const Step& step);
  Pipeline& insert_after(std::string_view name, const Step& step);
  Pipeline& replace(std::string_view name, const Step& step);
  Pipeline& remove(std::string_view name);

  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
  /// In the order in which they run.
  [[nodiscard]] std::vector<std::string> names() const;

private:
  Pipeline& substitute(std::string_view name,
                       const std::function<std::vector<Step>(const Step&)>& with);

  std::vector<Step> steps_;
};

} // namespace qfuse
