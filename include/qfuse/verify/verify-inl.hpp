// The definitions of `verify`.
#pragma once

#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/verify/api.hpp"
#include "qfuse/verify/search.hpp"
#include "qfuse/verify/trials.hpp"

#include <cstddef>
#include <limits>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {
namespace drawing {

/// One model and what a pass makes of it. Its arguments must outlive it.
class Verifier {
public:
  Verification result;

  Verifier(const ModelPass& pass, const Model& source, std::vector<Firings::Entry> barred = {})
      : pass_(&pass), source_(&source), all_{std::move(barred)} {
    result = rewritten(all_);
  }

  /// Returns false if there is a fault, but the runtime's optimizer has it on the source too.
  bool judge(Trials& trials, bool optimize) {
    Finding finding = trials.judge(result.model, optimize);
    result.sqnr = finding.sqnr;
    const bool any_fired = !all_.made.empty() || result.report.total() != 0;
    if (finding.fault.empty() || !any_fired) {
      result.message = any_fired ? "" : "no rule fired";
      return true;
    }
    if (const std::string fault = trials.judge(*source_, optimize).fault; !fault.empty()) {
      result.message = "the runtime's optimizations change the model before any rule: " + fault +
                       "; set optimize to false";
      return false;
    }
    if (all_.made.empty()) {
      result.feed = std::move(finding.feed);
      result.message = "the pass breaks the model: " + finding.fault;
      return true;
    }
    const std::size_t index = find_culprit(all_.made.size(), finding, [&](std::size_t count) {
      return trials.judge(first(count), optimize);
    });
    const auto& [rule, node] = all_.made[index];
    const bool right_as_written = optimize && trials.judge(first(index + 1), false).fault.empty();
    result.culprit = {rule, node, index};
    result.feed = std::move(finding.feed);
    result.message = "rule " + in_quotes(rule) + " at " + node + " (firing " +
                     std::to_string(index + 1) + " of " + std::to_string(all_.made.size()) + ") " +
                     (right_as_written ? "is right as written, and only the runtime's optimizer"
                                         " then breaks the model: "
                                       : "breaks the model: ") +
                     finding.fault;
    return true;
  }

  /// A pass need not report all that it does, and may change a model without the driver.
  [[nodiscard]] bool fired(const std::string& rule) const {
    return result.report.count(rule) != 0 ||
           std::ranges::count(all_.made, rule, &Firings::Entry::rule) != 0;
  }

private:
  [[nodiscard]] Verification rewritten(Firings& firings) const {
    const Scoped scope(&firings);
    Verification made{*source_};
    made.report = (*pass_)(made.model);
    return made;
  }

  [[nodiscard]] Model first(std::size_t count) const {
    Firings some{all_.barred, count};
    return rewritten(some).model;
  }

  const ModelPass* pass_;
  const Model* source_;
  Firings all_;
};

/// One rule of a set, alone, on drawn graphs. Its arguments must outlive it.
class RuleCheck {
public:
  /// The last one that it has found.
  Verification failure;
  /// What fired on the graphs that counted.
  RewriteReport report;
  /// The last reason why a graph that matched did not count.
  std::string obstacle = "its action declines or changes nothing";

  RuleCheck(const ModelPass& pass, const std::vector<RuleForm>& rules, std::string_view name,
            const SessionOpener& opener, const VerifyOptions& options)
      : pass_(&pass), barred_(all_but(rules, name)), name_(name), opener_(&opener),
        options_(&options) {}

  Search::Outcome operator()(const Specimen& specimen) {
    std::optional<Verifier> verifier;
    std::string thrown;
    try {
      verifier.emplace(*pass_, *specimen.model, barred_);
    } catch (const Interrupted&) {
      throw;
    } catch (const std::exception& error) {
      thrown = error.what();
    }
    if (verifier && !verifier->fired(name_)) {
      const auto& refused = verifier->result.report.refused;
      obstacle = refused.contains(name_) ? refused.at(name_) : obstacle;
      return Search::Outcome::idle;
    }
    std::optional<Trials> trials = trials_for(specimen);
    if (!trials) {
      return Search::Outcome::idle;
    }
    if (verifier && !verifier->judge(*trials, options_->optimize) &&
        !verifier->judge(*trials, false)) {
      obstacle = "the graphs that it matches give other results in each run";
      return Search::Outcome::idle;
    }
    Verification last = verifier ? std::move(verifier->result)
                                 : Verification{*specimen.model,
                                                {},
                                                -Agreement::exact,
                                                {{name_, {}}},
                                                "rule " + in_quotes(name_) + " throws: " + thrown};
    report += last.report;
    if (last) {
      return Search::Outcome::counts;
    }
    failure = std::move(last);
    return Search::Outcome::decides;
  }

private:
  /// Nothing if the runtime does not run the graph.
  std::optional<Trials> trials_for(const Specimen& specimen) {
    try {
      Trials trials(*opener_, *specimen.model, options_->min_sqnr);
      trials.add(FeedVariations(*specimen.model, specimen.base, {}, options_->draw.seed).all());
      obstacle =
          trials.empty() ? "the runtime refuses the feeds of the graphs that it matches" : obstacle;
      return trials.empty() ? std::nullopt : std::optional(std::move(trials));
    } catch (const RunError& error) {
      obstacle = "the graphs that it matches do not run: " + Baseline::without_advice(error.what());
      return std::nullopt;
    }
  }

  const ModelPass* pass_;
  std::vector<Firings::Entry> barred_;
  std::string name_;
  const SessionOpener* opener_;
  const VerifyOptions* options_;
};

} // namespace drawing

QFUSE_INLINE Verification verify_model(const ModelPass& pass, const Model& given,
                                       const AnyRunner& runner, const VerifyOptions& options) {
  Model model = given;
  if (!options.draw.operators.empty()) {
    define_operators(model, options.draw.operators);
  }
  const Model whole = with_definitions(model);
  const Harness harness(whole, runner, {}, options.shapes);
  const Baseline baseline(harness, whole, options.feeds);
  baseline.require_feeds();
  drawing::Trials trials(harness, model, options.min_sqnr);
  for (const Feed& feed : baseline.feeds()) {
    trials.add(feed);
  }
  if (baseline.is_drawn()) {
    const drawing::BaseFeed base{baseline.feeds().front()};
    trials.add(drawing::FeedVariations(model, base, options.shapes, options.draw.seed).all());
  }
  drawing::Verifier verifier(pass, model);
  verifier.judge(trials, options.optimize);
  return std::move(verifier.result);
}

QFUSE_INLINE Verification verify_forms(const ModelPass& pass, const std::vector<RuleForm>& rules,
                                       const AnyRunner& runner, const VerifyOptions& options) {
  using namespace drawing;
  const SessionOpener opener(runner);
  const Specimens specimens(options.draw);
  Verification all{.model = {}, .sqnr = Agreement::exact};
  for (const RuleForm& rule : rules) {
    RuleCheck check(pass, rules, rule.name, opener, options);
    Search search(specimens, rule, options.draw);
    const std::optional<Specimen> failing = search.run(std::ref(check));
    all.graphs += search.graphs;
    all.report += check.report;
    if (failing) {
      const Specimen plain = search.shrunk(*failing, std::ref(check));
      Verification result = std::move(check.failure);
      result.graphs = all.graphs;
      result.example = to_text(*plain.model);
      result.message += "\n" + result.example;
      return result;
    }
    const std::string name = "rule " + in_quotes(rule.name);
    if (search.graphs == 0) {
      append_item(all.message,
                  name +
                      " never fired: " + (search.closest.empty() ? check.obstacle : search.closest),
                  "\n");
      all.unreached.push_back(name + ": all of it");
      continue;
    }
    for (const std::string& branch : search.unreached()) {
      all.unreached.push_back(name + ": " + branch);
    }
  }
  return all;
}

} // namespace qfuse::detail
