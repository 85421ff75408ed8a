// The float model, with an error added to the results of some nodes.
#pragma once

#include "qfuse/measure/shadows.hpp"
#include "qfuse/runtime/harness.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// An error is NaN or infinite where the float result is. Added to that, it would only turn masks
/// into NaN, so it becomes 0 there.
inline Tensor finite_part(const Tensor& error) {
  std::vector<float> numbers = error.to_vector<float>();
  const auto is_stray = [](float number) { return !std::isfinite(number); };
  if (std::none_of(numbers.begin(), numbers.end(), is_stray)) {
    return error;
  }
  std::replace_if(numbers.begin(), numbers.end(), is_stray, 0.0F);
  return Tensor(error.shape(), std::move(numbers)).cast(error.element_type());
}

/// Those of `nodes` whose result may change its size when the numbers of another of them change.
/// It errs on the side of too many: whatever turns floats into anything else may decide a size.
inline std::set<NodeId> resizable_among(const Graph& graph, std::span<const NodeId> nodes) {
  enum class Change : std::uint8_t { none, numbers, size };
  const std::set<NodeId> disturbed(nodes.begin(), nodes.end());
  std::vector<Change> changes(graph.id_limit());
  const Storage& storage = storage_of(graph);
  std::set<NodeId> resizable;
  for (const Node node : graph.nodes()) {
    const bool opaque = has_body(node) || !node.op().is_standard();
    const bool reads_shape = node.is("Shape") || node.is("Size");
    Change change = disturbed.contains(node.id()) ? Change::numbers : Change::none;
    for (std::size_t port = 0; port < storage.operand_count(Access::id(node)); ++port) {
      const Id input = storage.operand(Access::id(node), port);
      const bool sets_size = opaque || node.is("Range") || node.is("Unique") || node.is("OneHot") ||
                             (port > 0 && node.is("Resize"));
      if (changes[input] == Change::size || (changes[input] == Change::numbers && sets_size)) {
        change = Change::size;
      } else if (!reads_shape) {
        change = std::max(change, changes[input]);
      }
    }
    for (const Value output : node.outputs()) {
      const bool decides = change == Change::numbers && !is_floating(output.element_type());
      changes[Access::id(output)] = decides ? Change::size : change;
    }
    const auto& shape = node.output().shape();
    if (change == Change::size && disturbed.contains(node.id()) &&
        !(shape && element_count(*shape))) {
      resizable.insert(node.id());
    }
  }
  return resizable;
}

/// Gives a flat `error` the shape of `result` if their sizes agree, and else makes it a single
/// zero.
inline Value fitted(Editor& edit, Value error, Value result) {
  const auto cast = [&](Value value, ElementType type) {
    return edit.add("Cast", {value}, {{"to", static_cast<int>(type)}});
  };
  const Value fits = edit.add("Equal", {edit.add("Size", {error}), edit.add("Size", {result})});
  const Value flag = cast(fits, ElementType::int64);
  const Value rest = cast(edit.add("Not", {fits}), ElementType::int64);
  const auto shape_or_ones = [&](Value value) {
    return edit.add("Add", {edit.add("Mul", {edit.add("Shape", {value}), flag}), rest});
  };
  const Value part =
      edit.add("Slice", {error, edit.add_constant(Tensor::list(Ints{0})), shape_or_ones(error)});
  return edit.add("Reshape", {edit.add("Mul", {part, cast(fits, error.element_type())}),
                              shape_or_ones(result)});
}

/// Has an input for the error of each node. An error that no longer fits its tensor, because an
/// earlier one has changed that tensor's size, is left out.
class Injector {
public:
  Injector(const Harness& harness, Model model, std::span<const NodeId> nodes)
      : resizable_(resizable_among(model.graph, nodes)) {
    edit_graph(model.graph, [&](Editor& edit) {
      for (const NodeId id : nodes) {
        const Value result = model.graph[id].output();
        const ElementType element = result_element(model.graph[id]);
        const bool flat = resizable_.contains(id);
        const auto rank =
            static_cast<std::size_t>(flat ? 1 : std::max<std::int64_t>(result.rank(), 0));
        const Type open{element, flat || result.shape() ? std::optional(Shape(rank, dynamic))
                                                        : std::nullopt};
        const Type type = result.type();
        const Value error = edit.add_input(error_name(id), open);
        const Value sum = edit.insert_after(result, "Add", {error});
        if (flat) {
          edit.set_input(sum.producer(), 1, fitted(edit, error, result));
        }
        edit.set_type(sum, type);
        zeros_[error_name(id)] = Tensor(Shape(rank, 1), std::vector<float>(1)).cast(element);
      }
    });
    session_ = harness.open_instrumented(model);
  }

  /// The outputs, with the errors of `nodes` added.
  [[nodiscard]] std::vector<Tensor> operator()(Feed feed, std::span<const NodeId> nodes,
                                               const std::map<NodeId, Tensor>& errors) const {
    for (const NodeId id : nodes) {
      const Tensor& error = errors.at(id);
      if (error.size() > 0) {
        feed.emplace(error_name(id), resizable_.contains(id)
                                         ? error.reshaped({static_cast<std::int64_t>(error.size())})
                                         : error);
      }
    }
    feed.insert(zeros_.begin(), zeros_.end());
    return session_(feed);
  }

private:
  std::set<NodeId> resizable_;
  Feed zeros_;
  AnySession session_;
};

} // namespace qfuse::detail
