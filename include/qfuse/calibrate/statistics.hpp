// What one pass over the samples learns of a model's activations.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/calibrate/methods.hpp"
#include "qfuse/calibrate/steady_inputs.hpp"
#include "qfuse/quantize/scales.hpp"
#include "qfuse/runtime/harness.hpp"
#include "qfuse/support/hash.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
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

struct Recorded {
  static Distributions& in(Statistics& statistics) { return statistics.tensors_; }
  static const Distributions& in(const Statistics& statistics) { return statistics.tensors_; }
  static SteadyInputs& steady(Statistics& statistics) { return statistics.steady_inputs_; }
  static const SteadyInputs& steady(const Statistics& statistics) {
    return statistics.steady_inputs_;
  }
};

/// Runs the samples through a model and records some of its values. Leaves the fingerprint out.
inline Statistics observe(const Harness& harness, const Model& model,
                          const std::vector<Value>& values, bool histograms) {
  std::vector<ValueId> ids;
  ids.reserve(values.size());
  for (const Value value : values) {
    ids.push_back(value.id());
  }
  // With nothing to record, the samples are still checked.
  const std::optional<Probe> probe =
      ids.empty() ? std::nullopt : std::optional(Probe(harness, model, ids));
  std::vector<std::vector<Distribution>> shares(harness.threads());
  SteadyInputWatch watch;
  Statistics statistics;
  statistics.feeds =
      harness.pass("calibrating", [&](std::size_t worker, std::size_t, const Feed& feed) {
        const std::vector<Tensor> tensors = probe ? (*probe)(feed) : std::vector<Tensor>();
        watch.add(feed);
        shares[worker].resize(tensors.size());
        for (std::size_t i = 0; i < tensors.size(); ++i) {
          shares[worker][i].add(tensors[i], histograms);
        }
      });
  Recorded::steady(statistics) = watch.result();
  for (std::vector<Distribution>& share : shares) {
    for (std::size_t i = 0; i < share.size(); ++i) {
      Recorded::in(statistics)[range_name(values[i])].merge(std::move(share[i]));
    }
  }
  return statistics;
}

/// Each suits the spec that `groups` has for its value. A value that never varied gets an empty
/// range, and so does one that could not be measured, as behind a plugin.
inline Ranges ranges_of(const Statistics& statistics, const std::vector<Value>& values,
                        Method method, const ScaleGroups& groups) {
  const std::vector<bool> steady =
      values.empty() ? std::vector<bool>()
                     : steady_values(Access::storage(values.front()), Recorded::steady(statistics));
  Ranges ranges;
  for (const Value value : values) {
    const auto seen = Recorded::in(statistics).find(range_name(value));
    if (Recorded::in(statistics).empty()) {
      throw DataError("the statistics lack tensor " + in_quotes(range_name(value)) +
                      ", and every other; collect them again");
    }
    const bool unknown = seen == Recorded::in(statistics).end() || steady[Access::id(value)];
    ranges[range_name(value)] =
        unknown ? Range{} : range_of(seen->second, method, groups.finest(value));
  }
  return ranges;
}

inline Ranges measure_ranges(const Harness& harness, const Model& model,
                             const std::vector<Value>& values, Method method,
                             const ScaleGroups& groups) {
  return ranges_of(observe(harness, model, values, method != Method::max), values, method, groups);
}

} // namespace qfuse::detail
