// Makes one node of Slices in a row, and of Concats in a row.
#pragma once

#include "qfuse/simplify/drop_no_ops.hpp"
#include "qfuse/simplify/rounds.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <vector>

namespace qfuse::detail {
namespace slices {

using namespace pattern;

struct Cut {
  std::int64_t start;
  std::int64_t end;
  std::int64_t step;
};

/// By axis.
using Cuts = std::map<std::int64_t, Cut>;

inline std::optional<Cuts> cuts_of(Node slice) {
  const auto starts = list_operand(slice, "starts", 1);
  const auto ends = list_operand(slice, "ends", 2);
  if (!starts || !ends) {
    return std::nullopt;
  }
  auto axes = list_operand(slice, "axes", 3, consecutive(std::ssize(*starts)));
  const bool from_front = axes && std::ranges::all_of(*axes, [](auto axis) { return axis >= 0; });
  axes = normal_axes(axes, from_front ? std::int64_t{limits::rank} : slice.input(0).rank());
  const auto steps = list_operand(slice, "steps", 4, Ints(starts->size(), 1));
  if (!axes || !steps || axes->size() != starts->size() || ends->size() != starts->size() ||
      steps->size() != starts->size()) {
    return std::nullopt;
  }
  Cuts cuts;
  for (std::size_t i = 0; i < axes->size(); ++i) {
    cuts[(*axes)[i]] = {(*starts)[i], (*ends)[i], (*steps)[i]};
  }
  return cuts;
}

/// A forward cut with both ends counted from the front, and small enough to be added to another.
inline std::optional<Cut> from_front(Cut cut, std::int64_t extent) {
  for (std::int64_t* index : {&cut.start, &cut.end}) {
    if (*index < 0 && extent == dynamic) {
      return std::nullopt;
    }
    *index =
        std::clamp<std::int64_t>(*index < 0 ? *index + extent : *index, 0, limits::tensor_elements);
  }
  return cut.step > 0 ? std::optional(cut) : std::nullopt;
}

inline bool merge_slices(Editor& edit, Node first, Node second) {
  auto cuts = cuts_of(first);
  const auto more = cuts_of(second);
  if (!cuts || !more) {
    return false;
  }
  for (const auto& [axis, cut] : *more) {
    if (const auto [entry, fresh] = cuts->emplace(axis, cut); !fresh) {
      const auto outer = from_front(entry->second, first.input(0).extent(axis));
      const auto inner = from_front(cut, first.output().extent(axis));
      if (!outer || !inner || outer->step != 1) {
        return false;
      }
      const std::int64_t end = std::min(outer->end, outer->start + inner->end);
      entry->second = {outer->start + inner->start,
                       end == limits::tensor_elements ? std::numeric_limits<std::int64_t>::max()
                                                      : end,
                       inner->step};
    }
  }
  Ints starts;
  Ints ends;
  Ints axes;
  Ints steps;
  for (const auto& [axis, cut] : *cuts) {
    // At opset 10, onnx gives a sliced dynamic extent its input's name, and a runtime that believes
    // that may reuse the buffer of another slice of the same input.
    if (first.opset() == 10 && first.input(0).extent(axis) == dynamic) {
      return false;
    }
    starts.push_back(cut.start);
    ends.push_back(cut.end);
    axes.push_back(axis);
    steps.push_back(cut.step);
  }
  const auto list = [&](const Ints& numbers, const char* name) {
    return edit.add_constant(Tensor::list(numbers), name);
  };
  const Value data = first.input(0);
  edit.replace(second,
               first.opset() < 10
                   ? edit.add("Slice", {data}, {{"starts", starts}, {"ends", ends}, {"axes", axes}})
                   : edit.add("Slice", {data, list(starts, "starts"), list(ends, "ends"),
                                        list(axes, "axes"), list(steps, "steps")}));
  return true;
}

inline std::int64_t axis_of(Node concat) {
  const auto axis = concat.attribute<std::int64_t>("axis", 1);
  return normal_axis(axis, concat.output().rank()).value_or(axis);
}

/// Whether a value is a Concat's that only another Concat along the same axis reads.
inline bool is_inner_concat(Value value) {
  const Node reader = value.use(0).node;
  return value.producer().is("Concat") && value.use_count() == 1 && reader.is("Concat") &&
         axis_of(reader) == axis_of(value.producer());
}

/// A whole tree at once, since one level at a time would copy its lists over and over.
inline bool merge_concats(Editor& edit, Node root) {
  std::vector<Value> pending = root.inputs();
  std::vector<Value> parts;
  while (!pending.empty()) {
    const Value part = pending.back();
    pending.pop_back();
    if (is_inner_concat(part)) {
      const std::vector<Value> inner = part.producer().inputs();
      pending.insert(pending.end(), inner.begin(), inner.end());
    } else if (part.extent(axis_of(root)) != 0 || (pending.empty() && parts.empty())) {
      parts.push_back(part);
    }
  }
  std::reverse(parts.begin(), parts.end());
  if (parts == root.inputs()) {
    return false;
  }
  edit.replace(root, parts.size() == 1 ? parts[0] : edit.add("Concat", parts, root.attributes()));
  return true;
}

inline bool has_one_part(Node split) { return split.output_count() == 1; }

template <IsModel M> auto rule_set() {
  using namespace pattern;
  using two_slices = op<"Slice", as<"first", op<"Slice", any, more_inputs>>, more_inputs>;
  using outer_concat = all_of<op<"Concat", more_inputs>, none_of<where<slices::is_inner_concat>>>;
  return rules(
      // x[a:b][c:d] = x[a + c : min(b, a + d)]
      rule<"merge-slices", two_slices>([](const auto& match, Editor& edit) {
        return slices::merge_slices(edit, match["first"_c], match.root());
      }),
      // Concat(Concat(a, b), c, nothing) = Concat(a, b, c)
      rule<"merge-concats", outer_concat>([](const auto& match, Editor& edit) {
        return slices::merge_concats(edit, match.root());
      }),
      // Split(x) into one part = x
      no_ops::no_op<"drop-split", op<"Split", where<slices::has_one_part>>>);
}

} // namespace slices

template <IsModel M> RewriteReport merge_slices(M& model) {
  return in_rounds(model, slices::rule_set<M>());
}

} // namespace qfuse::detail
