// The precisions that a target has for each kind of node, and what each costs.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/table.hpp"
#include "qfuse/plan/mode.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace qfuse {

enum class NodeKind : std::uint8_t {
  convolution,
  depthwise,  ///< A Conv each of whose groups reads one channel.
  transposed, ///< ConvTranspose.
  product,    ///< MatMul, Gemm, and a linear operator of your own.
  recurrent,  ///< LSTM, GRU and RNN.
  table,      ///< A Gather from a constant.
  movement,   ///< An operator that only moves or selects numbers.
  arithmetic, ///< Any other.
};

/// The time that a node takes for each of these, in any one unit.
struct Rates {
  double call = 0;
  /// A multiply-add of a layer, or a number that another node handles.
  double term = 0;
  double weight = 0;
  /// A number that a layer reads, counted once for each place of a kernel that covers it.
  double input = 0;
  double output = 0;
  /// A number that goes into or out of the layout in which this kernel wants its tensors.
  double layout = 0;
  /// A pixel of a convolution's result.
  double pixel = 0;
  /// What a term takes in addition where a convolution's channels are no multiple of 16.
  double ragged_term = 0;
};

/// One precision of a ladder.
struct Rung {
  Mode mode = Mode::int8;
  Rates time{.term = 1};
  /// For each weight.
  double bytes = 1;
  /// As in `Precision`.
  bool stored_only = false;
  /// If not, a node is on this rung only where the user or the rules have put it.
  bool searched = true;
};

/// From the least accurate rung to the most.
using Ladder = std::vector<Rung>;

/// The last resort of a ladder that does not list float. It is taken to be very slow.
inline constexpr Rung float_rung{.mode = Mode::floating, .time = {.term = 100}, .bytes = 4};

class Ladders {
public:
  /// From float to integers, or back.
  Rates conversion{};
  /// Among which a budget of bytes chooses for `Mode::int4`, the largest first.
  std::vector<std::int64_t> block_sizes{};
  /// A budget of bytes may give a static layer 4-bit weights, with a scale for each channel.
  bool four_bit_channels = false;

  /// The same ladder for every kind of node.
  explicit Ladders(const Ladder& ladder = {{Mode::int8}, {Mode::floating, {.term = 4}, 4}}) {
    for (std::size_t kind = 0; kind < ladders_.size(); ++kind) {
      set(static_cast<NodeKind>(kind), ladder);
    }
  }

  Ladders& set(NodeKind kind, Ladder ladder) {
    if (ladder.empty() || ladder.back().mode != Mode::floating) {
      ladder.push_back(float_rung);
    }
    ladders_.at(static_cast<std::size_t>(kind)) = std::move(ladder);
    return *this;
  }

  /// Its last rung is float.
  [[nodiscard]] const Ladder& operator[](NodeKind kind) const {
    return ladders_.at(static_cast<std::size_t>(kind));
  }

  [[nodiscard]] bool has(Mode mode) const {
    return std::ranges::any_of(ladders_, [mode](const Ladder& ladder) {
      return std::ranges::count(ladder, mode, &Rung::mode) != 0;
    });
  }

private:
  std::array<Ladder, static_cast<std::size_t>(NodeKind::arithmetic) + 1> ladders_;
};

namespace detail {

inline NodeKind kind_of(Node node, const OpTable& operators) {
  if (node.is("Conv")) {
    const LinearLayer layer(node);
    return layer.groups() > 1 && layer.inputs() == 1 ? NodeKind::depthwise : NodeKind::convolution;
  }
  const OpInfo info = operators[node.op()];
  return node.is("ConvTranspose")                                   ? NodeKind::transposed
         : info.is(OpClass::linear)                                 ? NodeKind::product
         : is_recurrent(node)                                       ? NodeKind::recurrent
         : node.is("Gather") && node.input(0).constant() != nullptr ? NodeKind::table
         : info.is(OpClass::copy) || info.is(OpClass::selection)    ? NodeKind::movement
                                                                    : NodeKind::arithmetic;
}

/// Null if the ladder lacks the mode.
inline const Rung* find_rung(const Ladder& ladder, Mode mode, bool stored_only = false) {
  const Rung* found = nullptr;
  for (const Rung& rung : ladder) {
    if (rung.mode == mode && (found == nullptr || rung.stored_only == stored_only)) {
      found = &rung;
    }
  }
  return found;
}

} // namespace detail
} // namespace qfuse
