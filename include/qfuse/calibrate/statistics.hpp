// What one pass over the samples learns of a model's activations.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/calibrate/methods.hpp"
#include "qfuse/calibrate/steady_inputs.hpp"
#include "qfuse/emit/scales.hpp"
#include "qfuse/plan/scopes.hpp"
#include "qfuse/runtime/harness.hpp"
#include "qfuse/support/hash.hpp"

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline void add_to_digest(Digest& digest, const Tensor& tensor) {
  digest.add(to_string(Type{tensor.element_type(), tensor.shape()}));
  digest.add(tensor.bytes());
}

inline std::uint64_t fingerprint(const Graph& graph);

inline std::uint64_t fingerprint(const Attribute& attribute) {
  Digest digest;
  digest.add(attribute.name());
  if (const auto* integer = attribute.get<std::int64_t>()) {
    digest.add(static_cast<std::uint64_t>(*integer));
  } else if (const auto* number = attribute.get<float>()) {
    digest.add(std::as_bytes(std::span(number, 1)));
  } else if (const auto* text = attribute.get<std::string>()) {
    digest.add(*text);
  } else if (const auto* integers = attribute.get<Ints>()) {
    digest.add(std::as_bytes(std::span(*integers)));
  } else if (const auto* numbers = attribute.get<Floats>()) {
    digest.add(std::as_bytes(std::span(*numbers)));
  } else if (const auto* tensor = attribute.get<Tensor>()) {
    add_to_digest(digest, *tensor);
  } else if (attribute.body() != nullptr) {
    digest.add(fingerprint(*attribute.body()));
  }
  return digest.value();
}

/// Covers operators, attributes, the names that connect them and the dense weights. It is a sum, so
/// the order of the nodes does not count; nor do their names, metadata, or where the weights are
/// stored.
inline std::uint64_t fingerprint(const Graph& graph) {
  std::uint64_t sum = 0;
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    Digest digest;
    if (const Node node = graph[static_cast<NodeId>(id)]) {
      digest.add(node.op().name());
      for (const auto& ends : {node.inputs(), node.outputs()}) {
        digest.add(ends.size());
        for (const Value value : ends) {
          digest.add(value.name());
        }
      }
      std::uint64_t attributes = 0;
      for (const Attribute& attribute : node.attributes()) {
        attributes += fingerprint(attribute);
      }
      digest.add(attributes);
      sum += digest.value();
      continue;
    }
    const Value value = graph[static_cast<ValueId>(id)];
    if (const Tensor* stored = value.is_graph_input() ? value.default_value() : value.constant();
        stored != nullptr && value.use_count() > 0 &&
        !UnparsedValue::of(*Access::vertex(value).details).sparse) {
      digest.add(value.name());
      add_to_digest(digest, *stored);
      sum += digest.value();
    }
  }
  return sum;
}

inline bool is_activation(Value value) {
  return is_floating(value.element_type()) && value.constant() == nullptr && value.use_count() > 0;
}

/// All of them, so that any plan finds its ranges.
inline std::vector<Value> activations(const Graph& graph) {
  std::vector<Value> values;
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    if (const Value value = graph[static_cast<ValueId>(id)]; is_activation(value)) {
      values.push_back(value);
    }
  }
  return values;
}

struct Recorded {
  static Distributions& in(Statistics& statistics) { return statistics.tensors_; }
  static const Distributions& in(const Statistics& statistics) { return statistics.tensors_; }
  static SteadyInputs& steady(Statistics& statistics) { return statistics.steady_inputs_; }
  static const SteadyInputs& steady(const Statistics& statistics) {
    return statistics.steady_inputs_;
  }
};

/// Runs the samples through a model and records some of its values, in place of what the statistics
/// had of them. With nothing to record, the samples are still checked.
inline void observe(const Harness& harness, const Scopes& scopes,
                    const std::vector<ValueAt>& values, bool histograms, Statistics& statistics) {
  std::vector<std::vector<Distribution>> shares(harness.threads());
  SteadyInputWatch watch;
  const auto record = [&](const Collected& found) {
    watch.add(found.feed);
    shares[found.worker].resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      shares[found.worker][i].add(found.tensors[i], histograms);
    }
  };
  statistics.feeds =
      harness.collect(scopes[BodyPath()].model, values, record, {.task = "calibrating"});
  Recorded::steady(statistics) = watch.result();
  Distributions seen;
  for (std::vector<Distribution>& share : shares) {
    for (std::size_t i = 0; i < share.size(); ++i) {
      seen[range_name(scopes[values[i]])].merge(std::move(share[i]));
    }
  }
  seen.merge(Recorded::in(statistics));
  Recorded::in(statistics) = std::move(seen);
}

/// Each suits the spec that the plan has for its value. A value that never varied gets an empty
/// range, and so does one that was never measured, as behind a plugin.
inline Ranges ranges_of(const Statistics& statistics, const Scopes& scopes, const Plan& plan,
                        const std::vector<ValueAt>& values, Method method, const Format& format) {
  if (values.empty()) {
    return {};
  }
  const Distributions& known = Recorded::in(statistics);
  if (known.empty()) {
    throw DataError("the statistics lack tensor " + in_quotes(range_name(scopes[values.front()])) +
                    ", and every other; collect them again");
  }
  std::map<const Scope*, std::vector<bool>> steady;
  std::map<const Scope*, ScaleGroups> groups;
  for (const Scope& scope : scopes) {
    const Storage& graph = storage_of(scope.graph);
    steady[&scope] = scope.owner ? steady_within(scope.owner, graph, steady.at(scope.outer))
                                 : steady_values(graph, Recorded::steady(statistics));
    groups.try_emplace(&scope, scope.graph, plan.within(scope.path), activation_spec(format));
  }
  Ranges ranges;
  for (const ValueAt& at : values) {
    const Scope* scope = &scopes[at.path];
    const Value value = scopes[at];
    const auto seen = known.find(range_name(value));
    ranges[range_name(value)] =
        seen == known.end() || steady.at(scope)[Access::id(value)]
            ? Range{}
            : range_of(seen->second, method, groups.at(scope).finest(value));
  }
  return ranges;
}

} // namespace qfuse::detail
