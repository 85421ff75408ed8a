// Small networks of the usual blocks, at sizes that a seed decides.
#pragma once

#include <qfuse/qfuse.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

namespace networks {

using namespace qfuse;

class Builder {
public:
  Builder(Editor& edit, unsigned seed) : edit_(&edit), random_(seed) {}

  std::int64_t one_of(std::initializer_list<std::int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  Value weight(const Shape& shape, std::int64_t depth) {
    std::normal_distribution<float> normal(0, 1 / std::sqrt(static_cast<float>(depth)));
    std::vector<float> numbers(static_cast<std::size_t>(detail::element_count(shape).value_or(0)));
    std::ranges::generate(numbers, [&] { return normal(random_); });
    return edit_->add_constant({shape, std::move(numbers)});
  }

  Value conv(Value x, std::int64_t in, std::int64_t out, std::int64_t side,
             std::int64_t groups = 1) {
    const std::int64_t depth = in / groups * side * side;
    return edit_->add("Conv", {x, weight({out, in / groups, side, side}, depth), weight({out}, 16)},
                      {{"group", groups}, {"pads", Ints(4, side / 2)}});
  }

  /// Relu, SiLU or HardSwish.
  Value activation(Value x, std::int64_t kind) {
    return kind == 0
               ? edit_->add("Relu", {x})
               : edit_->add("Mul",
                            {x, edit_->add(kind == 1 ? Op("Sigmoid") : Op("HardSigmoid"), {x})});
  }

  Value excite(Value x, std::int64_t channels) {
    const Value few = conv(edit_->add("GlobalAveragePool", {x}), channels, channels / 4, 1);
    const Value gate = conv(activation(few, 0), channels / 4, channels, 1);
    return edit_->add("Mul", {x, edit_->add("HardSigmoid", {gate})});
  }

  /// Each row over its largest size.
  Value by_peaks(Value x) {
    const Value peaks = edit_->add("ReduceMax", {edit_->add("Abs", {x})}, {{"axes", Ints{-1}}});
    return edit_->add("Mul", {x, edit_->add("Reciprocal", {peaks})});
  }

  Value shuffle(Value x, std::int64_t channels, std::int64_t side) {
    const auto reshape = [&](Value value, const Ints& shape) {
      return edit_->add("Reshape", {value, edit_->add_constant(Tensor::list(shape))});
    };
    const Value halves = reshape(x, {1, 2, channels / 2, side * side});
    return reshape(edit_->add("Transpose", {halves}, {{"perm", Ints{0, 2, 1, 3}}}),
                   {1, channels, side, side});
  }

private:
  Editor* edit_;
  std::mt19937 random_;
};

inline void finish(Editor& edit, Value result, const Shape& shape) {
  edit.rename(result, "y");
  edit.set_type(result, {ElementType::float32, shape});
  edit.add_output(result);
}

/// A stem and three blocks: plain, separable or inverted, perhaps gated, shuffled, residual or
/// pooled.
inline Model convolutions(unsigned seed) {
  Model model;
  edit_graph(model.graph, [&](Editor& edit) {
    Builder make(edit, seed);
    const std::int64_t side = make.one_of({4, 7, 14, 14, 28, 28, 56});
    const std::int64_t width = side <= 14   ? make.one_of({8, 24, 40, 64, 96, 128, 256})
                               : side == 28 ? make.one_of({8, 16, 24, 32, 48, 64, 128})
                                            : make.one_of({8, 16, 24, 32, 64});
    const std::int64_t block = make.one_of({0, 1, 2, 2});
    const std::int64_t kind = make.one_of({0, 0, 0, 1, 2});
    const std::int64_t extra = make.one_of({0, 0, 1, 2, 3, 4});
    const std::int64_t inner = block == 2 ? width * make.one_of({2, 3, 4}) : width;
    const std::int64_t kernel = make.one_of({3, 3, 5});
    Value x = edit.add_input("x", {ElementType::float32, Shape{1, 3, side, side}});
    x = make.activation(make.conv(x, 3, width, 3), kind);
    for (int i = 0; i < 3; ++i) {
      Value y = block == 2 ? make.activation(make.conv(x, width, inner, 1), kind) : x;
      y = make.activation(block == 0 ? make.conv(y, inner, inner, 3)
                                     : make.conv(y, inner, inner, kernel, inner),
                          kind);
      y = make.conv(extra == 1 ? make.excite(y, inner) : y, inner, width, 1);
      x = extra == 2   ? make.shuffle(y, width, side)
          : extra == 3 ? edit.add("Add", {x, y})
          : extra == 4
              ? edit.add("MaxPool", {y}, {{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}})
              : y;
    }
    finish(edit, x, {1, width, side, side});
  });
  infer_shapes(model);
  return model;
}

/// Two feed-forward blocks.
inline Model products(unsigned seed) {
  Model model;
  edit_graph(model.graph, [&](Editor& edit) {
    Builder make(edit, seed);
    const std::int64_t rows = make.one_of({1, 4, 16, 64, 256});
    const std::int64_t width = make.one_of({64, 128, 384, 768});
    const std::int64_t inner = width * make.one_of({1, 2, 4});
    const bool normalizes = make.one_of({0, 1}) != 0;
    Value x = edit.add_input("x", {ElementType::float32, Shape{1, rows, width}});
    for (int i = 0; i < 2; ++i) {
      const Value y = edit.add("MatMul", {x, make.weight({width, inner}, width)});
      const Value even = normalizes ? make.by_peaks(y) : edit.add("Abs", {y});
      x = edit.add("Add", {x, edit.add("MatMul", {even, make.weight({inner, width}, inner)})});
    }
    finish(edit, x, {1, rows, width});
  });
  infer_shapes(model);
  return model;
}

} // namespace networks
