// The worklist driver: all of a rewrite that does not depend on its rules.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/rewrite/firings.hpp"
#include "qfuse/rewrite/job.hpp"
#include "qfuse/rewrite/transaction.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/error.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Nodes that wait for a visit, each at most once, first come first served.
class Worklist {
public:
  void fill(std::vector<Id> nodes, std::size_t id_limit) {
    queue_ = std::move(nodes);
    waiting_.resize(id_limit);
    head_ = 0;
    for (const Id node : queue_) {
      waiting_[node] = 1;
    }
  }

  [[nodiscard]] bool empty() const { return head_ == queue_.size(); }

  Id pop() {
    const Id node = queue_[head_++];
    waiting_[node] = 0;
    return node;
  }

  void push(Id node) {
    if (node >= waiting_.size()) {
      waiting_.resize(node + node / 2);
    }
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
class RewriteCounter {
public:
  RewriteCounter(std::span<const std::string_view> names, std::size_t limit)
      : names_(names), limit_(limit), rules_(names.size()) {}

  void count(std::size_t rule) {
    ++rules_[rule].times;
    rules_[rule].last = ++total_;
    if (total_ > limit_) {
      give_up();
    }
  }

  std::string& refusal(std::size_t rule) { return rules_[rule].refusal; }

  void add_to(RewriteReport& report) const {
    for (std::size_t i = 0; i < rules_.size(); ++i) {
      if (rules_[i].times != 0) {
        report.fired[std::string(names_[i])] += rules_[i].times;
      }
      if (!rules_[i].refusal.empty()) {
        report.refused[std::string(names_[i])] = rules_[i].refusal;
      }
    }
  }

private:
  struct Record {
    std::size_t times = 0;
    std::size_t last = 0;
    std::string refusal;
  };

  [[noreturn, gnu::cold, gnu::noinline]] void give_up() const {
    std::string active;
    for (std::size_t i = 0; i < rules_.size(); ++i) {
      if (rules_[i].last > limit_ - limit_ / 4) {
        append_item(active, in_quotes(names_[i]));
      }
    }
    throw RewriteError("the rules do not converge: after " + std::to_string(limit_) +
                       " rewrites these still fire: " + active);
  }

  std::span<const std::string_view> names_;
  std::size_t limit_;
  std::vector<Record> rules_;
  std::size_t total_ = 0;
};

class Driver {
public:
  /// Returns whether the graph changed. It recurses only into bodies, whose depth is limited.
  QFUSE_NOINLINE static bool run(Graph& graph, const Job& job, const RewriteOptions& options,
                                 RewriteReport& report) {
    Driver driver(graph, job, options, report);
    if (options.once) {
      driver.sweep_once();
    } else {
      driver.sweep_to_fixed_point();
    }
    driver.counter_.add_to(report);
    return driver.changes_ != 0;
  }

  Id next() {
    while (!worklist_.empty()) {
      if (const Id node = worklist_.pop(); graph_.is_live_node(node)) {
        if (graph_.at(node).has_body && options_.bodies && priority_ == job_.top_priority) {
          visit_bodies(node);
        }
        return node;
      }
    }
    return nothing;
  }

  Editor& editor_at(Id node) {
    edit_.work_at(Access::node(graph_, node));
    return edit_;
  }

  [[nodiscard]] unsigned priority() const { return priority_; }

  bool conclude(bool accepted, std::size_t rule) {
    if (!edit_.journal().is_open()) {
      return false;
    }
    if (accepted && edit_.journal().would_commit() &&
        (firings_ == nullptr || firings_->admit(job_.names[rule], describe(edit_.site())))) {
      keep();
      counter_.count(rule);
      return true;
    }
    if (const std::string& refusal = edit_.journal().refusal(); !refusal.empty()) {
      counter_.refusal(rule) = refusal;
    }
    edit_.journal().roll_back();
    return false;
  }

  std::string rehearse(bool accepted) {
    Journal& journal = edit_.journal();
    std::string reason;
    if (!accepted || !journal.would_commit()) {
      reason = !journal.refusal().empty() ? journal.refusal()
               : accepted                 ? "its action changes nothing"
                                          : "its action declines";
    }
    journal.roll_back();
    return reason;
  }

private:
  Driver(Graph& graph, const Job& job, const RewriteOptions& options, RewriteReport& report)
      : graph_(storage_of(graph)), job_(job), options_(options), report_(report), edit_(graph),
        counter_(job.names,
                 options.max_rewrites != 0 ? options.max_rewrites : 1000 + 16 * graph_.size()) {}

  /// Returns whether it changed the graph.
  bool sweep(std::vector<Id> nodes, unsigned priority) {
    Interruptible::poll();
    const std::size_t before = changes_;
    priority_ = priority;
    worklist_.fill(std::move(nodes), graph_.size());
    job_.sweep(job_.rules, graph_, *this);
    return changes_ != before;
  }

  void sweep_once() {
    std::vector<Id> nodes = topological_order(graph_);
    for (unsigned priority = job_.top_priority; priority > 0; --priority) {
      sweep(nodes, priority);
    }
    sweep(std::move(nodes), 0);
  }

  /// A change requeues only its neighbours, but a wildcard can match across any distance. So the
  /// fixed point is reached only when a whole sweep of each priority changes nothing. Only the
  /// first sweep of a priority needs a topological order.
  void sweep_to_fixed_point() {
    unsigned unswept = job_.top_priority + 1;
    for (unsigned above = unswept; above > 0;) {
      const bool first = above == unswept;
      unswept -= first ? 1 : 0;
      const bool changed = sweep(first ? topological_order(graph_) : live_nodes(graph_), above - 1);
      above = changed ? job_.top_priority + 1 : above - 1;
    }
  }

  /// Commits an edit that has passed its checks.
  void keep() {
    affected_.clear();
    edit_.journal().keep_checked(affected_);
    ++changes_;
    for (const Id node : affected_) {
      if (!options_.once) {
        worklist_.push(node);
      }
    }
    Interruptible::poll();
  }

  QFUSE_COLD void visit_bodies(Id node) {
    change_bodies(edit_, Access::node(graph_, node),
                  [this](Graph& body) { return run(body, job_, options_, report_); });
    if (edit_.journal().would_commit()) {
      keep();
    } else {
      edit_.journal().roll_back();
    }
  }

  const Storage& graph_;
  const Job& job_;
  const RewriteOptions& options_;
  RewriteReport& report_;
  Firings* const firings_ = Scoped<Firings>::current();
  Transaction edit_;
  RewriteCounter counter_;
  Worklist worklist_;
  unsigned priority_ = 0;
  std::size_t changes_ = 0;
  std::vector<Id> affected_;
};

QFUSE_INLINE RewriteReport drive(Graph& graph, const Job& job, const RewriteOptions& options) {
  RewriteReport report;
  Driver::run(graph, job, options, report);
  return report;
}

QFUSE_INLINE Id next_node(Driver& driver) { return driver.next(); }

QFUSE_INLINE unsigned priority_of(const Driver& driver) { return driver.priority(); }

QFUSE_INLINE std::string rehearse(Driver& driver, bool accepted) {
  return driver.rehearse(accepted);
}

QFUSE_INLINE Editor& editor_at(Driver& driver, Id node) { return driver.editor_at(node); }

QFUSE_NOINLINE QFUSE_INLINE bool conclude(Driver& driver, bool accepted, std::size_t rule) {
  return driver.conclude(accepted, rule);
}

} // namespace qfuse::detail
