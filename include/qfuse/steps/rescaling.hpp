// Exact rewrites after which the input of a product loses less to one 8-bit scale:
//   outlier channels:  x W = (x g) (W / g),  with a scale g for each channel
//   outlier rows:      x W = ((x / r) W) r,  with the peak r of each row, found at run time
//   huge channels:     x W = (x m) W + x[S] W[S],  with a mask m that is 0 on the few channels S
#pragma once

#include "qfuse/pipeline/layer.hpp"
#include "qfuse/steps/channel_space.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Where scales for these layers, which read one tensor, can be folded at no cost in time. Nothing
/// else may read the scaled values, and each layer that makes them must pass `may_change`.
inline std::optional<equalize::Space> free_space(const Graph& graph,
                                                 const std::vector<WeightMatrix>& layers,
                                                 const std::function<bool(Node)>& may_change) {
  std::set<ValueId> visited;
  const Channels input = layers.front().input();
  // Of a Gemm's two axes, the second is also the last.
  equalize::Space space(graph, {input.value, true, input.count}, visited);
  const bool is_free = space.is_closed() && space.readers.size() == layers.size() &&
                       std::ranges::all_of(space.sources, may_change, &WeightMatrix::layer);
  return is_free ? std::optional(std::move(space)) : std::nullopt;
}

inline std::vector<WeightMatrix> weights_of(const Graph& graph, const std::vector<NodeAt>& layers) {
  std::vector<NodeId> ids;
  std::ranges::transform(layers, std::back_inserter(ids), &NodeAt::id);
  return equalize::weights_of(graph, ids);
}

inline Value add_named(Editor& edit, const std::string& stem, Op op,
                       const std::vector<Value>& inputs, Type type, Attributes attributes) {
  const Value result = edit.add(op, inputs, std::move(attributes));
  edit.rename(result.producer(), stem + "/" + std::string(op.type()));
  edit.rename(result, result.producer().name() + "_output");
  edit.set_type(result, std::move(type));
  return result;
}

/// `whole` gets the readers and the name of a product that now gives only a part of it.
inline void take_over(Editor& edit, Value product, Value whole, const std::string& suffix) {
  const std::string name = product.name();
  edit.rename(whole, "");
  edit.replace(product, whole);
  edit.rename(product, name + suffix);
}

inline Type with_last_extent(Type type, std::int64_t extent) {
  if (type.shape) {
    type.shape->back() = extent;
  }
  return type;
}

/// The layers read one tensor. Returns the products that take the channels, which must stay float.
inline std::vector<NodeId> split_channels(Graph& graph, const std::vector<WeightMatrix>& layers,
                                          const Ints& channels) {
  std::vector<NodeId> added;
  edit_graph(graph, [&](Editor& edit) {
    const Value source = layers.front().layer().input(0);
    const std::size_t depth = layers.front().input().count;
    const auto add = [&](const std::string& stem, Op op, const std::vector<Value>& inputs,
                         Type type, Attributes attributes = {}) {
      return add_named(edit, stem + "/split", op, inputs, std::move(type), std::move(attributes));
    };
    std::vector<float> mask(depth, 1);
    for (const std::int64_t channel : channels) {
      mask[static_cast<std::size_t>(channel)] = 0;
    }
    const Value rest =
        add(source.name(), "Mul", {source, edit.add_constant(Tensor::list(mask))}, source.type());
    const Value few =
        add(source.name(), "Gather", {source, edit.add_constant(Tensor::list(channels))},
            with_last_extent(source.type(), std::ssize(channels)), {{"axis", -1}});
    for (const WeightMatrix& filter : layers) {
      const Node layer = filter.layer();
      const bool by_rows = LinearLayer(layer).transposes_weight();
      const std::span all = filter.weight().view<float>();
      const std::size_t width = filter.outputs();
      std::vector<float> rows;
      for (const std::int64_t channel : channels) {
        for (std::size_t out = 0, k = static_cast<std::size_t>(channel); out < width; ++out) {
          rows.push_back(all[by_rows ? out * depth + k : k * width + out]);
        }
      }
      const Tensor weight({std::ssize(channels), static_cast<std::int64_t>(width)},
                          std::move(rows));
      const Value product = layer.output();
      const Value side =
          add(label(layer), "MatMul", {few, edit.add_constant(weight)}, product.type());
      added.push_back(side.producer().id());
      edit.set_input(layer, 0, rest);
      take_over(edit, product, add(label(layer), "Add", {product, side}, product.type()), "/split");
    }
  });
  return added;
}

/// The layers read one tensor.
inline void scale_rows(Graph& graph, const std::vector<WeightMatrix>& layers) {
  edit_graph(graph, [&](Editor& edit) {
    const Value source = layers.front().layer().input(0);
    const auto add = [&](const std::string& stem, Op op, const std::vector<Value>& inputs,
                         Type type, Attributes attributes = {}) {
      return add_named(edit, stem + "/rows", op, inputs, std::move(type), std::move(attributes));
    };
    const std::string stem = source.name();
    const Type column = with_last_extent(source.type(), 1);
    const Value sizes = add(stem, "Abs", {source}, source.type());
    const Value peaks =
        layers.front().layer().opset() < 18
            ? add(stem, "ReduceMax", {sizes}, column, {{"axes", Ints{-1}}})
            : add(stem, "ReduceMax", {sizes, edit.add_constant(Tensor::list(Ints{-1}))}, column);
    // A row of zeros needs a scale too.
    const Value scales =
        add(stem, "Add", {peaks, edit.add_constant(Tensor::scalar(1e-20F))}, column);
    const Value even =
        add(stem, "Mul", {source, add(stem, "Reciprocal", {scales}, column)}, source.type());
    for (const WeightMatrix& filter : layers) {
      const Node layer = filter.layer();
      const Value product = layer.output();
      const Value bias = layer.input(2);
      const Type type = product.type();
      Value result = add(label(layer), "Mul", {product, scales}, type);
      if (bias) {
        result = add(label(layer), "Add", {result, bias}, type);
        edit.set_input(layer, 2, {});
      }
      edit.set_input(layer, 0, even);
      take_over(edit, product, result, "/rows");
    }
  });
}

/// What `scale_rows` made a value from, or else the value. Errors count by the size of those rows.
inline Value before_row_scales(Value even) {
  using namespace pattern;
  using peaks = op<"ReduceMax", op<"Abs", as<"x">>, more_inputs>;
  const auto found =
      match<op<"Mul", as<"x">, op<"Reciprocal", op<"Add", peaks, constant>>>>(even.producer());
  return found ? (*found)["x"_c] : even;
}

/// Whether a layer is a product whose input has no scale that samples decide.
inline bool scales_at_run_time(const Layer& layer) {
  const Value input = layer.node().input(0);
  return !layer.node().is("Conv") && (!layer.is_static() || before_row_scales(input) != input);
}

} // namespace qfuse::detail
