// The shapes, and where it matters the numbers, that make the operands of a drawn node fit.
#pragma once

#include "qfuse/verify/numbers.hpp"
#include "qfuse/verify/parameters.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse::detail::drawing {

/// What a value should be, for its reader to be valid. The pattern may overrule it.
struct Wish {
  Shape shape;
  /// If only some numbers are valid, such as axes or scales.
  std::optional<Reals> numbers{};
  /// Real models have a constant here.
  bool is_weight = false;
  ElementType element = ElementType::unknown;
  /// A shape that fits too, for a pattern that wants more axes.
  Shape larger{};
  /// Nothing is known of what the operator takes here.
  bool is_guess = false;
};

inline bool broadcasts(std::string_view op) {
  return is_among(
      op, "Add|Sub|Mul|Div|Pow|Mod|Min|Max|Sum|Mean|And|Or|Xor|Equal|Less|Greater|LessOrEqual|"
          "GreaterOrEqual|Where|BitShift|BitwiseAnd|BitwiseOr|BitwiseXor");
}

/// Keeps the last extents, and adds some in front.
inline Shape with_rank(Shape shape, std::size_t least, std::size_t most, const Dice& dice) {
  while (shape.size() < least) {
    shape.insert(shape.begin(), (dice / shape.size()).one_of({2, 3, 1, 4}));
  }
  shape.erase(shape.begin(),
              shape.end() - static_cast<std::ptrdiff_t>(std::min(most, shape.size())));
  return shape;
}

class OperandWishes {
public:
  /// The parameters must outlive it.
  OperandWishes(const Site& site, Parameters& parameters)
      : dice_(site.dice / "operands"), op_(site.op.name()), parameters_(&parameters) {}

  /// For the operand that the others go by, from the wish for the node's result.
  [[nodiscard]] Wish first(const Wish& result) const {
    Shape shape = result.shape;
    const bool is_image = op_.ends_with("Pool") || op_.starts_with("Conv") ||
                          op_.ends_with("Conv") ||
                          is_among(op_, "InstanceNormalization|LRN|GroupNormalization");
    if (is_among(op_, "DepthToSpace|SpaceToDepth")) {
      return {{with_rank(shape, 1, 1, dice_).front(), 4, 2, 4}};
    }
    if (op_ == "ConstantOfShape") {
      return {{std::ssize(shape)}, as_reals(shape), true};
    }
    if (op_ == "Range") {
      return {{}, Reals{dice_.one_of({0.0, 1.0, -2.0})}, true};
    }
    if (op_ == "Shape" && result.numbers && !result.numbers->empty() &&
        std::ranges::min(*result.numbers) > 0) {
      return {Tensor::list(*result.numbers).to_vector<std::int64_t>()};
    }
    if (op_ == "Squeeze") {
      return {with_ones(std::move(shape))};
    }
    const std::size_t least = is_image ? (shape.size() == 3 ? 3 : 4)
                              : is_among(op_, "Gemm|BatchNormalization|Trilu|Det|EyeLike") ? 2
                              : is_among(op_, "MatMul|Softmax|LogSoftmax|Concat|Split|Slice|Gather|"
                                              "Pad|TopK|LayerNormalization|RMSNormalization")
                                  ? 1
                                  : 0;
    const bool keeps = is_among(op_, "Identity|Cast");
    return {with_rank(std::move(shape), least, is_among(op_, "Gemm|EyeLike") ? 2 : 5, dice_),
            keeps ? result.numbers : std::nullopt, result.is_weight};
  }

  /// For a later operand. `name` is its schema's, in lower case, and `before` the shape of the
  /// operand before it.
  [[nodiscard]] Wish other(std::size_t port, const std::string& name, const Shape& before,
                           bool is_constant) const {
    const Shape& data = parameters_->data;
    const Dice dice = dice_ / port;
    if (is_among(name, "axes|shape|starts|ends|steps|pads|repeats|scales|sizes|split") ||
        (name == "k" && op_ == "TopK")) {
      const Reals& numbers = parameters_->numbers(name);
      return {{std::ssize(numbers)}, numbers, true};
    }
    if (is_among(name, "min|max|value|ratio|training_mode|axis|k") && op_ != "Attention") {
      return {{}, parameters_->numbers(name), true};
    }
    if (is_among(name, "roi|limit|delta")) {
      return name == "roi" ? Wish{{0}, Reals{}, true}
                           : Wish{{}, Reals{name == "limit" ? 4 : dice.one_of({1.0, 2.0})}, true};
    }
    if (name.ends_with("_scale") || name.ends_with("zero_point")) {
      const bool per_axis = op_.ends_with("uantizeLinear") && parameters_->is_set("axis");
      return among(per_axis ? Shape{data[parameters_->axis()]} : Shape{}, dice,
                   name.ends_with("_scale") ? Reals{0.25, 0.02, 1, 0.1} : Reals{0, 0, 3, 100});
    }
    if (op_.starts_with("Conv") || op_ == "QLinearConv") {
      return {convolution_operand(name == "b"), {}, true};
    }
    if (op_.ends_with("Normalization")) {
      return normalization_operand(name, before);
    }
    if (op_ == "Gemm" || op_.find("MatMul") != std::string_view::npos || op_ == "Einsum") {
      Wish wish{product_operand(port, before), {}, dice.coin()};
      wish.larger = data;
      wish.larger.resize(data.size() - std::min(data.size(), wish.shape.size()));
      wish.larger.insert(wish.larger.end(), wish.shape.begin(), wish.shape.end());
      return wish;
    }
    if (name == "indices") {
      return indices();
    }
    if (op_ == "Concat") {
      Shape shape = data;
      shape[parameters_->axis()] =
          dice.usually({shape[parameters_->axis()], std::int64_t{1}, std::int64_t{2}});
      return {shape};
    }
    if (name == "updates") {
      return {op_ != "ScatterND" ? before
              : data.empty()     ? data
                                 : left_padded({data.begin() + 1, data.end()}, data.size())};
    }
    return {broadcasting(data, dice, is_constant),
            {},
            op_ == "PRelu",
            {},
            data,
            !broadcasts(op_) && !is_among(op_, "PRelu|CastLike")};
  }

  /// Numbers for a shape, from a short list.
  static Wish among(Shape shape, const Dice& dice, const Reals& list) {
    Reals numbers(static_cast<std::size_t>(element_count(shape).value_or(0)));
    const std::size_t first = (dice / "numbers").below(list.size());
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] = list[(first + i) % list.size()];
    }
    return {std::move(shape), std::move(numbers), true};
  }

private:
  [[nodiscard]] Shape with_ones(Shape shape) const {
    shape = with_rank(std::move(shape), 0, 3, dice_);
    for (int i = (dice_ / "ones").below(2); i >= 0; --i) {
      shape.insert(shape.begin() + (dice_ / "one" / i).below(std::ssize(shape) + 1), 1);
    }
    for (const std::int64_t axis :
         parameters_->is_given("axes") ? parameters_->integers("axes") : Ints{}) {
      shape[static_cast<std::size_t>(normal_axis(axis, std::ssize(shape)).value_or(0))] = 1;
    }
    return shape;
  }

  [[nodiscard]] Shape convolution_operand(bool is_bias) const {
    const Shape& data = parameters_->data;
    const std::int64_t group = parameters_->integer("group", 1);
    if (data.size() < 3 || group < 1) {
      throw DeadEnd{};
    }
    const std::int64_t each =
        (dice_ / "channels")
            .usually({data[1] / group, std::int64_t{1}, std::int64_t{2}, std::int64_t{3}});
    Shape shape =
        op_ == "ConvTranspose" ? Shape{data[1], each} : Shape{each * group, data[1] / group};
    const Ints kernel = parameters_->integers("kernel_shape");
    shape.insert(shape.end(), kernel.begin(), kernel.end());
    return is_bias ? Shape{each * group} : shape;
  }

  [[nodiscard]] Wish normalization_operand(const std::string& name, const Shape& before) const {
    const Shape& data = parameters_->data;
    if (is_among(op_, "LayerNormalization|RMSNormalization")) {
      return {
          name == "scale"
              ? Shape(data.begin() + static_cast<std::ptrdiff_t>(parameters_->axis()), data.end())
              : before,
          {},
          true};
    }
    const Shape channels{data.size() > 1 ? data[1] : 1};
    return name.ends_with("var") ? among(channels, dice_ / name, {1, 0.25, 4, 1e-4})
                                 : Wish{channels, {}, true};
  }

  [[nodiscard]] Shape product_operand(std::size_t port, const Shape& before) const {
    const Shape& data = parameters_->data;
    if (data.empty() || (op_ == "Gemm" && (data.size() != 2 || before.size() != 2))) {
      throw DeadEnd{};
    }
    const bool turns_first = parameters_->integer("transA", 0) != 0;
    const bool turns_second = parameters_->integer("transB", 0) != 0;
    if (op_ == "Gemm" && port == 2) {
      const Shape result{data[turns_first ? 1 : 0], before[turns_second ? 0 : 1]};
      return (dice_ / "bias").rarely() ? broadcasting(result, dice_ / port, true)
                                       : Shape{result.back()};
    }
    const std::int64_t depth = turns_first ? data.front() : data.back();
    const std::int64_t width =
        (dice_ / "width").one_of({depth, std::int64_t{2}, std::int64_t{3}, std::int64_t{1}});
    const int way = op_ == "MatMul" ? (dice_ / "batch").rarely_below(4) : 0;
    if (way < 2) {
      return way == 1 ? Shape{depth} : turns_second ? Shape{width, depth} : Shape{depth, width};
    }
    const Shape batch(data.begin(), data.end() - std::min<std::ptrdiff_t>(2, std::ssize(data)));
    Shape shape =
        way == 2 ? batch : with_rank(broadcasting(batch, dice_ / port, false), 1, 3, dice_);
    shape.insert(shape.end(), {depth, width});
    return shape;
  }

  [[nodiscard]] Wish indices() const {
    const Shape& data = parameters_->data;
    const std::size_t axis = parameters_->axis();
    Shape shape = op_ == "Gather"       ? dice_.one_of<Shape>({{}, {1}, {2}, {2, 2}})
                  : op_.ends_with("ND") ? Shape{1, 1}
                                        : data;
    if (op_.starts_with("Scatter") && op_ != "ScatterND") {
      shape[axis] = 1;
    }
    return among(std::move(shape), dice_,
                 {0, static_cast<double>(data[axis] - 1), data[axis] > 1 ? 1.0 : 0.0, -1});
  }

  Dice dice_;
  std::string_view op_;
  Parameters* parameters_;
};

} // namespace qfuse::detail::drawing
