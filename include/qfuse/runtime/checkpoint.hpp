// Passes that work from the front of a model to its back need not each start from its inputs.
#pragma once

#include "qfuse/rewrite/splice.hpp"
#include "qfuse/runtime/harness.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Keeps, for every feed, the tensors that the nodes which have not run yet will read. So each node
/// runs once, and only a few layers are in a session at a time. All its passes must be over one
/// model and the same feeds.
class Checkpoint {
public:
  /// If the tensors take more than `allowance` bytes, it stays where it is.
  explicit Checkpoint(std::size_t allowance) : allowance_(allowance) {}

  void collect(const Harness& harness, const Model& model, const std::vector<ValueAt>& values,
               const Collector& collector, const CollectOptions& options) {
    if (!std::ranges::all_of(values, &BodyPath::empty, &ValueAt::path)) {
      harness.collect(model, values, collector, options);
      return;
    }
    std::set<NodeId> done = with_producers(model.graph, values);
    const std::vector<ValueId> border =
        is_stuck_ ? std::vector<ValueId>() : border_of(model.graph, done);
    std::vector<ValueAt> wanted = values;
    std::ranges::copy(in_main_graph(border), std::back_inserter(wanted));
    const Model rest = resumed(model, wanted);
    const Probe probe(harness, rest, wanted);

    std::mutex mutex;
    std::map<std::size_t, Feed> next;
    std::size_t bytes = 0;
    const auto work = [&](std::size_t worker, std::size_t index, const Feed& feed) {
      Feed all = tensors_.contains(index) ? tensors_.at(index) : Feed();
      all.insert(feed.begin(), feed.end());
      std::vector<Tensor> found = probe(all);
      for (std::size_t i = 0; i < border.size(); ++i) {
        const Tensor& tensor = found[values.size() + i];
        const std::lock_guard lock(mutex);
        if ((bytes += tensor.bytes().size()) <= allowance_) {
          next[index][name_of(border[i])] = copy_of(tensor);
        }
      }
      found.resize(values.size());
      collector({index, worker, feed, std::move(found)});
    };
    harness.pass(options.task, work, options.feeds);
    is_stuck_ = border.empty() || bytes > allowance_;
    if (!is_stuck_) {
      done_ = std::move(done);
      kept_ = border;
      tensors_ = std::move(next);
    }
  }

private:
  static std::string name_of(ValueId id) {
    return "qfuse.kept." + std::to_string(static_cast<Id>(id));
  }

  [[nodiscard]] std::set<NodeId> with_producers(const Graph& graph,
                                                const std::vector<ValueAt>& values) const {
    std::set<NodeId> done = done_;
    for (const ValueAt& at : values) {
      walk_back({graph[at.id]}, [&](Value value) {
        return value.producer() && done.insert(value.producer().id()).second;
      });
    }
    return done;
  }

  /// What is not known to be a tensor of numbers is computed again.
  static std::vector<ValueId> border_of(const Graph& graph, const std::set<NodeId>& done) {
    std::vector<ValueId> border;
    for (const NodeId id : done) {
      for (const Value result : graph[id].outputs()) {
        const auto is_waiting = [&](Use use) { return !done.contains(use.node.id()); };
        if (is_numeric(result.element_type()) &&
            std::ranges::any_of(result.readers(), is_waiting)) {
          border.push_back(result.id());
        }
      }
    }
    return border;
  }

  /// The model with an input in place of each tensor that is kept. `wanted` follows.
  [[nodiscard]] Model resumed(Model model, std::vector<ValueAt>& wanted) const {
    edit_graph(model.graph, [&](Editor& edit) {
      for (const ValueId id : kept_) {
        const Value kept = model.graph[id];
        const Value input = edit.add_input(name_of(id), kept.type());
        // A Probe drops the model's own outputs, which must keep their names until then.
        kept.is_graph_output() ? redirect_readers(edit, kept, input) : edit.replace(kept, input);
        std::ranges::replace(wanted, ValueAt{{}, id}, ValueAt{{}, input.id()});
      }
    });
    return model;
  }

  static void redirect_readers(Editor& edit, Value old, Value with) {
    for (const auto [reader, port] : old.readers()) {
      if (port < reader.input_count()) {
        edit.set_input(reader, port, with);
      }
    }
  }

  std::size_t allowance_;
  bool is_stuck_ = false;
  std::set<NodeId> done_;
  std::vector<ValueId> kept_;
  /// By the place of their feed.
  std::map<std::size_t, Feed> tensors_;
};

} // namespace qfuse::detail
