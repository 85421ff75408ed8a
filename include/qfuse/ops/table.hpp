// What is known of each operator, in one table.
#pragma once

#include "qfuse/graph/op.hpp"
#include "qfuse/pattern/op.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

/// The classes of operators. One may be in several, which `|` joins.
enum class OpClass : std::uint8_t {
  none = 0,
  /// Multiplies its first input by a matrix or a kernel, and so gains most from integers.
  linear = 1,
  /// Moves the elements of its data without changing or comparing them.
  copy = 2,
  /// Gives only elements of its first input, so it can work on that input's integers.
  selection = 4,
  /// What TensorRT compiles into one generated kernel. Relu, Clip and BatchNormalization have their
  /// own.
  pointwise = 8,
  /// Builds or applies a mask, where one rounding step can flip a decision.
  mask = 16,
  pool = 32,
  /// Takes data on every input. Other operators take it on the first, and a linear one also takes
  /// its weight.
  variadic = 64,
};

constexpr OpClass operator|(OpClass a, OpClass b) {
  return static_cast<OpClass>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

struct OpInfo {
  OpClass classes = OpClass::none;
  /// For a linear operator, the input that is its weight.
  std::size_t weight_port = 1;
  /// For a custom linear operator, the axis of the weight along which its output channels lie.
  /// Without one, the weight has a single scale.
  std::optional<std::int64_t> weight_axis{};

  [[nodiscard]] constexpr bool is(OpClass wanted) const {
    return (static_cast<unsigned>(classes) & static_cast<unsigned>(wanted)) != 0;
  }
};

namespace detail {

struct OpRow {
  std::string_view names;
  OpClass classes;
};

inline constexpr auto op_rows = [] {
  using enum OpClass;
  return std::to_array<OpRow>({
      {"Conv|ConvTranspose|Gemm|MatMul", linear},
      {"Flatten|Transpose|Split|Squeeze|Unsqueeze|Identity|Expand|Reshape|Tile|Slice|Gather|"
       "GatherElements|GatherND",
       copy | selection},
      {"Concat", copy | variadic},
      {"ReverseSequence|ScatterElements|ScatterND|OneHot", copy},
      {"DepthToSpace|SpaceToDepth|ReduceMax|ReduceMin", selection},
      {"GlobalMaxPool", pool | selection},
      {"MaxPool|AveragePool|GlobalAveragePool", pool},
      {"Add|Sub|Mul|Div", pointwise | variadic},
      {"Sum|Mean|Einsum|PRelu", variadic},
      {"Pow|BitwiseNot|Cast|Neg|Sqrt|Log|Exp|Floor|Ceil|Round|Sin|Cos|Atan|Erf|Gelu|LeakyRelu|Elu|"
       "Tanh|Sigmoid|Softmax|Softplus|InstanceNormalization|CumSum",
       pointwise},
      {"Min|Max|Equal|Greater|GreaterOrEqual|Less|LessOrEqual|And|Or|Xor|Not|BitwiseAnd|BitwiseOr|"
       "BitwiseXor|BitShift|Abs|Sign|IsNaN|IsInf",
       pointwise | mask},
      {"Where|Unique|NonZero|ArgMin|ArgMax", mask},
  });
}();

/// By the id of a standard operator.
inline constexpr auto standard_classes = [] {
  std::array<OpClass, first_custom_op + 1> classes{};
  for (const OpRow& row : op_rows) {
    for_each_name(row.names,
                  [&](std::string_view name) { classes[standard_op_id(name)] = row.classes; });
  }
  return classes;
}();

/// The standard operators of a class, as the list that `op<>` takes.
template <OpClass Class> consteval auto names_in() {
  constexpr auto list = [] {
    std::pair<std::array<char, 512>, std::size_t> text{};
    for (const OpRow& row : op_rows) {
      if (OpInfo{row.classes}.is(Class)) {
        for (const char next : row.names) {
          text.first[text.second++] = next;
        }
        text.first[text.second++] = '|';
      }
    }
    return text;
  }();
  char names[list.second] = {}; // NOLINT(*-avoid-c-arrays): FixedString is made from one.
  for (std::size_t i = 0; i + 1 < list.second; ++i) {
    names[i] = list.first[i];
  }
  return FixedString(names);
}

} // namespace detail

/// The table of the standard operators, and of those that a user adds.
class OpTable {
public:
  /// Describes a custom operator, or a standard one anew.
  OpTable& add(Op op, OpInfo info) {
    added_.insert(added_.begin(), {op, info});
    return *this;
  }

  [[nodiscard]] OpInfo operator[](Op op) const {
    for (const auto& [known, info] : added_) {
      if (known == op) {
        return info;
      }
    }
    return {detail::standard_classes[detail::OpAccess::id(op)]};
  }

private:
  std::vector<std::pair<Op, OpInfo>> added_;
};

} // namespace qfuse
