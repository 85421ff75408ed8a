// A plan says where Q/DQ goes, how, and why. Its ids are those of the prepared model that it was
// made for, and of any copy.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/plan/address.hpp"
#include "qfuse/plan/mode.hpp"
#include "qfuse/plan/range.hpp"
#include "qfuse/plan/spec.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

/// What led to a decision.
enum class Cause : std::uint8_t {
  rule,          ///< A rule of the target.
  option,        ///< The user's lists or modes.
  step,          ///< A step of the pipeline.
  accuracy,      ///< A step that gave up a node's speed for accuracy.
  unknown_range, ///< The samples never varied or never reached a tensor.
  mixed_ranges,  ///< A tensor joins parts of very different ranges.
  outliers,      ///< Outliers would round the rest of an input away.
  runtime_fault, ///< The runtime refuses the node, or gets it wrong.
  no_layer,      ///< No layer is quantized, so nothing else gains.
  no_kernel,     ///< The target cannot run the node at all, so the CPU does.
};

struct Reason {
  Cause cause = Cause::rule;
  /// For people: the name of the rule, the option or the step, or what a step found.
  std::string text{};
};

template <std::movable T> struct Decided {
  T choice;
  Reason reason{};
};

/// How a node is quantized.
struct Precision {
  Mode mode = Mode::int8;
  /// The block size that was asked for, or 0. The weight's spec has the one that is used.
  std::int64_t block_size = 0;
  /// The weights are only stored as integers, and the node computes in float.
  bool stored_only = false;
  /// In a mode with static activations, the weights have 4 bits and not 8.
  bool four_bit_weights = false;
  /// In `Mode::int4`, blocks have zero points if the target has a kernel for those.
  bool zero_points = false;

  friend bool operator==(const Precision&, const Precision&) = default;
};

/// The numbers for a constant input, in place of those that rounding to nearest would give.
struct Integers {
  /// Shaped like the constant, in any numeric type. They must be within the spec's type.
  Tensor numbers;
  /// These two are in the order in which DequantizeLinear takes them for the input's spec.
  std::vector<float> scales;
  /// Empty if the spec is symmetric.
  std::vector<float> zero_points{};
};

struct NodePlan {
  /// The ports that are quantized. Readers of one value share a pair, and a constant is stored as
  /// integers.
  std::map<std::size_t, Reason> inputs{};
  /// By port. An input that has none takes its value's, or else the target's `Format`.
  std::map<std::size_t, Decided<Spec>> specs{};
  std::map<std::size_t, Decided<Integers>> integers{};
  /// A quantized node that has none is in `Mode::int8`.
  std::optional<Decided<Precision>> precision{};
  /// The mean error of each output channel of a layer, which its bias takes back.
  std::optional<Decided<std::vector<double>>> bias_shift{};
  /// The runtime runs the node in the kernel of this one, so it needs no Q/DQ of its own.
  std::optional<Decided<NodeId>> fused_into{};
  /// Why it stays float.
  std::optional<Reason> exclusion{};
  /// No layer depends on it, so calibration may leave it float where it has outliers.
  bool optional = false;

  [[nodiscard]] bool is_quantized() const { return !inputs.empty(); }
  [[nodiscard]] Mode mode() const { return precision ? precision->choice.mode : Mode::int8; }
};

/// Two values get one scale, and so do all that are tied to either. It covers the ranges of those
/// that do not inherit it.
struct Tie {
  ValueId with{};
  /// The value takes the scale and adds nothing to its range, as the output of a Reshape does.
  bool inherits = false;
};

struct ValuePlan {
  /// Why it is quantized where it is produced. Then every use sees the result, graph outputs too.
  std::optional<Reason> output{};
  /// How it is quantized there, and for each reader that has no spec of its own.
  std::optional<Decided<Spec>> spec{};
  std::vector<Decided<Tie>> ties{};
};

/// The plan for the main graph or for one body.
struct GraphPlan {
  std::map<NodeId, NodePlan> nodes{};
  std::map<ValueId, ValuePlan> values{};

  /// These two give an empty entry where there is none.
  [[nodiscard]] const NodePlan& of(NodeId node) const { return entry(nodes, node); }
  [[nodiscard]] const ValuePlan& of(ValueId value) const { return entry(values, value); }

protected:
  template <std::regular Key, std::semiregular Entry>
  static const Entry& entry(const std::map<Key, Entry>& entries, const Key& key) {
    static const Entry none;
    const auto found = entries.find(key);
    return found == entries.end() ? none : found->second;
  }
};

struct Plan : GraphPlan {
  std::map<BodyPath, GraphPlan> bodies{};
  /// The ranges that calibration found, if it has run.
  Ranges ranges{};
  /// For a target with 16-bit floats, the extremes of as many activations as are known.
  Ranges peaks{};

  /// The part for a body, or with an empty path for the main graph.
  [[nodiscard]] const GraphPlan& within(const BodyPath& path) const {
    return path.empty() ? *this : entry(bodies, path);
  }
  [[nodiscard]] GraphPlan& within(const BodyPath& path) {
    return path.empty() ? *this : bodies[path];
  }

  using GraphPlan::of;
  [[nodiscard]] const NodePlan& of(const NodeAt& node) const {
    return within(node.path).of(node.id);
  }
};

} // namespace qfuse
