// Whether a stored state belongs to the search that is about to start.
#pragma once

#include "qfuse/autotune/partition.hpp"
#include "qfuse/autotune/signature.hpp"
#include "qfuse/autotune/space.hpp"
#include "qfuse/autotune/state.hpp"
#include "qfuse/calibrate/statistics.hpp"
#include "qfuse/model/unparsed.hpp"
#include "qfuse/plan/parameters.hpp"
#include "qfuse/plan/target.hpp"
#include "qfuse/support/hash.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace qfuse::detail::tuning {

/// A digest of the graph's structure and weights.
inline std::string model_fingerprint(const NodeOrder& order) {
  Digest model;
  std::unordered_set<ValueId> weights;
  for (std::size_t index = 0; index < order.size(); ++index) {
    model.add(static_cast<std::uint64_t>(order[index].id()));
    model.add(signatures::of_node(order[index], order, {}));
    for (const Value input : order[index].inputs()) {
      model.add(static_cast<std::uint64_t>(input.id()));
      model.add(to_string(input.type()));
      if (input.constant() != nullptr && weights.insert(input.id()).second) {
        model.add(input.constant()->bytes());
      }
    }
  }
  return hex(model.value(), 16);
}

/// PREPARED-SETUP-SOURCE: digests of the prepared graph, of the target and the benchmark, and of
/// the model as it was given. Version 0.2 wrote the first two.
inline std::string search_fingerprint(const NodeOrder& order, const Graph& source,
                                      const Target& target, const std::string& benchmark) {
  Digest setup;
  setup.add(target.name());
  setup.add(target.format().float_weights ? 1U : 0U);
  setup.add(benchmark);
  // Only where it is not the usual one, so that states from before these fields still resume.
  const Format& format = target.format();
  if (bit_width(format.activations) != 8 || format.weights != ElementType::int8 ||
      !format.per_channel || format.power_of_two) {
    setup.add(to_text(activation_spec(format)) + to_string(format.weights));
    setup.add(format.per_channel ? 1U : 0U);
  }
  if (format.high_precision != ElementType::float32) {
    setup.add(to_string(format.high_precision) + joined(format.float32_op_types));
  }
  return model_fingerprint(order) + "-" + hex(setup.value(), 16) + "-" +
         hex(fingerprint(source), 16);
}

/// One digest of a fingerprint, or nothing if it has fewer.
inline std::string_view digest_at(std::string_view fingerprint, std::size_t index) {
  constexpr std::size_t length = 16;
  return fingerprint.substr(std::min(index * (length + 1), fingerprint.size()), length);
}

/// Whether a signature without children has only operators that the source has.
inline bool is_made_of(std::string_view signature, const Graph& source) {
  const std::vector<Node> nodes = source.nodes();
  for (std::size_t start = 0; start < signature.size();) {
    const std::string_view rest = signature.substr(start);
    const std::string_view type = rest.substr(0, rest.find_first_of("[<-"));
    // An Einsum's equation has an arrow of its own.
    const std::size_t past = rest.substr(type.size()).starts_with('[') ? rest.find(']') : 0;
    const std::size_t end = start + std::min(rest.find("->", past), rest.size());
    if (std::ranges::none_of(nodes, [&](Node node) { return node.op().type() == type; })) {
      return false;
    }
    start = end + 2;
  }
  return true;
}

/// The state from which a search goes on. Trials hold only for the graph that they were made on.
/// Where another release has prepared the model differently, or the state is ModelOpt's, the
/// schemes of its patterns are tried first and measured again.
inline TuningState resumed(const TuningState& stored, const std::string& fingerprint,
                           const std::vector<RegionPattern>& patterns, const Graph& source) {
  const auto agrees = [&](std::size_t index) {
    return digest_at(stored.fingerprint, index) == digest_at(fingerprint, index);
  };
  const auto occurs = [&patterns](const PatternSchemes& schemes) {
    return std::ranges::count(patterns, schemes.signature, &RegionPattern::signature) != 0;
  };
  const auto fits = [&source](const PatternSchemes& schemes) {
    return schemes.signature.starts_with("COMPOSITE") || is_made_of(schemes.signature, source);
  };
  // A state that does not name its source is taken for this model's if they share a pattern, or if
  // all its patterns could be the source's.
  const bool same_model = agrees(0) || (digest_at(stored.fingerprint, 2).empty()
                                            ? std::ranges::any_of(stored.patterns, occurs) ||
                                                  std::ranges::all_of(stored.patterns, fits)
                                            : agrees(2));
  if (!same_model || !(stored.fingerprint.empty() || agrees(1))) {
    throw StateMismatch(std::string("the state comes from a search ") +
                        (same_model ? "with another target or benchmark"
                                    : "on another model, or for another target or input shape") +
                        "; start a new state, and reuse this one's pattern cache");
  }
  if (agrees(0)) {
    return {stored.fingerprint, stored.trials, stored.inherited};
  }
  TuningState state{fingerprint, {}, stored.patterns};
  std::ranges::copy(stored.inherited, std::back_inserter(state.inherited));
  return state;
}

} // namespace qfuse::detail::tuning
