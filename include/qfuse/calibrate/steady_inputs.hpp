// A recurrent state is the same in every sample, though it is anything but in use. The samples say
// nothing of its range, nor of what is computed from it alone.
#pragma once

#include "qfuse/calibrate/api.hpp"
#include "qfuse/support/hash.hpp"

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Follows which inputs have been the same in every feed. Threads may share one.
class SteadyInputWatch {
public:
  void add(const Feed& feed) {
    const std::lock_guard lock(mutex_);
    if (!steady_) {
      steady_.emplace();
      for (const auto& [name, tensor] : feed) {
        (*steady_)[name] = digest_of(tensor);
      }
      return;
    }
    std::erase_if(*steady_, [&](const auto& entry) {
      const auto given = feed.find(entry.first);
      return given == feed.end() || digest_of(given->second) != entry.second;
    });
  }

  [[nodiscard]] SteadyInputs result() const { return steady_.value_or(SteadyInputs()); }

private:
  /// Of the numbers alone, or of one if all are alike: zeros for a longer sequence are still zeros.
  static std::uint64_t digest_of(const Tensor& tensor) {
    const std::span<const std::byte> bytes = tensor.bytes();
    const std::size_t width = std::min(bit_width(tensor.element_type()) / 8, bytes.size());
    const bool uniform =
        width != 0 && std::ranges::equal(bytes.subspan(width), bytes.first(bytes.size() - width));
    Digest digest;
    digest.add(uniform ? bytes.first(width) : bytes);
    return digest.value();
  }

  std::mutex mutex_;
  std::optional<SteadyInputs> steady_;
};

/// Both lists are set for the graph's sources.
inline std::vector<bool> spread_steadiness(const Storage& graph, std::vector<bool> from_steady,
                                           std::vector<bool> varies) {
  for (const Id node : topological_order(graph)) {
    for (std::size_t port = 0; port < graph.operand_count(node); ++port) {
      from_steady[node] = from_steady[node] || from_steady[graph.operand(node, port)];
      varies[node] = varies[node] || varies[graph.operand(node, port)];
    }
    for (std::size_t port = 0; port < graph.fan_out(node); ++port) {
      varies[graph.output(node, port)] = varies[node];
      from_steady[graph.output(node, port)] = from_steady[node] && !varies[node];
    }
  }
  return from_steady;
}

/// By id, whether a value follows from steady inputs alone. If no input varies, as with one sample,
/// there is no telling a state from data, and none does.
inline std::vector<bool> steady_values(const Storage& graph, const SteadyInputs& steady) {
  std::vector<bool> from_steady(graph.size());
  std::vector<bool> varies(graph.size());
  for (const Id input : graph.inputs) {
    const Value value = Access::value(graph, input);
    // A setting that no feed changes is as good as a constant.
    from_steady[input] = steady.contains(value.name()) && value.default_value() == nullptr;
    varies[input] = !steady.contains(value.name()) && value.default_value() == nullptr;
  }
  if (steady.empty() || std::ranges::none_of(graph.inputs, [&](Id id) { return varies[id]; })) {
    return std::vector<bool>(graph.size());
  }
  return spread_steadiness(graph, std::move(from_steady), std::move(varies));
}

/// The same for a body, from the result for the graph around it. Its own inputs vary.
inline std::vector<bool> steady_within(Node owner, const Storage& body,
                                       const std::vector<bool>& outer) {
  std::vector<bool> from_steady(body.size());
  std::vector<bool> varies(body.size());
  for (const Id input : body.inputs) {
    varies[input] = true;
  }
  for (const Id capture : body.captures) {
    from_steady[capture] = outer[Access::storage(owner).operand(
        Access::id(owner), owner.input_count() + body.at(capture).port)];
    varies[capture] = !from_steady[capture] && body.at(capture).details->constant == nullptr;
  }
  return spread_steadiness(body, std::move(from_steady), std::move(varies));
}

} // namespace qfuse::detail
