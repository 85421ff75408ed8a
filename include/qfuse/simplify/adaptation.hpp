// How an operator changes when a Transpose moves from its operands to its results:
// f(Transpose(x, perm)) = Transpose(g(x), result_perm). Axis a of f is axis perm[a] of g.
#pragma once

#include "qfuse/ops/operands.hpp"
#include "qfuse/pattern/match.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail::layout {

using pattern::op;

/// Of one tensor. Any further inputs are scalars.
struct elementwise
    : op<"Abs|Acos|Acosh|Asin|Asinh|Atan|Atanh|BitwiseNot|Cast|Ceil|Celu|Clip|Cos|Cosh|Elu|Erf|Exp|"
         "Floor|Gelu|HardSigmoid|HardSwish|Identity|IsInf|IsNaN|LeakyRelu|Log|Mish|Neg|Not|"
         "Reciprocal|Relu|Round|Selu|Shrink|Sigmoid|Sign|Sin|Sinh|Softplus|Softsign|Sqrt|Swish|Tan|"
         "Tanh|ThresholdedRelu"> {};

struct broadcasting
    : op<"Add|And|BitShift|BitwiseAnd|BitwiseOr|BitwiseXor|Div|Equal|Greater|GreaterOrEqual|Less|"
         "LessOrEqual|Max|Mean|Min|Mod|Mul|Or|PRelu|Pow|Sub|Sum|Where|Xor"> {};

struct reducing : op<"ReduceL1|ReduceL2|ReduceLogSum|ReduceLogSumExp|ReduceMax|ReduceMean|"
                     "ReduceMin|ReduceProd|ReduceSum|ReduceSumSquare"> {};

/// What makes g of f.
struct Adaptation {
  /// The inputs that change their layout, in rising order.
  std::vector<std::size_t> ports;
  Ints result_perm;
  Attributes attributes{};
  /// New constant inputs, by port.
  std::vector<std::pair<std::size_t, Tensor>> lists{};
};

/// Works out the adaptation of one node. Each step says whether it could.
class Adapter {
public:
  /// Nothing if the node is a barrier.
  static std::optional<Adaptation> adapt(Node node, const Ints& perm) {
    Adapter adapter(node, perm);
    // Before opset 7, broadcasting had other rules.
    const bool adapted = node && node.opset() >= 7 && adapter.by_operator() && adapter.types_fit();
    return adapted ? std::optional(std::move(adapter.result_)) : std::nullopt;
  }

private:
  Adapter(Node node, const Ints& perm)
      : node_(node), perm_(perm), rank_(std::ssize(perm)), result_{{0}, perm} {}

  bool by_operator() {
    if (match<elementwise>(node_)) {
      return true;
    }
    if (match<broadcasting>(node_)) {
      return broadcasts(every(0, 1));
    }
    if (match<reducing>(node_)) {
      return reduction();
    }
    if (node_.is("Softmax") || node_.is("LogSoftmax")) {
      return node_.opset() >= 13 && move_axis(-1);
    }
    if (node_.is("QuantizeLinear") || node_.is("DequantizeLinear")) {
      return quantization();
    }
    if (node_.is("Concat")) {
      result_.ports = every(0, 1);
      return move_axis(1);
    }
    return node_.is("Split")    ? move_axis(0)
           : node_.is("Slice")  ? slice()
           : node_.is("Pad")    ? pad()
           : node_.is("Tile")   ? reorder(1)
           : node_.is("Resize") ? resize()
                                : integer_operator();
  }

  bool integer_operator() {
    if (node_.is("com.microsoft::QLinearAdd") || node_.is("com.microsoft::QLinearMul")) {
      return broadcasts({0, 3});
    }
    if (node_.is("com.microsoft::QLinearConcat")) {
      result_.ports = every(2, 3);
      return move_axis(1);
    }
    if (node_.is("com.microsoft::QLinearSoftmax")) {
      return node_.attribute<std::int64_t>("opset", 0) >= 13 && move_axis(-1);
    }
    return node_.is("com.microsoft::QLinearSigmoid") || node_.is("com.microsoft::QLinearLeakyRelu");
  }

  [[nodiscard]] std::vector<std::size_t> every(std::size_t first, std::size_t step) const {
    std::vector<std::size_t> ports;
    for (std::size_t port = first; port < node_.input_count(); port += step) {
      ports.push_back(port);
    }
    return ports;
  }

  /// A constant may have fewer axes, since it is padded and permuted here and now.
  [[nodiscard]] bool types_fit() const {
    const auto fits = [this](std::size_t port) {
      const Value operand = node_.input(port);
      return operand.constant() != nullptr
                 ? is_numeric(operand.element_type()) && operand.rank() <= rank_
                 : operand.rank() == rank_;
    };
    const auto typed = [this](Value result) {
      return result.element_type() != ElementType::unknown &&
             result.rank() == std::ssize(result_.result_perm);
    };
    const std::vector<Value> results = node_.outputs();
    return !result_.ports.empty() &&
           std::all_of(result_.ports.begin(), result_.ports.end(), fits) &&
           std::all_of(results.begin(), results.end(), typed);
  }

  /// A single number of lower rank is the same in every layout.
  bool broadcasts(std::vector<std::size_t> ports) {
    std::erase_if(ports, [this](std::size_t port) {
      const Value operand = node_.input(port);
      return operand.shape() && operand.rank() < rank_ && all_equal(*operand.shape(), 1);
    });
    result_.ports = std::move(ports);
    return true;
  }

  bool move_axis(std::int64_t unset) {
    const auto axis = normal_axis(node_.attribute<std::int64_t>("axis", unset), rank_);
    if (axis) {
      result_.attributes.emplace_back("axis", perm_[*axis]);
    }
    return axis.has_value();
  }

  [[nodiscard]] std::optional<Ints> moved(const std::optional<Ints>& axes) const {
    const auto normal = normal_axes(axes, rank_);
    return normal ? std::optional(permuted(perm_, *normal)) : std::nullopt;
  }

  bool set_list(std::string_view name, std::size_t port, bool as_input, std::optional<Ints> list,
                ElementType type = ElementType::int64) {
    if (list && as_input) {
      result_.lists.emplace_back(port, Tensor::list(*list).cast(type));
    } else if (list) {
      result_.attributes.emplace_back(name, *list);
    }
    return list.has_value();
  }

  /// A constant input with one number for each axis.
  bool reorder(std::size_t port) {
    const Tensor* list = node_.input(port).constant();
    if (list == nullptr || list->shape() != Shape{rank_} || !is_numeric(list->element_type())) {
      return false;
    }
    const Tensor reordered = Tensor::list(permuted(list->to_vector<double>(), inverse(perm_)));
    result_.lists.emplace_back(port, reordered.cast(list->element_type()));
    return true;
  }

  bool quantization() {
    const Value scale = node_.input(1);
    return node_.attribute<std::int64_t>("block_size", 0) == 0 &&
           (scale.rank() == 0 || (scale.rank() == 1 && (node_.opset() < 13 || move_axis(1))));
  }

  bool reduction() {
    auto axes = moved(reduced_axes(node_));
    if (!axes || axes->empty()) {
      return axes.has_value();
    }
    std::sort(axes->begin(), axes->end());
    if (node_.attribute<std::int64_t>("keepdims", 1) == 0) {
      std::erase_if(result_.result_perm, [&](std::int64_t axis) { return contains(*axes, axis); });
      for (std::int64_t& axis : result_.result_perm) {
        axis -= std::lower_bound(axes->begin(), axes->end(), axis) - axes->begin();
      }
    }
    return set_list("axes", 1, takes_axes_as_input(node_.op(), node_.opset()), axes);
  }

  bool slice() {
    const bool inputs = node_.opset() >= 10;
    const std::int64_t count =
        inputs ? node_.input(1).extent(0) : std::ssize(node_.attribute<Ints>("starts", {}));
    const ElementType type = inputs ? node_.input(1).element_type() : ElementType::int64;
    return count > 0 && count <= rank_ && is_numeric(type) &&
           set_list("axes", 3, inputs, moved(list_operand(node_, "axes", 3, consecutive(count))),
                    type);
  }

  /// With `axes`, Pad and Resize pass only in the forms that `spell_out_axes` can take them out of.
  bool pad() {
    if (node_.input(3)) {
      return node_.input(1).constant() != nullptr &&
             set_list("axes", 3, true, moved(list_operand(node_, "axes", 3)));
    }
    Ints order = inverse(perm_);
    for (std::int64_t axis = 0; axis < rank_; ++axis) {
      order.push_back(order[axis] + rank_);
    }
    const auto pads = list_operand(node_, "pads", 1);
    return pads && pads->size() == order.size() &&
           set_list("pads", 1, node_.opset() >= 11, permuted(*pads, order));
  }

  bool resize() {
    const auto mode = node_.attribute<std::string>("mode", "nearest");
    const std::size_t port = node_.input(3) ? 3 : 2;
    if (node_.opset() < 11 || node_.attribute<std::int64_t>("antialias", 0) != 0 ||
        node_.attribute<std::string>("coordinate_transformation_mode", "") ==
            "tf_crop_and_resize") {
      return false;
    }
    if (const auto* axes = node_.attribute<Ints>("axes")) {
      return mode == "nearest" && port == 2 && !node_.input(1) &&
             node_.input(2).constant() != nullptr && set_list("axes", 0, false, moved(*axes));
    }
    if (!reorder(port)) {
      return false;
    }
    // ONNX Runtime interpolates only between the pixels of NCHW and NHWC.
    const auto untouched = [&](std::size_t new_axis) {
      const auto wanted = port == 2 ? 1 : node_.input(0).extent(inverse(perm_)[new_axis]);
      return result_.lists.back().second.at<double>(new_axis) == static_cast<double>(wanted);
    };
    return mode == "nearest" ||
           (mode == "linear" && rank_ == 4 && untouched(0) && (untouched(1) || untouched(3)) &&
            node_.attribute<std::string>("keep_aspect_ratio_policy", "stretch") == "stretch");
  }

  Node node_;
  const Ints& perm_;
  std::int64_t rank_;
  Adaptation result_;
};

} // namespace qfuse::detail::layout
