// A feed again at other extents and magnitudes.
#pragma once

#include "qfuse/runtime/inputs.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/verify/numbers.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::drawing {

/// A feed, and those of its inputs for which other numbers or shapes would not be valid.
struct BaseFeed {
  Feed feed;
  std::set<std::string, std::less<>> fixed{};
};

struct VariedFeed {
  Feed feed;
  /// What its floats are.
  Numbers numbers = Numbers::normal;
};

class FeedVariations {
public:
  /// The base must outlive it. The inputs in `shapes` keep theirs.
  FeedVariations(const Model& model, const BaseFeed& base, const InputShapes& shapes,
                 std::uint64_t seed)
      : base_(&base), seed_(seed) {
    for (const Value input : model.graph.inputs()) {
      const auto given = base.feed.find(input.name());
      if (given == base.feed.end() || base.fixed.contains(input.name()) ||
          shapes.contains(input.name())) {
        continue;
      }
      const onnx::TypeProto declared = declared_type(input);
      const auto& axes = declared.tensor_type().shape().dim();
      for (int axis = 0; axis < std::ssize(given->second.shape()); ++axis) {
        if (input.extent(axis) == dynamic) {
          const bool is_named = axis < axes.size() && !axes[axis].dim_param().empty();
          const std::string name =
              is_named ? axes[axis].dim_param() : input.name() + "#" + std::to_string(axis);
          names_[{input.name(), axis}] = name;
          sizes_[name] = given->second.shape()[static_cast<std::size_t>(axis)];
        }
      }
    }
  }

  std::vector<VariedFeed> all() {
    std::vector<VariedFeed> feeds;
    using enum Numbers;
    for (const Numbers numbers : {normal, halves, negative, positive, large, tiny, mixed}) {
      feeds.push_back({varied(sizes_, numbers), numbers});
    }
    for (const Sizes& sizes : other_sizes()) {
      feeds.push_back({varied(sizes, normal)});
    }
    return feeds;
  }

private:
  /// By the name of a dynamic extent.
  using Sizes = std::map<std::string, std::int64_t>;

  /// At 0, 1 and large: all extents, those of one size, since they may have to agree, and each
  /// alone.
  [[nodiscard]] std::vector<Sizes> other_sizes() const {
    constexpr std::size_t most = 32;
    std::vector<Sizes> all;
    const auto add = [&](const auto& changes) {
      for (const int way : {1, 0, 16, 256}) {
        Sizes sizes = sizes_;
        for (auto& [name, size] : sizes) {
          size = !changes(name, size) ? size : way < 2 ? way : size * (size < 8 ? way : 2);
        }
        if (all.size() < most && sizes != sizes_ && std::ranges::count(all, sizes) == 0 &&
            is_affordable(sizes)) {
          all.push_back(std::move(sizes));
        }
      }
    };
    add([](const std::string&, std::int64_t) { return true; });
    for (const auto& own : sizes_) {
      add([&](const std::string& name, std::int64_t) { return name == own.first; });
      add([&](const std::string&, std::int64_t size) { return size == own.second; });
    }
    return all;
  }

  /// It makes no input far larger, if that is large then.
  [[nodiscard]] bool is_affordable(const Sizes& sizes) const {
    constexpr std::size_t small = 1 << 12;
    return std::ranges::all_of(base_->feed, [&](const auto& input) {
      const auto count = element_count(shape_at(sizes, input.first));
      return count && std::cmp_less_equal(*count, std::max(small, 2 * input.second.size()));
    });
  }

  [[nodiscard]] Shape shape_at(const Sizes& sizes, const std::string& input) const {
    Shape shape = base_->feed.at(input).shape();
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (const auto name = names_.find({input, axis}); name != names_.end()) {
        shape[static_cast<std::size_t>(axis)] = sizes.at(name->second);
      }
    }
    return shape;
  }

  /// Integers may be indices or masks, so they are only repeated.
  Feed varied(const Sizes& sizes, Numbers numbers) {
    Feed feed = base_->feed;
    for (auto& [name, tensor] : feed) {
      const Shape shape = shape_at(sizes, name);
      if (is_floating(tensor.element_type()) && !base_->fixed.contains(name)) {
        tensor = drawn_tensor(numbers, tensor.element_type(), shape, ++seed_);
      } else if (shape != tensor.shape()) {
        Ints repeated(static_cast<std::size_t>(*element_count(shape)));
        for (std::size_t i = 0; tensor.size() != 0 && i < repeated.size(); ++i) {
          repeated[i] = tensor.at<std::int64_t>(i % tensor.size());
        }
        tensor = Tensor(shape, std::move(repeated)).cast(tensor.element_type());
      }
    }
    return feed;
  }

  const BaseFeed* base_;
  std::uint64_t seed_;
  /// The name of each dynamic extent, by its input and axis.
  std::map<std::pair<std::string, int>, std::string> names_;
  Sizes sizes_;
};

} // namespace qfuse::detail::drawing
