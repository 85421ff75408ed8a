// Placement: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/plan/plan.hpp"
#include "qfuse/plan/range.hpp"
#include "qfuse/plan/target.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace qfuse {

struct PlanOptions {
  struct NodeMode {
    /// A name or a regular expression, as in `nodes_to_exclude`.
    std::string nodes;
    Mode mode;
  };

  /// Each is a node's whole name or, if none has it, a regular expression that matches from the
  /// start of names. An unnamed node goes by its first output. One that matches nothing is an
  /// error.
  std::vector<std::string> nodes_to_exclude{};
  /// If not empty, only these are quantized, even where the target expects no gain.
  std::vector<std::string> nodes_to_quantize{};
  std::vector<std::string> op_types_to_exclude{};
  /// If not empty, only nodes of these types are quantized.
  std::vector<std::string> op_types_to_quantize{};
  /// The shapes that dynamic inputs will have. They guide decisions, and the model stays dynamic.
  InputShapes shapes{};
  /// One of the target's `modes()`, or one on its ladders. Without a search, as in `place` with no
  /// samples or from stored ranges, `automatic` is `int8`.
  Mode mode = Mode::automatic;
  /// Other modes for some nodes. Of two for one node, the later holds.
  std::vector<NodeMode> node_modes{};
  /// How many weights share a scale in `int4` and `int8_weights`. With 0 the target chooses.
  std::int64_t block_size = 0;
  /// Every entry for nodes is a regular expression, also one that is a node's name, as in ModelOpt.
  bool always_regex = false;
};

/// A model made ready for a target, which still computes the same, and the plan for it.
struct Placement {
  Model model;
  Plan plan;
};

/// Decides where Q/DQ goes. It needs no data.
Placement place(Model model, const Target& target, const PlanOptions& options = {});

/// One line for each decision, under a heading.
std::string to_table(const Placement& placement);

/// {"decisions": [{"node", "op", "decision", "rule", and where they apply "port", "tensor",
/// "with", "type", "spec", "mode", "body"}]}
std::string to_json(const Placement& placement);

/// Fused partitions are boxed, and quantized edges are orange and carry their rule's name.
std::string to_dot(const Placement& placement);

} // namespace qfuse
