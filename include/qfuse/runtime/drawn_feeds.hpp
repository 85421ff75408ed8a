// Random feeds for a model's inputs.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/runtime/inputs.hpp"
#include "qfuse/runtime/runner.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// One way to choose a model's dynamic extents. Those with one name are equal, and one with no name
/// goes by the number of its axis.
struct DrawnExtents {
  /// For a first axis.
  std::int64_t batch;
  /// The others take these in turn.
  std::array<std::int64_t, 4> lengths;
  /// For an extent that is named as the past of a cache, or `dynamic` if it is like the others.
  std::int64_t past = dynamic;
};

/// A model does not say which extents it takes, so these are tried in turn. Different ones show
/// rules that confuse two. Convolutions want multiples of their strides, a decoder wants a mask as
/// long as its past and its tokens together, and audio wants a whole window.
inline constexpr auto extents_to_try = std::to_array<DrawnExtents>({
    {2, {3, 4, 5, 6}},
    {1, {32, 64, 32, 64}},
    {2, {8, 8, 8, 8}, 0},
    {1, {1, 1, 1, 1}, 0},
    {2, {128, 128, 128, 128}},
    {1, {224, 224, 224, 224}},
    {1, {512, 512, 512, 512}},
    {2, {4096, 4096, 4096, 4096}},
});

inline InputShapes drawn_shapes(const Model& model, const InputShapes& given,
                                const DrawnExtents& choice = extents_to_try.front()) {
  Graph graph = model.graph;
  for (const auto& [name, shape] : given) {
    fix_input_shape(graph, name, shape);
  }
  std::map<std::string, std::int64_t> sizes;
  std::size_t turn = 0;
  const auto size_for = [&](const std::string& name, bool is_first) {
    const bool is_past = choice.past != dynamic && name.find("past") != std::string::npos &&
                         name.find('+') == std::string::npos;
    return sizes.contains(name) ? sizes[name]
           : is_past            ? choice.past
           : is_first           ? choice.batch
                                : choice.lengths[turn++ % choice.lengths.size()];
  };
  InputShapes shapes;
  for (const bool fixed : {true, false}) {
    for (const Value input : graph.inputs()) {
      if (!input.shape() || !is_numeric(input.element_type())) {
        throw OptionError("no feed can be drawn for input " + in_quotes(input.name()) +
                          ", which is " + to_string(input.type()) +
                          "; give its shape, or give feeds");
      }
      const onnx::TypeProto declared = declared_type(input);
      const auto& axes = declared.tensor_type().shape().dim();
      Shape shape = *input.shape();
      for (int axis = 0; axis < input.rank(); ++axis) {
        const bool is_named = axis < axes.size() && !axes[axis].dim_param().empty();
        const std::string name = is_named ? axes[axis].dim_param() : "#" + std::to_string(axis);
        if (fixed ? is_named && shape[axis] != dynamic : shape[axis] == dynamic) {
          shape[axis] =
              sizes.emplace(name, fixed ? shape[axis] : size_for(name, axis == 0)).first->second;
        }
      }
      shapes[input.name()] = std::move(shape);
    }
  }
  return shapes;
}

/// How many rows the smallest table has that these indices look up, or 0.
inline std::int64_t rows_looked_up(Value indices, int depth = 0) {
  constexpr int most_depth = 3;
  std::int64_t rows = 0;
  for (const auto [reader, port] : indices.readers()) {
    std::int64_t own = 0;
    if (reader.is("Gather") && port == 1) {
      own = reader.input(0).extent(reader.attribute_or("axis", 0));
    } else if ((reader.is("Reshape") || reader.is("Cast")) && port == 0 && depth < most_depth) {
      own = rows_looked_up(reader.output(), depth + 1);
    }
    rows = own > 0 && (rows == 0 || own < rows) ? own : rows;
  }
  return rows;
}

class FeedDrawer {
public:
  /// The model must outlive it.
  explicit FeedDrawer(const Model& model) : model_(&model) {}

  /// Floats are normal, or with `positive` their sizes. Indices span their table, and other
  /// integers are 0 or 1. Every other feed leaves the inputs with a default value out.
  Feed draw(const InputShapes& shapes, bool positive = false) {
    const bool is_odd = ++count_ % 2 != 0;
    Feed feed;
    for (const Value input : model_->graph.inputs()) {
      if (input.default_value() != nullptr && (is_odd || !is_floating(input.element_type()))) {
        continue;
      }
      const Shape& shape = shapes.at(input.name());
      std::vector<double> numbers(static_cast<std::size_t>(element_count(shape).value_or(0)));
      const std::int64_t rows = rows_looked_up(input);
      for (std::size_t i = 0; i < numbers.size(); ++i) {
        if (is_floating(input.element_type())) {
          numbers[i] = positive ? std::fabs(normal_(random_)) : normal_(random_);
        } else if (rows > 0) {
          numbers[i] = static_cast<double>(random_() % static_cast<std::uint64_t>(rows));
        } else if (shape.size() < 2) {
          // A switch takes both its values, and a count may be a divisor.
          numbers[i] = input.element_type() != ElementType::boolean || is_odd ? 1 : 0;
        } else {
          // No row of a mask hides everything.
          numbers[i] =
              i % static_cast<std::size_t>(shape.back()) == 0 || random_() % 4 != 0 ? 1 : 0;
        }
      }
      feed[input.name()] = Tensor(shape, std::move(numbers)).cast(input.element_type());
    }
    return feed;
  }

private:
  const Model* model_;
  std::mt19937 random_{1};
  std::normal_distribution<float> normal_;
  std::size_t count_ = 0;
};

} // namespace qfuse::detail
