// How arrays of samples are split into feeds for a model's inputs.
#pragma once

#include "qfuse/graph/type.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/support/error.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline const Type* find_named(const InputTypes& inputs, const std::string& name) {
  const auto found = std::find_if(inputs.begin(), inputs.end(),
                                  [&](const auto& input) { return input.first == name; });
  return found == inputs.end() ? nullptr : &found->second;
}

inline bool is_optional(const Type& input) { return input.element == ElementType::unknown; }

inline InputShapes shapes_of(const Feed& feed) {
  InputShapes shapes;
  for (const auto& [name, tensor] : feed) {
    shapes[name] = tensor.shape();
  }
  return shapes;
}

/// Says from a feed of several rows whether the first axis of these inputs is a batch.
using BatchTest = std::function<bool(const Feed&, const InputTypes&)>;

/// How many of the first rows of these arrays a `BatchTest` looks at.
inline std::int64_t rows_to_try(const InputShapes& arrays) {
  constexpr std::int64_t most_rows = 64;
  constexpr std::int64_t most_elements = std::int64_t{1} << 22U;
  std::int64_t longest = 0;
  std::int64_t rows = most_rows;
  for (const auto& [name, shape] : arrays) {
    if (const std::int64_t size = element_count(shape).value(); size != 0 && !shape.empty()) {
      rows = std::min(rows, most_elements / (size / shape.front()));
    }
    longest = std::max(longest, shape.empty() ? 0 : shape.front());
  }
  return std::max<std::int64_t>(std::min(rows, longest), 2);
}

template <std::ranges::range Map> std::string quoted_keys(const Map& map) {
  std::string list;
  for (const auto& entry : map) {
    append_item(list, in_quotes(entry.first));
  }
  return list.empty() ? "none" : list;
}

/// The first extent of every input but scalars, if they agree on it. Vectors alone have no batch.
inline std::optional<std::int64_t> batch_extent(const InputTypes& inputs) {
  std::optional<std::int64_t> batch;
  bool has_rows = false;
  for (const auto& [name, type] : inputs) {
    // An optional input, such as a setting or an adapter, has no say if others are needed.
    const auto is_needed = [](const auto& input) { return !is_optional(input.second); };
    if ((type.shape && type.shape->empty()) ||
        (is_optional(type) && std::ranges::any_of(inputs, is_needed))) {
      continue;
    }
    const std::int64_t first = type.shape ? type.shape->front() : dynamic;
    if (batch.value_or(first) != first) {
      return std::nullopt;
    }
    batch = first;
    has_rows = has_rows || !type.shape || type.shape->size() > 1;
  }
  return has_rows ? batch : std::nullopt;
}

/// Whether a shape is one that `declared` allows, from `axis` on.
inline bool fits(const Shape& shape, const Shape& declared, std::size_t axis = 0) {
  for (; shape.size() == declared.size() && axis < shape.size(); ++axis) {
    if (declared[axis] != dynamic && declared[axis] != shape[axis]) {
      return false;
    }
  }
  return shape.size() == declared.size();
}

/// An array as `count` pieces of one shape, one after the other.
struct Cut {
  Shape piece;
  std::int64_t count = 1;
};

[[noreturn]] inline void refuse_shape(const std::string& name, const Shape& array,
                                      const Shape& piece, const Shape& declared) {
  std::string advice = "give samples joined along the first axis, or stacked on a new one";
  if (piece.size() == declared.size() && piece.size() > 2) {
    Shape first = piece;
    Shape last = piece;
    std::rotate(first.begin() + 1, first.end() - 1, first.end());
    std::rotate(last.begin() + 1, last.begin() + 2, last.end());
    if (fits(first, declared, 1)) {
      advice = "they look channels-last, so move their last axis to just after the batch";
    } else if (fits(last, declared, 1)) {
      advice = "they look channels-first, so move their channels to the last axis";
    }
  }
  throw DataError("the samples for input " + in_quotes(name) + " have shape " + to_string(array) +
                  ", and the model takes " + to_string(declared) + "; " + advice);
}

inline Cut cut_array(const std::string& name, const Shape& array, const Type& type, bool batched) {
  const Shape declared = type.shape.value_or(Shape(array.size(), dynamic));
  Cut cut{array};
  bool divides = true;
  if (array.size() == declared.size() + 1) {
    cut = {{array.begin() + 1, array.end()}, array.front()};
  } else if (array.size() + 1 == declared.size()) {
    cut.piece.insert(cut.piece.begin(), 1);
  } else if (array.size() == declared.size() && !array.empty() && declared.front() != 0) {
    // An array may hold less than a fixed batch. The arrays that follow fill the batch up.
    const std::int64_t rows = declared.front() == dynamic ? 1 : declared.front();
    cut.piece.front() = batched ? std::gcd(rows, array.front()) : rows;
    cut.count = array.front() / cut.piece.front();
    divides = array.front() % cut.piece.front() == 0;
  }
  const bool is_empty = !declared.empty() && declared.front() == 0;
  if (!divides || !fits(cut.piece, declared, is_empty ? 0 : 1)) {
    refuse_shape(name, array, cut.piece, declared);
  }
  return cut;
}

/// How arrays, one for each input, split into `count` feeds. A single scalar or empty array is
/// repeated in every feed.
struct Layout {
  InputShapes pieces;
  std::size_t count = 1;
};

/// `one_feed` says that the arrays came as a feed, so their first extents need not agree.
/// `is_batch` is asked only of arrays that the model could take either whole or row by row.
inline Layout lay_out(const InputShapes& arrays, const InputTypes& inputs, bool one_feed,
                      const std::function<bool()>& is_batch) {
  const bool batched = batch_extent(inputs).has_value();
  Layout layout;
  Layout whole;
  std::optional<std::int64_t> count;
  std::string counts;
  bool agree = true;
  bool fit_whole = true;
  bool only_vectors = true;
  for (const auto& [name, type] : inputs) {
    const auto array = arrays.find(name);
    if (array == arrays.end() && is_optional(type)) {
      continue;
    }
    if (array == arrays.end()) {
      throw DataError("there are no samples for input " + in_quotes(name) + ", only for " +
                      quoted_keys(arrays) + "; name each array after its input");
    }
    const Shape& shape = array->second;
    Cut cut = cut_array(name, shape, type, batched);
    if (!shape.empty() && (cut.count != 1 || element_count(shape) != 0)) {
      agree = agree && count.value_or(cut.count) == cut.count;
      count = cut.count;
      append_item(counts, std::to_string(cut.count) + " for " + in_quotes(name));
    }
    fit_whole = fit_whole && (!type.shape || fits(shape, *type.shape));
    only_vectors = only_vectors && shape.size() <= 1;
    layout.pieces[name] = std::move(cut.piece);
    whole.pieces[name] = shape;
  }
  if (fit_whole && (only_vectors || (!agree && (one_feed || !batched)))) {
    return whole;
  }
  if (fit_whole && (!agree || count > 1) && !is_batch()) {
    return whole;
  }
  if (!agree) {
    throw DataError("the number of samples differs between inputs: " + counts +
                    "; give as many for each, or stack whole feeds on a new first axis");
  }
  layout.count = static_cast<std::size_t>(count.value_or(1));
  const auto is_empty = [](const auto& entry) { return element_count(entry.second) == 0; };
  if (layout.count > 1 && std::all_of(layout.pieces.begin(), layout.pieces.end(), is_empty)) {
    throw DataError("the samples for " + quoted_keys(inputs) + " have no elements");
  }
  return layout;
}

} // namespace qfuse::detail
