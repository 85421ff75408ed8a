// Placement, and quantizing from known ranges: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/quantize/plan.hpp"
#include "qfuse/quantize/range.hpp"
#include "qfuse/quantize/target.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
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
  /// One of the target's `modes()`.
  Mode mode = Mode::int8;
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
template <IsModel M>
Placement place(M model, const Target& target, const PlanOptions& options = {});

/// One line for each decision, under a heading.
template <std::same_as<Placement> P> std::string to_table(const P& placement);

/// {"decisions": [{"node", "op", "decision", "rule", and where they apply "port", "tensor",
/// "with", "type", "spec", "mode", "body"}]}
template <std::same_as<Placement> P> std::string to_json(const P& placement);

/// Fused partitions are boxed, and quantized edges are orange and carry their rule's name.
std::string to_dot(const Placement& placement);

/// Gives each tensor that a placement needs, and `ranges` lacks, an empty range. The nodes around
/// it then stay float.
template <std::same_as<Placement> P> void allow_gaps(Ranges& ranges, const P& placement);

/// The Q/DQ model for a plan. `prepared` is the model that the plan was made for.
template <IsModel M>
Model apply_plan(M prepared, const Plan& plan, const Target& target, const Ranges& ranges);

struct Quantized {
  Model model;
  Plan plan;
  /// The convolutions, products and recurrent layers, with those of bodies that have a plan.
  std::size_t layers = 0;
  /// Those whose two operands are quantized, or whose weights are in a mode that asks no more.
  std::size_t quantized_layers = 0;
  /// If no layer is quantized, the reason.
  std::string warning{};
  /// How many of the quantized layers are in each mode.
  std::map<Mode, std::size_t> layers_by_mode{};
  /// The quantized layers that only store their weights as integers, and compute in float.
  std::size_t stored_layers = 0;
  /// The lookups in quantized embedding tables.
  std::size_t quantized_tables = 0;
};

/// A Q/DQ model for a target. `ranges` needs an entry for each tensor that decides a scale.
template <IsModel M>
Quantized quantize(M model, const Ranges& ranges, const Target& target,
                   const PlanOptions& options = {});

/// Quantizes in modes that need no samples, such as `{.mode = Mode::dynamic}`. If the model is
/// moved in, each float weight is freed as soon as it has been quantized.
template <IsModel M> Quantized quantize(M model, const Target& target, const PlanOptions& options);

} // namespace qfuse
