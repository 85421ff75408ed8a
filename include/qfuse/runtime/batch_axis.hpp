// Detects whether the first axis of a model's inputs is a batch. It is if running rows together
// gives the same results as running them one by one.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/runtime/inputs.hpp"
#include "qfuse/runtime/masks.hpp"
#include "qfuse/runtime/pieces.hpp"
#include "qfuse/runtime/probe.hpp"
#include "qfuse/runtime/sample_layout.hpp"
#include "qfuse/support/file.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::batch_axis {

/// The first rows of a feed, from which smaller feeds are put together.
class Rows {
public:
  Rows(const Feed& feed, const InputTypes& inputs)
      : count_(static_cast<std::size_t>(rows_to_try(shapes_of(feed)))) {
    for (const auto& [name, tensor] : feed) {
      const std::optional<Shape>& declared = find_named(inputs, name)->shape;
      if (tensor.shape().empty() || tensor.shape().front() == 0 ||
          (declared && declared->front() != dynamic)) {
        shared_[name] = tensor;
      } else {
        cut_.emplace_back(name, Pieces::rows_of(tensor));
      }
    }
  }

  [[nodiscard]] Feed feed_of(std::span<const std::size_t> rows) const {
    Feed feed = shared_;
    for (const auto& [name, pieces] : cut_) {
      std::string bytes;
      for (const std::size_t row : rows) {
        bytes += as_text(pieces[row].bytes());
      }
      Shape shape = pieces[0].shape();
      shape.front() = std::ssize(rows);
      feed[name] = owning(pieces[0].element_type(), std::move(shape), std::move(bytes));
    }
    return feed;
  }

  [[nodiscard]] Feed row(std::size_t index) const { return feed_of({&index, 1}); }

  [[nodiscard]] std::vector<std::size_t> all() const {
    std::vector<std::size_t> rows(count_);
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }

  /// Picks from two to `most` rows, starting with the first. Equal rows, such as leading silence,
  /// can hide that a model mixes rows, so neighbours differ where possible.
  [[nodiscard]] std::vector<std::size_t> varied(std::size_t most) const {
    std::vector<std::size_t> rows{0};
    for (std::size_t next = 1; next < count_ && rows.size() < most; ++next) {
      if (row(next) != row(rows.back()) || (rows.size() == 1 && next + 1 == count_)) {
        rows.push_back(next);
      }
    }
    return rows;
  }

private:
  std::size_t count_;
  Feed shared_;
  std::vector<std::pair<std::string, Pieces>> cut_;
};

/// The sum of squared differences. What is not finite, such as a mask, counts as zero.
inline double squared_distance(const float* a, const float* b, std::size_t count) {
  const auto finite = [](float number) { return std::isfinite(number) ? double{number} : 0; };
  double sum = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const double difference = finite(a[i]) - (b == nullptr ? 0 : finite(b[i]));
    sum += difference * difference;
  }
  return sum;
}

/// Whether `joint` is the parts interleaved in blocks of `block` elements, within a squared
/// distance of `allowed`. Parts may differ in size only if each fits in one block.
inline bool interleaves(const Floats& joint, const std::vector<Floats>& parts, std::size_t block,
                        double allowed) {
  for (std::size_t start = 0, at = 0; at < joint.size() && allowed >= 0; start += block) {
    for (const Floats& part : parts) {
      const std::size_t count = std::min(block, part.size());
      allowed -= squared_distance(joint.data() + at, part.data() + start, count);
      at += count;
    }
  }
  return allowed >= 0;
}

/// Whether a tensor from a run on several rows consists of the same tensor from the runs on each
/// row. The batch may have moved to another axis or been merged with one, so every block size is
/// tried.
inline bool is_made_of(const Floats& joint, const std::vector<Floats>& parts, double allowed) {
  const std::size_t size = parts.front().size();
  std::size_t total = 0;
  bool same_size = true;
  for (const Floats& part : parts) {
    total += part.size();
    same_size = same_size && part.size() == size;
  }
  if (total != joint.size()) {
    // What does not depend on the rows, such as a position's embedding, is the same in every run.
    return std::all_of(parts.begin(), parts.end(), [&](const Floats& part) {
      return part.size() == joint.size() && interleaves(joint, {part}, joint.size(), allowed);
    });
  }
  bool found = interleaves(joint, parts, total, allowed);
  for (std::size_t block = 1; !found && same_size && block * block <= size; ++block) {
    found = size % block == 0 && (interleaves(joint, parts, size / block, allowed) ||
                                  interleaves(joint, parts, block, allowed));
  }
  return found;
}

/// A tensor as floats. Rounding can flip an index or a label, so integers become zeros and only
/// their count is compared.
inline Floats numbers_in(const Tensor& tensor) {
  return is_floating(tensor.element_type()) ? tensor.to_vector<float>() : Floats(tensor.size());
}

inline bool is_named_batch(const Model& model) {
  const std::vector<Value> inputs = model.graph.inputs();
  return std::any_of(inputs.begin(), inputs.end(), [](Value input) {
    const onnx::TypeProto type = declared_type(input);
    const auto& axes = type.tensor_type().shape().dim();
    std::string name = axes.empty() ? "" : axes.begin()->dim_param();
    std::transform(name.begin(), name.end(), name.begin(),
                   [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
    return name.find("batch") != std::string::npos;
  });
}

/// How many Slice nodes have an empty result for a feed of these shapes, as far as onnx infers.
inline std::ptrdiff_t empty_slices(const Model& model, const Feed& feed) {
  const auto is_slice = [](Node node) { return node.is("Slice"); };
  if (std::ranges::none_of(model.graph.nodes(), is_slice)) {
    return 0;
  }
  InputShapes shapes;
  for (const Value input : model.graph.inputs()) {
    if (const auto given = feed.find(input.name()); given != feed.end() && input.shape()) {
      shapes[input.name()] = given->second.shape();
    }
  }
  try {
    const Model shaped = specialized(model, shapes);
    return std::ranges::count_if(shaped.graph.nodes(), [&](Node node) {
      return is_slice(node) && node.output().shape() &&
             std::ranges::count(*node.output().shape(), 0) != 0;
    });
  } catch (const Error&) {
    return 0;
  }
}

/// Runs rows together and one by one, and compares. If the axis is named "batch", only the results
/// of linear layers are compared, with a wide tolerance: after them a loss or a list of detections
/// may join the samples, and dynamic quantization shares a scale.
class Detector {
public:
  Detector(const SessionOpener& opener, Model model, Rows rows)
      : opener_(&opener), model_(std::move(model)), rows_(std::move(rows)),
        named_(is_named_batch(model_)), random_(is_random(model_)) {
    if (random_) {
      edit_graph(model_.graph,
                 [](Editor& edit) { edit.add_input(draw_input, {ElementType::int64, Shape{}}); });
    }
  }

  [[nodiscard]] bool finds_batch() const {
    // A model that slices the axis may be left with nothing of one row, which can crash a kernel.
    if (const std::ptrdiff_t empty = empty_slices(model_, rows_.row(0));
        empty != 0 && empty > empty_slices(model_, rows_.feed_of(rows_.all()))) {
      return false;
    }
    std::vector<ValueId> values;
    for (const Node node : model_.graph.nodes()) {
      for (const Value result : node.outputs()) {
        if (sums_products(node) && result.use_count() > 0) {
          values.push_back(result.id());
        }
      }
    }
    const std::size_t layers = values.size();
    for (const Value output : named_ ? std::vector<Value>() : model_.graph.outputs()) {
      values.push_back(output.id());
    }
    // If the runner cannot compute the outputs, only the layers are compared, halved until they
    // run.
    for (; !values.empty(); values.resize(values.size() > layers ? layers : values.size() / 2)) {
      if (const std::optional<bool> verdict =
              compare_runs(values, values.size() > layers && layers > 0)) {
        return *verdict;
      }
    }
    return true;
  }

private:
  using Results = std::vector<Tensor>;

  /// A probe seeds its random numbers from the feed, so changing this unused input draws new ones.
  static constexpr const char* draw_input = "batch_axis.draw";

  [[nodiscard]] std::optional<Results> attempt(const Probe& probe, Feed feed,
                                               std::int64_t draw = 0) const {
    if (random_) {
      feed[draw_input] = Tensor::scalar(draw);
    }
    try {
      return probe(feed);
    } catch (const RunError&) {
      return std::nullopt;
    }
  }

  /// Empty if the runner cannot give these values, and fewer should be tried.
  [[nodiscard]] std::optional<bool> compare_runs(const std::vector<ValueId>& values,
                                                 bool with_outputs) const {
    std::optional<Probe> probe;
    try {
      probe.emplace(*opener_, model_, in_main_graph(values), false);
    } catch (const RunError&) {
      return std::nullopt;
    }
    std::vector<Results> apart;
    std::vector<std::size_t> rows{0};
    while (apart.size() < rows.size()) {
      std::optional<Results> next = attempt(*probe, rows_.row(rows[apart.size()]));
      if (!next) {
        return with_outputs && !runs_many_rows(values) ? std::nullopt : std::optional(false);
      }
      if (apart.empty()) {
        rows = rows_.varied(rows_to_join(*next));
      }
      apart.push_back(std::move(*next));
    }
    if (const std::optional<Results> joint = attempt(*probe, rows_.feed_of(rows))) {
      return agree(*probe, *joint, apart);
    }
    // Either the model takes one sample at a time, or it needs a multiple of some stride.
    return named_ || !runs_many_rows(values);
  }

  /// More than two rows can expose a dilated kernel, but all their results are in memory at once.
  [[nodiscard]] std::size_t rows_to_join(const Results& one_row) const {
    std::size_t bytes = 1;
    for (const Tensor& tensor : one_row) {
      bytes += tensor.bytes().size();
    }
    return named_ ? 2 : std::clamp<std::size_t>((std::size_t{1} << 24U) / bytes, 2, 8);
  }

  [[nodiscard]] bool runs_many_rows(const std::vector<ValueId>& values) const {
    // Asking only for the last values still runs all the nodes, and takes far less memory.
    std::vector<ValueId> ends;
    for (const ValueId id : values) {
      if (id == values.back() || model_.graph[id].is_graph_output()) {
        ends.push_back(id);
      }
    }
    return attempt(Probe(*opener_, model_, in_main_graph(ends), false), rows_.feed_of(rows_.all()))
        .has_value();
  }

  [[nodiscard]] bool agree(const Probe& probe, const Results& joint,
                           const std::vector<Results>& apart) const {
    std::optional<Results> again;
    for (std::size_t value = 0; value < joint.size(); ++value) {
      const Floats whole = numbers_in(joint[value]);
      std::vector<Floats> parts;
      parts.reserve(apart.size());
      for (const Results& results : apart) {
        parts.push_back(numbers_in(results[value]));
      }
      const double rounding =
          (named_ ? 1e-2 : 1e-4) * squared_distance(whole.data(), nullptr, whole.size());
      if (is_made_of(whole, parts, rounding)) {
        continue;
      }
      // A random operator makes two runs on one row differ too, and by about as much.
      if (!again) {
        again = attempt(probe, rows_.row(0), 1).value_or(apart.front());
      }
      const Floats second = numbers_in((*again)[value]);
      if (second.size() != parts.front().size()) {
        continue;
      }
      const double chance = squared_distance(second.data(), parts.front().data(), second.size());
      // With few elements, one pair of runs can badly underestimate that difference.
      const double margin = 4 + std::pow(64 / std::max(static_cast<double>(second.size()), 1.0), 2);
      if (!is_made_of(whole, parts,
                      rounding + margin * chance * static_cast<double>(parts.size()))) {
        return false;
      }
    }
    return true;
  }

  const SessionOpener* opener_;
  Model model_;
  Rows rows_;
  bool named_;
  bool random_;
};

/// A test that holds a copy of the model. It is empty if no input has a dynamic first axis, since
/// then the shapes alone decide how a feed is split.
inline BatchTest test_for(const SessionOpener& opener, const Model& model) {
  const std::vector<Value> inputs = model.graph.inputs();
  const auto is_open = [](Value input) { return input.rank() != 0 && input.extent(0) == dynamic; };
  if (std::none_of(inputs.begin(), inputs.end(), is_open)) {
    return {};
  }
  return [opener, model](const Feed& feed, const InputTypes& types) {
    return Detector(opener, model, Rows(feed, types)).finds_batch();
  };
}

} // namespace qfuse::detail::batch_axis
