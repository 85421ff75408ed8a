// Running the part of a model that gives some of its values.
#pragma once

#include "qfuse/model/onnx.hpp"
#include "qfuse/pattern/match.hpp"
#include "qfuse/rewrite/transaction.hpp"
#include "qfuse/runtime/as_defined.hpp"
#include "qfuse/runtime/randomness.hpp"
#include "qfuse/runtime/runner.hpp"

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

using transposed_cast = pattern::all_of<
    pattern::op<"Cast", pattern::op<"Transpose">>,
    pattern::element<ElementType::float16, ElementType::float32, ElementType::float64>>;

/// Makes these distinct values the only outputs, and drops the nodes that they do not need. Every
/// input stays, so the same feeds fit. It is not undone on failure, so give it a copy.
inline void keep_only(Model& model, const std::vector<ValueId>& values) {
  Storage& graph = storage_of(model.graph);
  while (graph.operand_count(sink) > 0) {
    graph.pop_input(sink);
  }
  Transaction edit(model.graph);
  for (const ValueId id : values) {
    Value value = model.graph[id];
    // To fuse a Transpose into a MatMul, ONNX Runtime swaps it with a Cast between them. That loses
    // the Cast's other uses, or crashes. A Sum of one input is a copy that it does not see through.
    if (match<transposed_cast>(value.producer())) {
      const Value copy = edit.insert_after(value, "Sum");
      edit.set_type(copy, value.type());
      value = copy;
    }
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

/// Opens sessions of one thread. The runner must outlive it.
class SessionOpener {
public:
  explicit SessionOpener(const AnyRunner& runner) : runner_(runner) {}

  /// Parallelism is across feeds. Each run has one thread, so results do not depend on the number
  /// of threads.
  [[nodiscard]] AnySession open(const Model& model, bool optimize = true) const {
    return open_repeatably(runner_, model, {.threads = 1, .optimize = optimize});
  }

  /// What a model means: it runs as written, since an optimizer may get it wrong. Some models load
  /// only once they are optimized.
  [[nodiscard]] AnySession open_as_reference(const Model& model) const {
    try {
      return open(as_defined(model), false);
    } catch (const RunError&) {
      return open(as_defined(model));
    }
  }

  [[nodiscard]] const AnyRunner& runner() const { return runner_; }

private:
  AnyRunner runner_;
};

/// A session that returns chosen values of a model, be they inputs, outputs or inner ones. The
/// runner sees only the nodes that they depend on.
class Probe {
public:
  Probe(const SessionOpener& opener, Model model, const std::vector<ValueId>& values,
        bool optimize = true) {
    std::map<ValueId, std::size_t> places;
    std::vector<ValueId> computed;
    for (const ValueId id : values) {
      if (const Value value = model.graph[id]; value.is_graph_input()) {
        const Tensor* given = value.default_value();
        sources_.push_back({0, value.name(), given != nullptr ? *given : Tensor()});
        continue;
      }
      const auto [place, is_new] = places.emplace(id, computed.size());
      if (is_new) {
        computed.push_back(id);
      }
      sources_.push_back({place->second, ""});
    }
    outputs_ = computed.size();
    if (outputs_ != 0) {
      keep_only(model, computed);
      session_ = opener.open(model, optimize);
    }
  }

  [[nodiscard]] std::vector<Tensor> operator()(const Feed& feed) const {
    const std::vector<Tensor> outputs =
        checked_outputs(session_ ? session_(feed) : std::vector<Tensor>(), outputs_);
    std::vector<Tensor> chosen;
    chosen.reserve(sources_.size());
    for (const auto& [place, input, otherwise] : sources_) {
      chosen.push_back(input.empty()          ? outputs[place]
                       : feed.contains(input) ? feed.at(input)
                                              : otherwise);
    }
    return chosen;
  }

private:
  /// An output of the session, unless an input is named.
  struct Source {
    std::size_t place;
    std::string input;
    /// For a feed that leaves that input out.
    Tensor otherwise{};
  };

  std::vector<Source> sources_;
  std::size_t outputs_ = 0;
  AnySession session_;
};

} // namespace qfuse::detail
