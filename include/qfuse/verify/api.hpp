// Testing rules, on a given model or on graphs drawn from their patterns: what a user calls.
#pragma once

#include "qfuse/model/functions/functions.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/verify/form.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse {

/// How graphs are drawn from a pattern.
struct DrawOptions {
  /// How many to find for each rule. It draws up to ten times as many, once it has the first.
  std::size_t graphs = 400;
  std::uint64_t seed = 1;
  /// If there are none, those from 9 to 23 that the linked onnx knows.
  Ints opsets{};
  /// What custom operators mean, as `define_operators` takes it.
  std::string operators{};
};

struct VerifyOptions {
  /// For a given model. If there are none, some are drawn, and varied in extents and magnitudes.
  std::vector<Feed> feeds{};
  /// Shapes for the drawn feeds. Other dynamic extents are equal if their names are.
  InputShapes shapes{};
  /// In dB. An element has changed if it is further off than this and than rounding explains. So
  /// has an output of a given model that has a lower SQNR.
  double min_sqnr = 60;
  /// Let the runtime optimize the rewritten model, as it does by default.
  bool optimize = true;
  RewriteOptions rewrite{};
  DrawOptions draw{};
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

  /// The rewritten model, or the rewritten `example`.
  Model model;
  RewriteReport report{};
  /// The worst output's, in dB. It is infinite for equal numbers, and minus that if there are none.
  double sqnr = 0;
  /// The first rewrite after which the numbers differ, or the model cannot be saved or run.
  std::optional<Firing> culprit{};
  /// What went wrong. If no rule fired, it says what came closest.
  std::string message{};
  /// The feed that shows it.
  Feed feed{};
  /// The drawn graph that shows it, shrunk, in onnx's text form.
  std::string example{};
  /// How many drawn graphs a rule fired on.
  std::size_t graphs = 0;
  /// The parts of the patterns that none of those had.
  std::vector<std::string> unreached{};

  /// Whether the rules fired and the numbers are the same.
  explicit operator bool() const { return message.empty(); }
};

/// Writes the message, which test frameworks then show.
template <class Traits>
  requires std::is_class_v<Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const Verification& result) {
  return out << (result ? "verified" : result.message.c_str());
}

/// Two rules of a set that get in each other's way.
struct Overlap {
  enum class Kind : std::uint8_t {
    /// `rule` fires first, and then `other` no longer can.
    shadows,
    /// `rule` brings back what `other` rewrites, so the set never settles. They may be one rule.
    undoes,
  };

  Kind kind{};
  std::string rule;
  std::string other;
  /// `other` fired on none of the graphs that were drawn for it.
  bool always = false;
  /// A graph on which it happens, in onnx's text form.
  std::string example{};
};

/// As in "'relu' shadows 'conv-relu'".
std::string to_string(const Overlap& overlap);

/// Applies some rules to a model.
using ModelPass = std::function<RewriteReport(Model&)>;

namespace detail {

struct RuleForm {
  std::string_view name;
  drawing::Form form;
  bool (*matches)(Node, const Editor&, Trace&);
};

template <Pattern P> bool matches_traced(Node node, const Editor& edit, Trace& trace) {
  Bindings<P> found;
  return search<mode::traces>(found, Access::storage(node), Access::id(node), edit, nullptr,
                              &trace);
}

template <RuleOrSet Rules> std::vector<RuleForm> forms_of() {
  return []<Rule... Each>(const RuleSet<Each...>* /*set*/) {
    return std::vector<RuleForm>{{Each::name, drawing::Forms::of<typename Each::pattern_type>(),
                                  matches_traced<typename Each::pattern_type>}...};
  }(static_cast<const decltype(rules(std::declval<Rules>()))*>(nullptr));
}

Verification verify_model(const ModelPass& pass, const Model& model, const AnyRunner& runner,
                          const VerifyOptions& options);
Verification verify_forms(const ModelPass& pass, const std::vector<RuleForm>& rules,
                          const AnyRunner& runner, const VerifyOptions& options);
std::vector<Overlap> find_overlaps(const ModelPass& pass, const std::vector<RuleForm>& rules,
                                   const DrawOptions& options);

} // namespace detail

/// Rewrites a copy of a model and of its local functions, and compares the outputs. If they differ,
/// the rewrite is repeated in part to find the firing at fault, so actions may run several times.
template <detail::RuleOrSet Rules, Runner R>
Verification verify(const Rules& given, const Model& model, const R& runner,
                    const VerifyOptions& options = {}) {
  const auto set = rules(given);
  const auto pass = [&](Model& copy) { return rewrite(copy, set, options.rewrite); };
  Verification result = detail::verify_model(pass, model, runner, options);
  if (result.report.total() == 0) {
    const std::vector<NearMiss> misses = near_misses(model.graph, set);
    for (std::size_t i = 0; i < misses.size() && i < 5; ++i) {
      result.message += "\n  " + to_string(misses[i]);
    }
  }
  return result;
}

/// The same as `verify` with no model, for rules of this type that a pass makes and applies itself.
template <detail::RuleOrSet Rules, Runner R>
Verification verify_pass(const ModelPass& pass, const R& runner,
                         const VerifyOptions& options = {}) {
  return detail::verify_forms(pass, detail::forms_of<Rules>(), runner, options);
}

/// Tries to break each rule by itself, on graphs that it draws from the rule's pattern. It passes
/// if every rule fired, and none changed the numbers.
template <detail::RuleOrSet Rules, Runner R>
Verification verify(const Rules& given, const R& runner, const VerifyOptions& options = {}) {
  const auto set = rules(given);
  return verify_pass<Rules>([&](Model& copy) { return rewrite(copy, set, options.rewrite); },
                            runner, options);
}

/// The rules of a set that shadow or undo each other, on graphs drawn from their patterns.
template <detail::RuleOrSet Rules>
std::vector<Overlap> overlaps(const Rules& given, const DrawOptions& options = {}) {
  const auto set = rules(given);
  return detail::find_overlaps([&](Model& copy) { return rewrite(copy, set); },
                               detail::forms_of<Rules>(), options);
}

} // namespace qfuse
