// Classes of ONNX operators, as patterns. Structs keep their long lists out of error messages.
#pragma once

#include "qfuse/pattern/match.hpp"

namespace qfuse::pattern {

/// Multiplies by a matrix or a kernel, and so gains most from integers.
struct linear_op : op<"Conv|ConvTranspose|Gemm|MatMul"> {};

/// Moves the elements of its data without changing them.
struct copy_op
    : op<"Flatten|Transpose|Concat|Split|Squeeze|Unsqueeze|Identity|Expand|ReverseSequence|Reshape|"
         "Tile|Slice|Gather|GatherElements|GatherND|ScatterElements|ScatterND|OneHot"> {};

/// What TensorRT compiles into one generated kernel. Relu, Clip and BatchNormalization have their
/// own.
struct pointwise_op
    : op<"Add|Sub|Mul|Div|Pow|Min|Max|Equal|Greater|GreaterOrEqual|Less|LessOrEqual|And|Or|Xor|Not|"
         "BitwiseAnd|BitwiseOr|BitwiseXor|BitwiseNot|BitShift|Cast|Neg|Abs|Sign|Sqrt|Log|Exp|Floor|"
         "Ceil|Round|Sin|Cos|Atan|IsNaN|IsInf|Erf|Gelu|LeakyRelu|Elu|Tanh|Sigmoid|Softmax|Softplus|"
         "InstanceNormalization|CumSum"> {};

/// Builds or applies a mask, where one rounding step can flip a decision. Never a reason for Q/DQ.
struct mask_op : op<"Not|And|Or|Xor|BitwiseAnd|BitwiseOr|BitwiseXor|BitShift|Equal|Greater|"
                    "GreaterOrEqual|Less|LessOrEqual|IsNaN|IsInf|Sign|Abs|Where|Unique|NonZero|"
                    "Min|Max|ArgMin|ArgMax"> {};

struct pool_op : op<"MaxPool|AveragePool|GlobalAveragePool|GlobalMaxPool"> {};

} // namespace qfuse::pattern

namespace qfuse::detail {

/// What makes the factor in x * gate, as in squeeze-and-excitation.
using gate_op = pattern::op<"Sigmoid|HardSigmoid">;

} // namespace qfuse::detail
