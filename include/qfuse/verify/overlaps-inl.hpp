// The definitions of `overlaps`.
#pragma once

#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/verify/api.hpp"
#include "qfuse/verify/search.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail::drawing {

/// What a set of rules does to one graph. Its arguments must outlive it.
class Interplay {
public:
  using Clash = std::tuple<Overlap::Kind, std::string, std::string>;

  Interplay(const ModelPass& pass, const std::vector<RuleForm>& rules, const Model& model)
      : pass_(&pass), rules_(&rules), model_(&model), most_(endless * model.graph.nodes().size()),
        together_(after(model, {.most = most_}).second) {}

  /// With the whole set.
  [[nodiscard]] bool fires(std::string_view rule) const {
    return std::ranges::find(together_, rule, &Firings::Entry::rule) != together_.end();
  }

  [[nodiscard]] bool fires_alone(std::string_view rule, const Model& model) const {
    return !after(model, {all_but(*rules_, rule), 1}).second.empty();
  }

  [[nodiscard]] std::set<Clash> clashes() const {
    std::set<Clash> found;
    if (together_.size() == most_) {
      for (std::size_t index = most_ / 2; index + 1 < most_; ++index) {
        found.emplace(Overlap::Kind::undoes, together_[index + 1].rule, together_[index].rule);
      }
      // A rule that fires at several nodes in a row undoes itself only if no other does.
      const auto is_own = [](const Clash& clash) {
        return std::get<1>(clash) == std::get<2>(clash);
      };
      std::erase_if(found, [&, is_alone = found.size() == 1](const Clash& clash) {
        return !is_alone && is_own(clash);
      });
      return found;
    }
    for (const RuleForm& rule : *rules_) {
      if (!together_.empty() && !fires(rule.name) && fires_alone(rule.name, *model_)) {
        std::size_t count = 1;
        while (count < together_.size() &&
               fires_alone(rule.name, after(*model_, {.most = count}).first)) {
          ++count;
        }
        found.emplace(Overlap::Kind::shadows, together_[count - 1].rule, rule.name);
      }
    }
    return found;
  }

private:
  /// So many rewrites for each node are taken to go on without end.
  static constexpr std::size_t endless = 16;

  [[nodiscard]] std::pair<Model, std::vector<Firings::Entry>> after(Model model,
                                                                    Firings firings) const {
    const Scoped scope(&firings);
    (*pass_)(model);
    return {std::move(model), std::move(firings.made)};
  }

  const ModelPass* pass_;
  const std::vector<RuleForm>* rules_;
  const Model* model_;
  std::size_t most_;
  std::vector<Firings::Entry> together_;
};

} // namespace detail::drawing

QFUSE_INLINE std::vector<Overlap> detail::find_overlaps(const ModelPass& pass,
                                                        const std::vector<RuleForm>& rules,
                                                        const DrawOptions& options) {
  using namespace drawing;
  using enum Search::Outcome;
  const Specimens specimens(options);
  std::map<Interplay::Clash, std::string> examples;
  std::set<std::string, std::less<>> firing;
  for (const RuleForm& rule : rules) {
    Search search(specimens, rule, options);
    std::map<Interplay::Clash, Specimen> found;
    search.run([&](const Specimen& specimen) {
      const Interplay play(pass, rules, *specimen.model);
      if (play.fires(rule.name)) {
        firing.emplace(rule.name);
      }
      for (const Interplay::Clash& clash : play.clashes()) {
        found.emplace(clash, specimen);
      }
      return play.fires_alone(rule.name, *specimen.model) ? counts : idle;
    });
    for (const auto& entry : found) {
      const auto shows_it = [&](const Specimen& plainer) {
        return Interplay(pass, rules, *plainer.model).clashes().contains(entry.first) ? decides
                                                                                      : idle;
      };
      if (!examples.contains(entry.first)) {
        examples[entry.first] = qfuse::to_text(*search.shrunk(entry.second, shows_it).model);
      }
    }
  }
  std::vector<Overlap> all;
  for (const auto& [clash, example] : examples) {
    const auto& [kind, rule, other] = clash;
    // Two rules that undo each other are listed once.
    if (kind == Overlap::Kind::shadows || rule <= other ||
        !examples.contains({kind, other, rule})) {
      all.push_back(
          {kind, rule, other, kind == Overlap::Kind::shadows && !firing.contains(other), example});
    }
  }
  return all;
}

QFUSE_INLINE std::string to_string(const Overlap& overlap) {
  const char* verb = overlap.kind == Overlap::Kind::undoes ? " undoes "
                     : overlap.always                      ? " always shadows "
                                                           : " shadows ";
  return detail::in_quotes(overlap.rule) + verb + detail::in_quotes(overlap.other);
}

} // namespace qfuse
