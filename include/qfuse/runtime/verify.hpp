// Testing rules by running a model before and after them: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/runtime/runner.hpp"

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

struct VerifyOptions {
  /// If there are none, two are drawn at each of two sets of dynamic extents.
  std::vector<Feed> feeds{};
  /// Shapes for the drawn feeds. Other dynamic extents are equal if their names are.
  InputShapes shapes{};
  /// The numbers have changed if an output has a lower SQNR than this, in dB.
  double min_sqnr = 60;
  /// Let the runtime optimize the rewritten model, as it does by default.
  bool optimize = true;
  RewriteOptions rewrite{};
};

struct Verification {
  /// One rewrite by a rule.
  struct Firing {
    std::string rule;
    /// Where it matched, as in "Relu node 'relu1'".
    std::string node;
    /// How many came before it.
    std::size_t index = 0;
  };

  /// The rewritten model.
  Model model;
  RewriteReport report{};
  /// The worst output's, in dB. It is infinite for equal numbers, and minus that if there are none.
  double sqnr = 0;
  /// The first rewrite after which the numbers differ, or the model cannot be saved or run.
  std::optional<Firing> culprit{};
  /// What went wrong. If no rule fired, it lists the near misses.
  std::string message{};

  /// Whether a rule fired and the numbers are the same.
  explicit operator bool() const { return message.empty(); }
};

namespace detail {

Verification verify_job(const Job& job, const Model& model, const AnyRunner& runner,
                        const VerifyOptions& options);

} // namespace detail

/// Rewrites a copy of a model and of its local functions, and compares the outputs. If they differ,
/// the rewrite is repeated in part to find the firing at fault, so actions may run several times.
template <detail::RuleOrSet Rules, Runner R>
Verification verify(const Rules& given, const Model& model, const R& runner,
                    const VerifyOptions& options = {}) {
  const auto set = rules(given);
  Verification result = detail::verify_job(detail::job_of(set), model, runner, options);
  if (result.report.total() == 0) {
    const std::vector<NearMiss> misses = near_misses(model.graph, set);
    for (std::size_t i = 0; i < misses.size() && i < 5; ++i) {
      result.message += "\n  " + to_string(misses[i]);
    }
  }
  return result;
}

} // namespace qfuse
