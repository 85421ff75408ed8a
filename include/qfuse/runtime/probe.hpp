// Running the part of a model that gives some of its values.
#pragma once

#include "qfuse/model/onnx.hpp"
#include "qfuse/model/paging.hpp"
#include "qfuse/rewrite/transaction.hpp"
#include "qfuse/runtime/body_outputs.hpp"
#include "qfuse/runtime/randomness.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/targets/onnxruntime/workarounds/as_defined.hpp"
#include "qfuse/targets/onnxruntime/workarounds/probes.hpp"

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline void list_domains(const Graph& graph, std::set<std::string>& domains) {
  for (const Node node : graph.nodes()) {
    domains.emplace(node.op().domain());
    if (const Body& definition = Access::vertex(node).details->definition) {
      list_domains(*definition, domains);
    }
    for (const Attribute& attribute : node.attributes()) {
      if (attribute.body() != nullptr) {
        list_domains(*attribute.body(), domains);
      }
    }
  }
}

/// A runtime refuses a version that it does not know, even of a domain that no node has.
inline void drop_unused_imports(Model& model) {
  std::set<std::string> used{""};
  list_domains(model.graph, used);
  const auto envelope = parsed<onnx::ModelProto>(model.envelope.unparsed);
  for (const auto& function : envelope.functions()) {
    used.insert(function.domain());
    for (const auto& imported : function.opset_import()) {
      used.insert(imported.domain());
    }
  }
  std::erase_if(storage_of(model.graph).opsets,
                [&](const auto& entry) { return !used.contains(entry.first); });
}

/// Makes these distinct values the only outputs, and drops the nodes that they do not need. Every
/// input stays, so the same feeds fit. It is not undone on failure, so give it a copy.
inline void keep_only(Model& model, const std::vector<ValueId>& values) {
  Storage& graph = storage_of(model.graph);
  while (graph.operand_count(sink) > 0) {
    graph.pop_input(sink);
  }
  Transaction edit(model.graph);
  for (const ValueId id : values) {
    const Value value = safe_as_output(edit, model.graph[id]);
    if (value.name().empty()) {
      edit.rename(value, "qfuse.probe." + std::to_string(static_cast<Id>(id)));
    }
    edit.add_output(value);
  }
  for (const Id node : live_nodes(graph)) {
    edit.journal().suspect(node);
  }
  edit.commit();
  drop_unused_imports(model);
}

inline std::vector<Tensor> checked_outputs(std::vector<Tensor> outputs, std::size_t count) {
  if (outputs.size() != count) {
    throw RunError("the runner gave " + std::to_string(outputs.size()) +
                   " outputs for a model with " + std::to_string(count));
  }
  return outputs;
}

enum class Runs : bool { seldom, often };

/// Opens sessions of one thread. The runner must outlive it.
class SessionOpener {
public:
  explicit SessionOpener(const AnyRunner& runner) : runner_(runner) {}

  /// Parallelism is across feeds. Each run has one thread, so results do not depend on the number
  /// of threads.
  [[nodiscard]] AnySession open(const Model& model, bool optimize = true) const {
    return open_with(model, {.optimize = optimize});
  }

  /// What a model means: it runs as written, since an optimizer may get it wrong. Some models load
  /// only once they are optimized.
  [[nodiscard]] AnySession open_as_reference(const Model& model) const {
    return open_instrumented(as_defined(model), false);
  }

  /// For a copy that is only measured. If it does not load in the way that is preferred, it is
  /// opened in the other, since an optimizer may trip over the outputs and nodes that were added.
  /// A large one is lean, which slows each run by a pass over the weights, unless it runs `often`.
  [[nodiscard]] AnySession open_instrumented(const Model& model, bool optimize = true,
                                             Runs runs = Runs::seldom) const {
    const bool lean = runs == Runs::seldom && is_large(model.graph);
    try {
      return open_with(model, {.optimize = optimize, .lean = lean});
    } catch (const RunError&) {
      return open_with(model, {.optimize = !optimize, .lean = lean});
    }
  }

  [[nodiscard]] const AnyRunner& runner() const { return runner_; }

private:
  [[nodiscard]] AnySession open_with(const Model& model, const SessionOptions& options) const {
    WeightFiles::release_memory();
    if (!is_large(model.graph)) {
      return open_repeatably(runner_, model, options);
    }
    const PageSweeper sweeper;
    AnySession session = open_repeatably(runner_, with_tables_in_place(model), options);
    WeightFiles::release_memory();
    return session;
  }

  AnyRunner runner_;
};

/// A session that returns chosen values of a model, be they inputs, outputs, inner ones or in
/// bodies. The runner sees only the nodes that they depend on.
///
/// A value in a body comes as a float32 vector of its numbers on all trips. It is empty if the feed
/// never computes it, or if the runtime cannot bring it out, as from a Scan whose steps differ in
/// shape.
class Probe {
public:
  Probe(const SessionOpener& opener, const Model& model, std::vector<ValueAt> values,
        bool optimize = true)
      : values_(std::move(values)) {
    std::set<ValueAt> in_bodies;
    std::vector<ValueId> computed;
    for (const ValueAt& at : values_) {
      if (!at.path.empty()) {
        in_bodies.insert(at);
      } else if (const Value value = model.graph[at.id]; value.is_graph_input()) {
        const Tensor* given = value.default_value();
        inputs_[at] = {value.name(), given != nullptr ? *given : Tensor()};
      } else if (main_.places.emplace(at, computed.size()).second) {
        computed.push_back(at.id);
      }
    }
    if (!computed.empty()) {
      Model part = model;
      keep_only(part, computed);
      main_.session = opener.open_instrumented(part, optimize);
    }
    if (!in_bodies.empty()) {
      open_bodies(opener, model, in_bodies, optimize);
    }
  }

  [[nodiscard]] std::vector<Tensor> operator()(const Feed& feed) const {
    const std::vector<Tensor> of_main = main_.run(feed);
    const Tensor none = Tensor::list(std::vector<float>());
    std::vector<Tensor> of_bodies;
    try {
      of_bodies = bodies_.run(feed);
    } catch (const RunError&) {
      of_bodies.resize(bodies_.places.size(), none);
    }
    std::vector<Tensor> chosen(values_.size(), none);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (const auto input = inputs_.find(values_[i]); input != inputs_.end()) {
        const auto& [name, otherwise] = input->second;
        chosen[i] = feed.contains(name) ? feed.at(name) : otherwise;
      } else if (values_[i].path.empty()) {
        chosen[i] = of_main[main_.places.at(values_[i])];
      } else if (bodies_.places.contains(values_[i])) {
        chosen[i] = of_bodies[bodies_.places.at(values_[i])];
      }
    }
    return chosen;
  }

private:
  struct Part {
    AnySession session;
    /// Among the session's outputs.
    std::map<ValueAt, std::size_t> places;

    [[nodiscard]] std::vector<Tensor> run(const Feed& feed) const {
      return session ? checked_outputs(session(feed), places.size()) : std::vector<Tensor>();
    }
  };

  void open_bodies(const SessionOpener& opener, Model model, const std::set<ValueAt>& wanted,
                   bool optimize) try {
    const std::size_t before = model.graph.outputs().size();
    const std::vector<ValueAt> listed = BodyOutputs::add(model.graph, wanted);
    const std::vector<Value> outputs = model.graph.outputs();
    std::vector<ValueId> added;
    for (const ValueAt& value : listed) {
      bodies_.places[value] = added.size();
      added.push_back(outputs[before + added.size()].id());
    }
    keep_only(model, added);
    bodies_.session = added.empty() ? AnySession() : opener.open_instrumented(model, optimize);
  } catch (const RunError&) {
    bodies_ = {};
  }

  std::vector<ValueAt> values_;
  /// Each input's name, and its value for a feed that leaves it out.
  std::map<ValueAt, std::pair<std::string, Tensor>> inputs_;
  Part main_;
  Part bodies_;
};

/// The addresses of values of the main graph.
inline std::vector<ValueAt> in_main_graph(const std::vector<ValueId>& values) {
  std::vector<ValueAt> addresses;
  addresses.reserve(values.size());
  for (const ValueId id : values) {
    addresses.push_back({{}, id});
  }
  return addresses;
}

} // namespace qfuse::detail
