// The worklist driver, which applies rules until none fires. Includes the whole engine.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/rewrite/editor.hpp"
#include "qfuse/rewrite/rule.hpp"
#include "qfuse/support/error.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

struct RewriteOptions {
  /// Visit each of the present nodes once, for rules whose result would match again.
  bool once = false;
  /// Also rewrite the bodies of If, Loop and Scan.
  bool bodies = true;
  /// Rewrites in one graph after which the rules are taken not to converge.
  /// 0 means 1,000 and 32 more for each node.
  std::size_t max_rewrites = 0;
};

/// How often each rule fired. Rules that never did are not listed.
struct RewriteReport {
  std::map<std::string, std::size_t, std::less<>> fired;

  [[nodiscard]] std::size_t count(std::string_view rule) const {
    const auto found = fired.find(rule);
    return found == fired.end() ? 0 : found->second;
  }

  [[nodiscard]] std::size_t total() const {
    std::size_t sum = 0;
    for (const auto& entry : fired) {
      sum += entry.second;
    }
    return sum;
  }

  RewriteReport& operator+=(const RewriteReport& other) {
    for (const auto& [rule, times] : other.fired) {
      fired[rule] += times;
    }
    return *this;
  }
};

namespace detail {

/// Nodes that wait for a visit, each at most once, first come first served.
class Worklist {
public:
  explicit Worklist(const Storage& graph)
      : queue_(topological_order(graph)), waiting_(graph.size()) {
    for (const Id node : queue_) {
      waiting_[node] = 1;
    }
  }

  [[nodiscard]] std::size_t size() const { return queue_.size() - head_; }

  Id pop() {
    const Id node = queue_[head_++];
    waiting_[node] = 0;
    return node;
  }

  void push(Id node) {
    waiting_.resize(std::max(waiting_.size(), node + 1));
    if (std::exchange(waiting_[node], 1) == 0) {
      queue_.push_back(node);
    }
  }

private:
  std::vector<Id> queue_;
  std::vector<std::uint8_t> waiting_;
  std::size_t head_ = 0;
};

/// Counts rewrites, and stops rules that go on without end.
class Tally {
public:
  Tally(std::span<const std::string_view> names, std::size_t limit)
      : names_(names), limit_(limit), rules_(names.size()) {}

  [[nodiscard]] std::size_t total() const { return total_; }

  void count(std::size_t rule) {
    ++rules_[rule].times;
    rules_[rule].last = ++total_;
    if (total_ > limit_) {
      std::string culprits;
      for (std::size_t i = 0; i < rules_.size(); ++i) {
        if (rules_[i].last > limit_ - limit_ / 4) {
          append_item(culprits, in_quotes(names_[i]));
        }
      }
      throw RewriteError("the rules do not converge: after " + std::to_string(limit_) +
                         " rewrites these still fire: " + culprits);
    }
  }

  void add_to(RewriteReport& report) const {
    for (std::size_t i = 0; i < rules_.size(); ++i) {
      if (rules_[i].times != 0) {
        report.fired[std::string(names_[i])] += rules_[i].times;
      }
    }
  }

private:
  struct Record {
    std::size_t times = 0;
    std::size_t last = 0;
  };

  std::span<const std::string_view> names_;
  std::size_t limit_;
  std::vector<Record> rules_;
  std::size_t total_ = 0;
};

/// Lets go of the values that a node captures but none of its bodies uses any more.
inline void release_captures(Transaction& edit, Node owner) {
  const Id id = Access::id(owner);
  std::vector<std::size_t> used(edit.journal().graph().operand_count(id) - owner.input_count());
  for (const Attribute& attribute : owner.attributes()) {
    if (attribute.body() != nullptr) {
      const Storage& inner = storage_of(*attribute.body());
      for (const Id capture : inner.captures) {
        used[inner.at(capture).port] += inner.fan_out(capture);
      }
    }
  }
  for (std::size_t capture = 0; capture < used.size(); ++capture) {
    if (used[capture] == 0) {
      edit.journal().rewire(id, owner.input_count() + capture, nothing);
    }
  }
}

/// Offers `change` a copy of each body of a node, and keeps those for which it returns true.
template <std::predicate<Graph&> Change>
bool change_bodies(Transaction& edit, Node owner, const Change& change) {
  bool changed = false;
  for (std::size_t index = 0; index < owner.attributes().size(); ++index) {
    const Attribute& attribute = owner.attributes()[index];
    if (attribute.body() == nullptr) {
      continue;
    }
    if (Graph body = open_body(owner, *attribute.body()); change(body)) {
      edit.set_attribute(
          owner,
          AttributeAccess::make(attribute.name(), std::make_shared<const Graph>(std::move(body))));
      changed = true;
    }
  }
  if (changed) {
    release_captures(edit, owner);
  }
  return changed;
}

template <Rule... Rules> class Driver {
public:
  /// Returns whether the graph changed. It recurses only into bodies, whose depth is limited.
  static bool run(Graph& graph, const RuleSet<Rules...>& set, const RewriteOptions& options,
                  RewriteReport& report) {
    Driver driver(graph, set, options, report);
    // The worklist follows changes only to their neighbours, and a wildcard sees further. So the
    // fixed point is reached when a whole sweep finds nothing.
    bool changed = false;
    while (driver.sweep()) {
      changed = true;
      if (options.once) {
        break;
      }
    }
    driver.tally_.add_to(report);
    return changed;
  }

private:
  static constexpr std::array<std::string_view, sizeof...(Rules)> names = {Rules::name...};

  Driver(Graph& graph, const RuleSet<Rules...>& set, const RewriteOptions& options,
         RewriteReport& report)
      : graph_(storage_of(graph)), set_(set), options_(options), report_(report), edit_(graph),
        tally_(names,
               options.max_rewrites != 0 ? options.max_rewrites : 1000 + 16 * graph_.size()) {}

  bool sweep() {
    bool changed = false;
    for (Worklist worklist(graph_); worklist.size() != 0;) {
      const Id node = worklist.pop();
      if (!graph_.is_live_node(node)) {
        continue;
      }
      const bool within =
          options_.bodies && may_have_bodies(graph_.at(node).op) && visit_bodies(node);
      if (visit(node) || within) {
        changed = true;
        for (const Id affected : affected_) {
          if (!options_.once) {
            worklist.push(affected);
          }
        }
        affected_.clear();
      }
    }
    return changed;
  }

  static bool may_have_bodies(std::uint8_t op) {
    constexpr std::array<std::uint32_t, 5> owners = {
        standard_op_id("If"), standard_op_id("Loop"), standard_op_id("Scan"),
        standard_op_id("SequenceMap"), first_custom_op};
    return op == owners[0] || op == owners[1] || op == owners[2] || op == owners[3] ||
           op == owners[4];
  }

  bool visit_bodies(Id node) {
    return change_bodies(edit_, Access::node(graph_, node),
                         [this](Graph& body) { return run(body, set_, options_, report_); }) &&
           edit_.try_commit(affected_);
  }

  bool visit(Id node) {
    return Dispatch<Rules...>::first(
        set_, graph_.at(node).op, [&](const auto& rule, std::size_t index) {
          edit_.work_at(Access::node(graph_, node));
          return conclude(rule.apply(graph_, node, static_cast<Editor&>(edit_), matched_), index);
        });
  }

  [[gnu::noinline]] bool conclude(bool accepted, std::size_t rule) {
    if (accepted && edit_.try_commit(affected_)) {
      tally_.count(rule);
      return true;
    }
    if (edit_.journal().is_open()) {
      edit_.journal().roll_back();
    }
    return false;
  }

  const Storage& graph_;
  const RuleSet<Rules...>& set_;
  const RewriteOptions& options_;
  RewriteReport& report_;
  Transaction edit_;
  Tally tally_;
  std::vector<Id> matched_;
  std::vector<Id> affected_;
};

} // namespace detail

/// Applies rules to a graph and to the bodies in it, producers first, until none fires. The result
/// depends on nothing but the graph and the rules. If a rule throws, its own changes are taken
/// back.
template <Rule... Rules>
RewriteReport rewrite(Graph& graph, const RuleSet<Rules...>& set,
                      const RewriteOptions& options = {}) {
  RewriteReport report;
  detail::Driver<Rules...>::run(graph, set, options, report);
  return report;
}

template <Rule R>
RewriteReport rewrite(Graph& graph, const R& one, const RewriteOptions& options = {}) {
  return rewrite(graph, rules(one), options);
}

} // namespace qfuse
