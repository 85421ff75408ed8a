// Looks for graphs on which a rule fires. Predicates and actions cannot be seen into, so it climbs
// towards them by how many of the pattern's tests pass, and then varies the graphs that it has
// found.
#pragma once

#include "qfuse/rewrite/firings.hpp"
#include "qfuse/support/progress.hpp"
#include "qfuse/verify/specimen.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <limits>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::drawing {

/// Bars the rules of a set whose name is none of these.
inline std::vector<Firings::Entry> all_but(const std::vector<RuleForm>& rules,
                                           std::string_view name) {
  std::vector<Firings::Entry> barred;
  for (const RuleForm& rule : rules) {
    if (rule.name != name) {
      barred.push_back({std::string(rule.name), {}});
    }
  }
  return barred;
}

class Search {
public:
  enum class Outcome : std::uint8_t {
    /// The rule did not fire, or the graph proves nothing.
    idle,
    counts,
    /// It counts, and the search ends.
    decides,
  };
  /// Is given a specimen in which the pattern matches.
  using Visit = std::function<Outcome(const Specimen&)>;

  /// How many graphs have counted.
  std::size_t graphs = 0;
  /// Why the pattern did not match where it came closest; empty once it has matched.
  std::string closest = "no valid graph could be drawn";

  /// All must outlive it.
  Search(const Specimens& specimens, const RuleForm& rule, const DrawOptions& options)
      : specimens_(&specimens), rule_(&rule), wanted_(options.graphs), random_(options.seed) {
    list_unreached(rule.form, reached_, unreached_);
  }

  /// Returns the specimen that decided, if any did.
  std::optional<Specimen> run(const Visit& visit) {
    constexpr std::size_t attempts_for_each = 10;
    constexpr std::size_t attempts_for_first = 6000;
    constexpr std::size_t patience = 200;
    std::size_t limit = std::max(attempts_for_first, attempts_for_each * wanted_);
    for (std::size_t attempt = 0; attempt < limit && (graphs < wanted_ || is_looking());
         ++attempt) {
      limit = graphs == 0 ? limit : std::min(limit, attempt + attempts_for_each * wanted_);
      Interruptible::poll();
      // A climb can end at an alternative that never matches.
      best_ = attempt % patience == 0 ? 0 : best_;
      Specimen specimen = specimens_->draw(rule_->form, next_choices());
      const bool is_news =
          graphs == 0 || std::ranges::any_of(specimen.branches, [this](const auto& branch) {
            return !reached_.contains(branch);
          });
      if ((graphs >= wanted_ && !is_news) || !seen_.insert(specimen.decisions).second) {
        continue;
      }
      const std::size_t progress = progress_of(specimen);
      const Outcome outcome = progress == matched ? visit(specimen) : Outcome::idle;
      if (outcome != Outcome::idle) {
        count(specimen);
      } else if (is_news && progress >= best_) {
        best_ = progress;
        summit_ = specimen.decisions;
      }
      if (outcome == Outcome::decides) {
        return specimen;
      }
    }
    return std::nullopt;
  }

  /// Makes the decisions plainer, one at a time, for as long as the specimen still decides.
  [[nodiscard]] Specimen shrunk(Specimen specimen, const Visit& visit) {
    constexpr std::size_t most_tries = 3;
    for (bool changed = true; std::exchange(changed, false);) {
      for (const auto& [key, number] : Decisions(specimen.decisions)) {
        for (std::size_t lower = 0;
             lower < std::min(number, most_tries) && specimen.decisions.contains(key); ++lower) {
          Decisions plainer = specimen.decisions;
          plainer[key] = lower;
          Specimen trial = specimens_->draw(rule_->form, Choices(std::move(plainer)));
          if (progress_of(trial) == matched && visit(trial) == Outcome::decides) {
            specimen = std::move(trial);
            changed = true;
            break;
          }
        }
      }
    }
    return specimen;
  }

  [[nodiscard]] const Branches& unreached() const { return unreached_; }

private:
  static constexpr std::size_t matched = std::numeric_limits<std::size_t>::max();

  [[nodiscard]] bool is_looking() const { return !unreached_.empty(); }

  void count(const Specimen& specimen) {
    ++graphs;
    found_.push_back(specimen.decisions);
    const std::size_t before = reached_.size();
    reached_.insert(specimen.branches.begin(), specimen.branches.end());
    if (graphs == 1 || reached_.size() != before) {
      unreached_.clear();
      list_unreached(rule_->form, reached_, unreached_);
      best_ = 0;
    }
  }

  /// All new decisions, or those of an earlier graph with a few made anew.
  Choices next_choices() {
    constexpr std::array<double, 3> darings = {0.06, 0.2, 0.4};
    const double daring = darings[random_() % darings.size()];
    const std::size_t way = random_() % 6;
    const bool climbs = (graphs == 0 || (is_looking() && way == 5)) && best_ != 0;
    Decisions given = way < 2          ? Decisions()
                      : climbs         ? summit_
                      : found_.empty() ? Decisions()
                                       : found_[random_() % found_.size()];
    for (std::size_t count = given.empty() ? 0 : 1 + random_() % 4; count > 0; --count) {
      std::next(given.begin(), static_cast<std::ptrdiff_t>(random_() % given.size()))->second =
          Choices::open;
    }
    return Choices(std::move(given), daring, random_());
  }

  /// A graph is better than none, and then each test that passes counts.
  std::size_t progress_of(Specimen& specimen) {
    constexpr std::size_t for_a_graph = 1000;
    if (!specimen.model) {
      return specimen.nodes;
    }
    const std::vector<Node> nodes = specimen.model->graph.nodes();
    const auto root =
        std::ranges::find(nodes, specimen.root, [](Node node) { return node.output().name(); });
    std::size_t progress = for_a_graph;
    Trace trace;
    edit_graph(specimen.model->graph, [&](Editor& edit) {
      progress = root != nodes.end() && rule_->matches(*root, edit, trace)
                     ? matched
                     : progress + trace.best_depth;
    });
    if (progress > deepest_) {
      deepest_ = progress;
      closest = progress == matched ? "" : "the pattern " + trace.reason();
    }
    return progress;
  }

  const Specimens* specimens_;
  const RuleForm* rule_;
  std::size_t wanted_;
  std::mt19937_64 random_;
  std::set<Decisions> seen_;
  std::vector<Decisions> found_;
  Branches reached_;
  Branches unreached_;
  /// The progress of the present climb, and where that is.
  std::size_t best_ = 0;
  Decisions summit_;
  std::size_t deepest_ = 0;
};

} // namespace qfuse::detail::drawing
