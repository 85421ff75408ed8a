// The attributes of a drawn node, and the inputs that take their place in later opsets. A schema
// gives their names and types. What values are valid it says only in prose, so that stands here.
#pragma once

#include "qfuse/evaluate/rearrange.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/verify/layout.hpp"
#include "qfuse/verify/related_shapes.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail::drawing {

/// Whether an operator is in a list such as "Add|Mul".
inline bool is_among(std::string_view name, std::string_view list) {
  bool found = false;
  for_each_name(list, [&](std::string_view each) { found = found || each == name; });
  return found;
}

using Reals = std::vector<double>;

inline Reals as_reals(const Ints& numbers) { return {numbers.begin(), numbers.end()}; }

inline Reals numbers_in(const Literal& literal) {
  return literal.is_number() ? Reals{literal.number()}
                             : Reals(literal.items.begin(), literal.items.begin() + literal.size);
}

/// The words that an attribute may be.
inline std::string_view words_for(std::string_view op, std::string_view name) {
  constexpr auto rows = std::to_array<std::array<std::string_view, 3>>({
      {"", "auto_pad", "NOTSET|VALID|SAME_UPPER|SAME_LOWER"},
      {"", "approximate", "none|tanh"},
      {"", "nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil"},
      {"Pad", "mode", "constant|reflect|edge"},
      {"Resize|Upsample", "mode", "nearest|linear"},
      {"Resize", "coordinate_transformation_mode", "half_pixel|asymmetric|align_corners"},
      {"DepthToSpace", "mode", "DCR|CRD"},
      {"BitShift", "direction", "LEFT|RIGHT"},
      {"ScatterElements|ScatterND", "reduction", "none|add|mul"},
      {"Einsum", "equation", "...j,jk->...k|ij,jk->ik|bij,jk->bik|ij,jk->ki"},
  });
  const auto row = std::ranges::find_if(rows, [&](const auto& each) {
    return each[1] == name && (each[0].empty() || is_among(op, each[0]));
  });
  return row == rows.end() ? "" : (*row)[2];
}

class Parameters {
public:
  /// That of the node's first input, once it is known.
  Shape data;

  /// `wanted` is a shape that the node's result would best have.
  Parameters(const Site& site, const onnx::OpSchema* schema, std::int64_t opset, Type wanted)
      : site_(&site), op_(site.op.name()), schema_(schema), opset_(opset),
        wanted_(std::move(wanted)) {
    for (const Form* clause : site.clauses) {
      const bool is_left_out =
          clause->kind == Form::Kind::default_attribute
              ? !(dice(clause->name) / "set").coin()
              : clause->kind == Form::Kind::parameter && (dice(clause->name) / "unset").rarely();
      is_set_[clause->name] = !is_left_out;
      if (!clause->literals.empty() && clause->literals[0].kind == Literal::Kind::text) {
        const Reals letters = numbers_in(clause->literals[0]);
        words_[clause->name] = std::string(letters.begin(), letters.end());
      } else if (!clause->literals.empty()) {
        numbers_[clause->name] = numbers_in(clause->literals[0]);
      }
    }
  }

  /// Records what is known of an input that is a parameter.
  void note_input(const std::string& name, bool is_present, const Form* list) {
    is_set_[name] = is_present;
    for (std::size_t i = 0; list != nullptr && i < list->literals.size(); ++i) {
      numbers_[name].resize(list->literals.size());
      numbers_[name][i] = list->literals[i].number();
    }
  }

  [[nodiscard]] bool is_given(const std::string& name) const { return numbers_.contains(name); }

  /// Whether the node has it, as an attribute or as an input.
  bool is_set(const std::string& name) {
    if (const auto known = is_set_.find(name); known != is_set_.end()) {
      return known->second;
    }
    const auto* formal = attribute(name);
    // Some of these make a node random, and the others concern types that are not drawn.
    const bool is_barred =
        is_among(name, "training_mode|seed|sorted|spatial|stash_type|block_size|dtype|"
                       "output_dtype|precision|batch_dims|output_shape") ||
        (name == "pads" && word("auto_pad") != "NOTSET") ||
        (name == "num_outputs" && is_set("split"));
    const Dice own = dice(name) / "set";
    return is_set_[name] =
               formal != nullptr && !is_barred &&
               (formal->required || name == "num_outputs" ||
                (is_among(name, "axis|axes|perm|keepdims|transB|min|max") ? own.coin()
                                                                          : own.rarely()));
  }

  /// Its numbers, if it has any that can be drawn.
  const Reals& numbers(const std::string& name) {
    if (!is_given(name)) {
      Reals drawn = draw(name);
      numbers_[name] = std::move(drawn);
    }
    return numbers_.at(name);
  }

  Ints integers(const std::string& name) {
    const Reals& reals = numbers(name);
    return Tensor::list(reals).to_vector<std::int64_t>();
  }

  /// `otherwise` is its value if it is not set.
  std::int64_t integer(const std::string& name, std::int64_t otherwise) {
    return is_set(name) && !numbers(name).empty() ? integers(name).front() : otherwise;
  }

  /// The node's axis, counted from the front.
  std::size_t axis() {
    const auto* formal = attribute("axis");
    const auto found =
        normal_axis(integer("axis", formal != nullptr ? formal->default_value.i() : 0), rank());
    return found ? static_cast<std::size_t>(*found) : throw DeadEnd{};
  }

  /// Into how many results a Split cuts.
  [[nodiscard]] std::size_t parts() const {
    const auto given = numbers_.find("split");
    return given != numbers_.end()
               ? given->second.size()
               : std::max<std::size_t>(site_->outputs.size(), dice("parts").one_of({2U, 1U, 3U}));
  }

  Attributes attributes() {
    Attributes all;
    for (const Form* clause : site_->clauses) {
      if (schema_ == nullptr && is_set(clause->name) && !clause->literals.empty()) {
        all.push_back(clause->literals[0].as_attribute(clause->name));
      }
    }
    if (schema_ == nullptr) {
      return all;
    }
    if (is_among(op_, "Softmax|LogSoftmax|Hardmax")) {
      // Even the default must be in range.
      axis();
    }
    const auto& formals = schema_->attributes();
    for (const auto& [name, formal] : std::map(formals.begin(), formals.end())) {
      if (!is_set(name)) {
        continue;
      }
      if (formal.type == onnx::AttributeProto::STRING && !word(name).empty()) {
        all.emplace_back(name, word(name));
      } else if (formal.type == onnx::AttributeProto::TENSOR && op_ == "ConstantOfShape") {
        all.emplace_back(name, Tensor::list(Floats{2}).cast(wanted_.element));
      } else if (formal.type == onnx::AttributeProto::STRING || numbers(name).empty()) {
        continue;
      } else if (formal.type == onnx::AttributeProto::INT) {
        all.emplace_back(name, integers(name).front());
      } else if (formal.type == onnx::AttributeProto::INTS) {
        all.emplace_back(name, integers(name));
      } else if (formal.type == onnx::AttributeProto::FLOAT) {
        all.emplace_back(name, numbers(name).front());
      } else if (formal.type == onnx::AttributeProto::FLOATS) {
        all.emplace_back(name, Floats(numbers(name).begin(), numbers(name).end()));
      }
    }
    return all;
  }

private:
  [[nodiscard]] Dice dice(std::string_view name) const { return site_->dice / name; }
  [[nodiscard]] std::int64_t rank() const { return std::ssize(data); }

  [[nodiscard]] const onnx::OpSchema::Attribute* attribute(const std::string& name) const {
    return schema_ != nullptr && schema_->attributes().contains(name)
               ? &schema_->attributes().at(name)
               : nullptr;
  }

  std::string word(const std::string& name) {
    if (words_.contains(name)) {
      return words_.at(name);
    }
    const std::vector<std::string> words = ops_in(words_for(op_, name));
    return words[is_set(name) ? dice(name).below(words.size()) : 0];
  }

  /// Counted from either end, where the opset allows that.
  [[nodiscard]] double spelled(std::int64_t index, std::int64_t count, const Dice& own) const {
    return static_cast<double>(
        opset_ >= 11 && index < count && (own / "from the end").rarely() ? index - count : index);
  }

  /// The axes for which a Slice, a Pad or a Resize has numbers.
  Ints listed_axes() {
    const auto axes = is_set("axes") ? normal_axes(integers("axes"), rank()) : consecutive(rank());
    return axes ? *axes : throw DeadEnd{};
  }

  Reals draw(const std::string& name) {
    const Dice own = dice(name);
    const auto* formal = attribute(name);
    if (is_among(name, "kernel_shape|strides|dilations|output_padding") ||
        (name == "pads" && op_ != "Pad")) {
      return draw_window(name);
    }
    if (is_among(name, "axis|start|end")) {
      const std::int64_t count = rank() + (op_ == "Flatten" || name != "axis" ? 1 : 0);
      return {spelled(own.below(count), rank(), own)};
    }
    if (is_among(name, "starts|ends|steps|pads|repeats|scales|sizes")) {
      return draw_for_each_axis(name);
    }
    if (is_among(name, "axes|perm|shape|split")) {
      return as_reals(name == "axes"    ? draw_axes()
                      : name == "perm"  ? draw_perm()
                      : name == "shape" ? draw_shape()
                                        : draw_split());
    }
    if (is_among(name, "group|num_groups") && rank() > 1) {
      return as_reals({own.one_of({data[1], std::int64_t{data[1] % 2 == 0 ? 2 : 1}})});
    }
    if (name == "k") {
      return as_reals({op_ == "TopK" ? 1 + own.below(data[axis()]) : own.one_of({0, 1, -1})});
    }
    if (name == "to") {
      using enum ElementType;
      return as_reals({static_cast<std::int64_t>(own.usually(
          {wanted_.element, float32, float16, float64, int32, int64, uint8, int8, boolean}))});
    }
    constexpr auto lists = std::to_array<std::pair<std::string_view, std::array<double, 4>>>({
        {"min", {0, -1, 0.5, -6}},
        {"max", {6, 1, 2, 0.75}},
        {"value|constant_value", {0, 0, 1, -2}},
        {"epsilon", {1e-3, 1e-5, 1e-12, 0.25}},
        {"ratio|momentum", {0.5, 0, 0.25, 0.75}},
        {"training_mode", {}},
        {"blocksize", {2, 2, 2, 2}},
        {"size", {3, 3, 1, 5}},
        {"p", {2, 1, 2, 1}},
    });
    for (const auto& [names, values] : lists) {
      if (is_among(name, names)) {
        return {values[own.below(values.size())]};
      }
    }
    if (name == "num_outputs") {
      return {static_cast<double>(parts())};
    }
    if (formal != nullptr && formal->type == onnx::AttributeProto::FLOAT) {
      return {own.one_of({0.5, 2.0, 1.0, 0.125, 0.0, -1.0})};
    }
    const bool is_flag = formal != nullptr && formal->default_value.has_i();
    return is_flag                                 ? Reals{own.one_of({0.0, 1.0})}
           : formal != nullptr && formal->required ? Reals{1}
                                                   : Reals{};
  }

  Reals draw_window(const std::string& name) {
    const std::int64_t axes = rank() - 2;
    Ints drawn;
    for (std::int64_t i = 0; i < (name == "pads" ? 2 : 1) * axes; ++i) {
      const Dice own = dice(name) / i;
      const std::int64_t extent = data[static_cast<std::size_t>(2 + i % axes)];
      if (name == "kernel_shape") {
        drawn.push_back((dice(name) / "whole").rarely()
                            ? extent
                            : std::min<std::int64_t>(extent, own.one_of({1, 2, 3})));
        continue;
      }
      const Ints kernel = integers("kernel_shape");
      const std::int64_t size =
          std::ssize(kernel) == axes ? kernel[static_cast<std::size_t>(i % axes)] : throw DeadEnd{};
      drawn.push_back(name == "pads"        ? own.below(std::min<std::int64_t>(size, 2))
                      : name == "strides"   ? 1 + own.below(2)
                      : name == "dilations" ? 1 + own.below(2 * size - 1 <= extent ? 2 : 1)
                                            : 0);
    }
    return as_reals(drawn);
  }

  Reals draw_for_each_axis(const std::string& name) {
    const Ints axes = name == "repeats" ? consecutive(rank()) : listed_axes();
    // Batch and channels are often left alone.
    const std::int64_t first = rank() > 2 && !(site_->dice / "all axes").coin() ? 2 : 0;
    Reals drawn;
    for (std::size_t i = 0; i < (name == "pads" ? 2 : 1) * axes.size(); ++i) {
      const std::int64_t axis = axes[i % axes.size()];
      const auto extent = static_cast<double>(data[static_cast<std::size_t>(axis)]);
      const Dice own = dice(name) / i;
      const auto usually = [&](std::initializer_list<double> list) {
        return axis < first ? *list.begin() : own.usually(list);
      };
      const double end = static_cast<double>(std::numeric_limits<std::int64_t>::max());
      const bool is_reversed = is_among(name, "starts|ends") && is_set("steps") &&
                               i < numbers("steps").size() && numbers("steps")[i] < 0;
      drawn.push_back(name == "starts" ? (is_reversed ? usually({-1, 1}) : usually({0, 1, -1, -2}))
                      : name == "ends"
                          ? (is_reversed ? usually({-end, 0}) : usually({end, extent, -1, 1, 2}))
                      : name == "steps" ? usually({1, 2, -1})
                      : name == "pads"  ? usually({0, 1, 1, 2, -1})
                      : name == "sizes" ? extent * usually({1, 2})
                                        : usually({1, 2, 3}));
    }
    return drawn;
  }

  Ints draw_axes() {
    const Dice own = dice("axes");
    const std::int64_t added = op_ == "Unsqueeze" ? 1 + (own / "count").rarely_below(2) : 0;
    const std::int64_t count = rank() + added;
    Ints left = consecutive(count);
    if (op_ == "Squeeze") {
      std::erase_if(left,
                    [&](std::int64_t axis) { return data[static_cast<std::size_t>(axis)] != 1; });
    }
    const std::int64_t wanted =
        added != 0 ? added : (own / "count").usually({1, 2, 3, op_.starts_with("Reduce") ? 0 : 2});
    Ints axes;
    for (std::int64_t i = 0; i < wanted && !left.empty(); ++i) {
      const auto next = left.end() - 1 - (own / i).below(std::ssize(left));
      axes.insert(axes.begin(), static_cast<std::int64_t>(spelled(*next, count, own / i)));
      left.erase(next);
    }
    return axes;
  }

  [[nodiscard]] Ints draw_perm() const {
    Ints perm = consecutive(rank());
    for (std::size_t i = 0; i < perm.size(); ++i) {
      std::swap(perm[i], perm[i + (dice("perm") / i).below(perm.size() - i)]);
    }
    return perm;
  }

  [[nodiscard]] Shape draw_shape() const {
    const Dice own = dice("shape");
    if (op_ != "Reshape") {
      return broadcasting(data, own, false);
    }
    const bool fits =
        element_count(*wanted_.shape) == element_count(data) && *wanted_.shape != data;
    Shape target = fits && !(own / "other").rarely() ? *wanted_.shape : regrouped(data, own);
    const std::size_t open = (own / "open").below(2 * target.size() + 1);
    for (std::size_t axis = 0; axis < target.size(); ++axis) {
      const bool copies =
          axis < data.size() && data[axis] == target[axis] && (own / "copies").coin();
      target[axis] = axis + 1 == open ? -1 : copies ? 0 : target[axis];
    }
    return target;
  }

  Ints draw_split() {
    Ints sizes(parts(), 1);
    sizes[dice("split").below(sizes.size())] += data[axis()] - std::ssize(sizes);
    return std::ranges::min(sizes) > 0 ? sizes : throw DeadEnd{};
  }

  const Site* site_;
  std::string_view op_;
  const onnx::OpSchema* schema_;
  std::int64_t opset_;
  Type wanted_;
  std::map<std::string, bool> is_set_;
  std::map<std::string, Reals> numbers_;
  std::map<std::string, std::string> words_;
};

} // namespace qfuse::detail::drawing
