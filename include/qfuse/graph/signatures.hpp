// How many inputs and outputs ONNX's standard operators have, in any opset up to 27. A test
// compares the table with the linked onnx.
#pragma once

#include "qfuse/graph/standard_ops.hpp"

#include <array>
#include <cstdint>
#include <initializer_list>

namespace qfuse::detail {

struct OpSignature {
  static constexpr std::uint8_t many = 255;

  const char* op = nullptr;
  /// The first opset that has the operator.
  std::uint8_t since = 1;
  std::uint8_t least_inputs = 1;
  std::uint8_t most_inputs = 1;
  std::uint8_t most_outputs = 1;
  /// The opset at which some of its attributes became inputs, or 0.
  std::uint8_t parameters_since = 0;
};

/// By the id of an operator. Those that are not listed have the defaults.
inline constexpr auto standard_signatures = [] {
  constexpr std::uint8_t many = OpSignature::many;
  // clang-format off
  const std::initializer_list<OpSignature> rows = {
      {"Acos", 7}, {"Acosh", 9}, {"Add", 1, 2, 2}, {"AffineGrid", 20, 2, 2}, {"And", 1, 2, 2},
      {"Asin", 7}, {"Asinh", 9}, {"Atan", 7}, {"Atanh", 9}, {"Attention", 23, 3, 7, 4},
      {"BatchNormalization", 1, 5, 5, 5}, {"Bernoulli", 15}, {"BitCast", 26},
      {"BitShift", 11, 2, 2}, {"BitwiseAnd", 18, 2, 2}, {"BitwiseNot", 18}, {"BitwiseOr", 18, 2, 2},
      {"BitwiseXor", 18, 2, 2}, {"BlackmanWindow", 17}, {"CastLike", 15, 2, 2},
      {"CausalConvWithState", 27, 2, 4, 2}, {"Celu", 12}, {"CenterCropPad", 18, 2, 2},
      {"Clip", 1, 1, 3, 1, 11}, {"Col2Im", 18, 3, 3}, {"Compress", 9, 2, 2}, {"Concat", 1, 1, many},
      {"ConcatFromSequence", 11}, {"Constant", 1, 0, 0}, {"ConstantOfShape", 9}, {"Conv", 1, 2, 3},
      {"ConvInteger", 10, 2, 4}, {"ConvTranspose", 1, 2, 3}, {"Cos", 7}, {"Cosh", 9},
      {"CumProd", 26, 2, 2}, {"CumSum", 11, 2, 2}, {"DFT", 17, 1, 3, 1, 20},
      {"DeformConv", 19, 3, 5}, {"DequantizeLinear", 10, 2, 3}, {"Det", 11}, {"Div", 1, 2, 2},
      {"Dropout", 1, 1, 3, 2, 12}, {"DynamicQuantizeLinear", 11, 1, 1, 3}, {"Einsum", 12, 1, many},
      {"Equal", 1, 2, 2}, {"Erf", 9}, {"Expand", 8, 2, 2}, {"EyeLike", 9}, {"GRU", 1, 3, 6, 2},
      {"Gather", 1, 2, 2}, {"GatherElements", 11, 2, 2}, {"GatherND", 11, 2, 2}, {"Gelu", 20},
      {"Gemm", 1, 2, 3}, {"Greater", 1, 2, 2}, {"GreaterOrEqual", 12, 2, 2},
      {"GridSample", 16, 2, 2}, {"GroupNormalization", 18, 3, 3}, {"HammingWindow", 17},
      {"HannWindow", 17}, {"HardSwish", 14}, {"If", 1, 1, 1, many}, {"ImageDecoder", 20},
      {"InstanceNormalization", 1, 3, 3}, {"IsInf", 10}, {"IsNaN", 9}, {"LSTM", 1, 3, 8, 3},
      {"LayerNormalization", 17, 2, 3, 3}, {"Less", 1, 2, 2}, {"LessOrEqual", 12, 2, 2},
      {"LinearAttention", 27, 3, 6, 2}, {"Loop", 1, 2, many, many}, {"MatMul", 1, 2, 2},
      {"MatMulInteger", 10, 2, 4}, {"Max", 1, 1, many}, {"MaxPool", 1, 1, 1, 2},
      {"MaxRoiPool", 1, 2, 2}, {"MaxUnpool", 9, 2, 3}, {"Mean", 1, 1, many},
      {"MeanVarianceNormalization", 9}, {"MelWeightMatrix", 17, 5, 5}, {"Min", 1, 1, many},
      {"Mish", 18}, {"Mod", 10, 2, 2}, {"Mul", 1, 2, 2}, {"Multinomial", 7},
      {"NegativeLogLikelihoodLoss", 12, 2, 3}, {"NonMaxSuppression", 10, 2, 5}, {"NonZero", 9},
      {"OneHot", 9, 3, 3}, {"Optional", 15, 0}, {"OptionalGetElement", 15},
      {"OptionalHasElement", 15, 0}, {"Or", 1, 2, 2}, {"PRelu", 1, 2, 2}, {"Pad", 1, 1, 4, 1, 11},
      {"Pow", 1, 2, 2}, {"QLinearConv", 10, 8, 9}, {"QLinearMatMul", 10, 8, 8},
      {"QuantizeLinear", 10, 2, 3}, {"RMSNormalization", 23, 2, 2}, {"RNN", 1, 3, 6, 2},
      {"RandomNormal", 1, 0, 0}, {"RandomUniform", 1, 0, 0}, {"Range", 11, 3, 3},
      {"ReduceL1", 1, 1, 2, 1, 18}, {"ReduceL2", 1, 1, 2, 1, 18}, {"ReduceLogSum", 1, 1, 2, 1, 18},
      {"ReduceLogSumExp", 1, 1, 2, 1, 18}, {"ReduceMax", 1, 1, 2, 1, 18},
      {"ReduceMean", 1, 1, 2, 1, 18}, {"ReduceMin", 1, 1, 2, 1, 18}, {"ReduceProd", 1, 1, 2, 1, 18},
      {"ReduceSum", 1, 1, 2, 1, 13}, {"ReduceSumSquare", 1, 1, 2, 1, 18}, {"RegexFullMatch", 20},
      {"Reshape", 1, 1, 2, 1, 5}, {"Resize", 10, 1, 4}, {"ReverseSequence", 10, 2, 2},
      {"RoiAlign", 10, 3, 3}, {"RotaryEmbedding", 23, 3, 4}, {"Round", 11}, {"STFT", 17, 2, 4},
      {"Scan", 8, 1, many, many}, {"Scatter", 9, 3, 3}, {"ScatterElements", 11, 3, 3},
      {"ScatterND", 11, 3, 3}, {"SequenceAt", 11, 2, 2}, {"SequenceConstruct", 11, 1, many},
      {"SequenceEmpty", 11, 0, 0}, {"SequenceErase", 11, 1, 2}, {"SequenceInsert", 11, 2, 3},
      {"SequenceLength", 11}, {"SequenceMap", 17, 1, many, many}, {"Shrink", 9}, {"Sign", 9},
      {"Sin", 7}, {"Sinh", 9}, {"Slice", 1, 1, 5, 1, 10}, {"SoftmaxCrossEntropyLoss", 12, 2, 3, 2},
      {"Split", 1, 1, 2, many, 13}, {"SplitToSequence", 11, 1, 2}, {"Squeeze", 1, 1, 2, 1, 13},
      {"StringConcat", 20, 2, 2}, {"StringNormalizer", 10}, {"StringSplit", 20, 1, 1, 2},
      {"Sub", 1, 2, 2}, {"Sum", 1, 1, many}, {"Swish", 24}, {"Tan", 7}, {"TensorScatter", 24, 2, 3},
      {"TfIdfVectorizer", 9}, {"ThresholdedRelu", 10}, {"Tile", 1, 2, 3}, {"TopK", 1, 1, 2, 2, 10},
      {"Trilu", 14, 1, 2}, {"Unique", 11, 1, 1, 4}, {"Unsqueeze", 1, 1, 2, 1, 13},
      {"Upsample", 1, 1, 2, 1, 9}, {"Where", 9, 3, 3}, {"Xor", 1, 2, 2},
  };
  // clang-format on
  std::array<OpSignature, first_custom_op + 1> all{};
  for (const OpSignature& row : rows) {
    all[standard_op_id(row.op)] = row;
  }
  all[first_custom_op] = {nullptr, 0, 0, many, many};
  return all;
}();

} // namespace qfuse::detail
