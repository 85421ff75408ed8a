// The one cost model: what a plan takes to run, from the sizes of its tensors and a target's
// ladders. It reads no clock, so the same inputs give the same model.
#pragma once

#include "qfuse/measure/work.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/ops/weight_matrix.hpp"
#include "qfuse/plan/plan.hpp"
#include "qfuse/plan/scopes.hpp"
#include "qfuse/plan/target.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// How many numbers each value of a model has in a usual feed.
class Sizes {
public:
  Sizes(const Scopes& scopes, const InputShapes& shapes) {
    const Model shaped = with_open_shapes_set(scopes[BodyPath()].model, shapes);
    for (const Scope& scope : scopes) {
      const Graph& graph = scope.path.empty() ? shaped.graph : scope.graph;
      std::vector<double>& sizes = sizes_[scope.path];
      sizes.resize(graph.id_limit());
      for (std::size_t id = 0; id < sizes.size(); ++id) {
        sizes[id] = by_shape(graph[static_cast<ValueId>(id)]);
      }
      for (const Node node : graph.nodes()) {
        for (const Value output : node.outputs()) {
          if (output && !(output.shape() && element_count(*output.shape()))) {
            sizes[Access::id(output)] = by_inputs(node, sizes);
          }
        }
      }
    }
  }

  [[nodiscard]] double of(const BodyPath& path, Value value) const {
    return sizes_.at(path)[Access::id(value)];
  }

  /// About how many bytes a run holds if it hands over what every layer reads and writes.
  [[nodiscard]] double probed_bytes(const Scopes& scopes) const {
    double sum = 0;
    double largest = 0;
    for (const Scope& scope : scopes) {
      for (const Node node : scope.graph.nodes()) {
        sum += is_weighted_layer(node) ? work(scope.path, node).sides : 0;
        largest = std::max(largest, of(scope.path, node.output()));
      }
    }
    return sizeof(float) * (sum + 3 * largest);
  }

  [[nodiscard]] NodeWork work(const BodyPath& path, Node node) const {
    const double in = node.input(0).constant() != nullptr ? 0 : of(path, node.input(0));
    const double out = of(path, node.output());
    if (!is_weighted_layer(node)) {
      return {.terms = node.is("Gather") || node.is("Slice") ? out : std::max(in, out),
              .sides = in + out};
    }
    const auto weights = static_cast<double>(weight_count(node));
    if (is_recurrent(node)) {
      return {in / extent(node.input(1).extent(2)) * weights, weights, in, out, in + out};
    }
    const LinearLayer layer(node);
    const double width = extent(layer.outputs());
    const double depth =
        layer.is_product() ? extent(layer.inputs()) : of(path, node.input(1)) / width;
    const double rows =
        node.is("ConvTranspose") ? in / extent(node.input(1).extent(0)) : out / width;
    NodeWork work{rows * depth * width, weights, rows * depth * extent(layer.groups()), out,
                  in + out};
    if (!layer.is_product()) {
      const bool is_ragged = layer.outputs() % 16 != 0 || layer.inputs() * layer.groups() % 16 != 0;
      work.pixels = rows;
      work.ragged_terms = is_ragged ? work.terms : 0;
    }
    return work;
  }

private:
  /// A passage of this many tokens stands in for what shapes leave open.
  static constexpr double unknown_extent = 64;

  static Model with_open_shapes_set(const Model& model, const InputShapes& shapes) {
    InputShapes open;
    for (const Value input : model.graph.inputs()) {
      if (shapes.contains(input.name()) && is_numeric(input.element_type()) &&
          !(input.shape() && element_count(*input.shape()))) {
        open[input.name()] = shapes.at(input.name());
      }
    }
    return specialized(model, open);
  }

  static double extent(std::int64_t known) {
    return known == dynamic ? unknown_extent : std::max(static_cast<double>(known), 1.0);
  }

  static double by_shape(Value value) {
    double size = value ? 1 : 0;
    bool is_open = value && !value.shape();
    for (std::int64_t axis = 0; axis < value.rank(); ++axis) {
      is_open = is_open || value.extent(axis) == dynamic;
      size *= value.extent(axis) == dynamic ? 1 : static_cast<double>(value.extent(axis));
    }
    return is_open ? size * unknown_extent : size;
  }

  /// A layer or a table changes the width of a row. Any other node is taken to keep their number.
  static double by_inputs(Node node, const std::vector<double>& sizes) {
    const auto size = [&](std::size_t port) { return sizes[Access::id(node.input(port))]; };
    if (node.is("Gather") && node.input(0).constant() != nullptr) {
      return size(1) * size(0) / extent(node.input(0).extent(0));
    }
    if (const WeightMatrix layer(node); layer) {
      double rows = size(0) / static_cast<double>(layer.input().count);
      for (const std::int64_t stride : node.attribute<Ints>("strides", {})) {
        rows /= extent(stride);
      }
      return rows * static_cast<double>(layer.outputs());
    }
    double most = 0;
    for (std::size_t port = 0; port < node.input_count(); ++port) {
      const Value input = node.input(port);
      const bool keeps_rows = input.rank() == node.output().rank() && input.extent(-1) > 0 &&
                              node.output().extent(-1) > 0 && !node.is("Transpose");
      const double growth =
          keeps_rows ? extent(node.output().extent(-1)) / extent(input.extent(-1)) : 1;
      most = std::max(most, input.constant() == nullptr ? size(port) * growth : 0);
    }
    return most;
  }

  std::map<BodyPath, std::vector<double>> sizes_;
};

/// The rung of a node in a plan. One that its ladder lacks costs what the first does.
inline const Rung& rung_in(const NodePlan& own, const Ladder& ladder) {
  if (!own.is_quantized()) {
    return ladder.back();
  }
  const Rung* found =
      find_rung(ladder, own.mode(), own.precision && own.precision->choice.stored_only);
  return found != nullptr ? *found : ladder.front();
}

/// Sums the times of one graph's nodes, and of the conversions between them.
class GraphTime {
public:
  GraphTime(const Scope& scope, const GraphPlan& plan, const Target& target, const Sizes& sizes)
      : scope_(&scope), plan_(&plan), target_(&target), sizes_(&sizes),
        layouts_(scope.graph.id_limit()) {
    for (const Node node : scope.graph.nodes()) {
      if (is_floating(node.output().element_type())) {
        add(node);
      }
    }
    for (const Value output : scope.graph.outputs()) {
      convert(output, false);
      lay_out(output, {});
    }
  }

  [[nodiscard]] double total() const { return total_; }

private:
  /// Kernels of one mode share a layout. With no cost it is the plain one.
  struct Layout {
    bool on_integers = false;
    double cost = 0;
  };

  /// A view costs nothing, and a clamp runs in the kernel before it.
  [[nodiscard]] bool is_free(Node node) const {
    return node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") || node.is("Unsqueeze") ||
           node.is("Identity") || plan_->of(node.id()).fused_into ||
           ((node.is("Relu") || node.is("Clip")) && is_weighted_layer(node.input(0).producer()));
  }

  void add(Node node) {
    const NodePlan& own = plan_->of(node.id());
    const NodeKind kind = kind_of(node, target_->operators());
    const Rung& rung = rung_in(own, target_->ladders[kind]);
    total_ += is_free(node) ? 0 : sizes_->work(scope_->path, node).time(rung.time);

    const bool follows_layout = kind == NodeKind::arithmetic || node.is("Concat") ||
                                node.is("MaxPool") || node.is("Resize") || node.is("Pad");
    Layout layout{is_calibrated(rung.mode), rung.time.layout};
    for (const Value input : node.inputs()) {
      layout = follows_layout && layout.cost == 0 ? layouts_[Access::id(input)] : layout;
    }
    for (std::size_t port = 0; port < node.input_count(); ++port) {
      if (const Value input = node.input(port); input && input.constant() == nullptr) {
        convert(input, own.fused_into || (own.inputs.contains(port) && is_calibrated(own.mode())));
        lay_out(input, layout);
      }
    }
    for (const Value output : node.outputs()) {
      layouts_[Access::id(output)] = output ? layout : Layout();
    }
  }

  void convert(Value value, bool to_integers) {
    if (plan_->of(value.id()).output.has_value() != to_integers &&
        converted_.insert(value.id()).second) {
      total_ += time_of_pass(target_->ladders.conversion, sizes_->of(scope_->path, value));
    }
  }

  void lay_out(Value value, Layout wanted) {
    const Layout had = layouts_[Access::id(value)];
    const bool is_same =
        (had.cost == 0) == (wanted.cost == 0) && had.on_integers == wanted.on_integers;
    if (!is_same && laid_out_.emplace(value.id(), wanted.cost == 0).second) {
      total_ += (had.cost + wanted.cost) * sizes_->of(scope_->path, value);
    }
  }

  const Scope* scope_;
  const GraphPlan* plan_;
  const Target* target_;
  const Sizes* sizes_;
  std::vector<Layout> layouts_;
  std::set<ValueId> converted_;
  std::set<std::pair<ValueId, bool>> laid_out_;
  double total_ = 0;
};

/// Every body counts once.
inline double estimate_time(const Scopes& scopes, const Plan& plan, const Target& target,
                            const Sizes& sizes) {
  double total = 0;
  for (const Scope& scope : scopes) {
    total += GraphTime(scope, plan.within(scope.path), target, sizes).total();
  }
  return total;
}

} // namespace qfuse::detail
