// Refuses modes and operator types that make no sense for a target or a model.
#pragma once

#include "qfuse/plan/placement.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail {

QFUSE_INLINE void check_op_type(const std::vector<Node>& nodes, const std::string& type) {
  const std::vector<std::string> one = {type};
  if (standard_op_id(type) != 0 ||
      std::any_of(nodes.begin(), nodes.end(), [&](Node node) { return has_type(node, one); })) {
    return;
  }
  const auto* const alike =
      std::find_if(standard_ops.begin(), standard_ops.end(), [&](std::string_view known) {
        return std::equal(
            known.begin(), known.end(), type.begin(), type.end(),
            [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); });
      });
  throw OptionError(
      in_quotes(type) + " is no operator of ONNX or of this model" +
      (alike == standard_ops.end() ? "" : "; did you mean " + in_quotes(*alike) + "?"));
}

inline void check_mode(const Target& target, Mode mode) {
  std::string list;
  for (std::size_t index = 0; index < mode_names.size(); ++index) {
    const auto known = static_cast<Mode>(index);
    if (known == Mode::automatic || target.ladders.has(known) ||
        std::ranges::count(target.modes(), known) != 0) {
      if (known == mode) {
        return;
      }
      if (known != Mode::floating) {
        append_item(list, to_string(known));
      }
    }
  }
  throw OptionError("target " + in_quotes(target.name()) + " has no mode " +
                    in_quotes(to_string(mode)) + "; it has " + list);
}

QFUSE_INLINE void check_modes(const Target& target, const PlanOptions& options) {
  check_mode(target, options.mode);
  bool has_blocks = is_weight_only(options.mode) ||
                    (options.mode == Mode::automatic && target.ladders.has(Mode::int8_weights));
  for (const auto& [nodes, mode] : options.node_modes) {
    if (mode == Mode::automatic) {
      throw OptionError("'auto' chooses for the whole model, so " + in_quotes(nodes) +
                        " cannot have it as its own mode");
    }
    check_mode(target, mode);
    has_blocks = has_blocks || is_weight_only(mode);
  }
  if (options.block_size < 0 || options.block_size > (1 << 30)) {
    throw OptionError("the block size " + std::to_string(options.block_size) + " is out of range");
  }
  if (options.block_size != 0 && !has_blocks) {
    throw OptionError("a block size applies only to the modes int4 and int8-weights");
  }
}

} // namespace qfuse::detail
