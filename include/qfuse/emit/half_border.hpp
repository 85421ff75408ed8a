// Where float32 ends and 16 bits begin, as a minimum cut.
#pragma once

#include "qfuse/emit/half_ports.hpp"
#include "qfuse/ops/op_classes.hpp"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace qfuse::detail::half {

/// A network whose source is float32 and whose sink is the 16-bit type.
class Border {
public:
  /// `stays` has the ids of the nodes that must be float32.
  Border(const Graph& graph, const std::vector<bool>& stays, Ports& ports)
      : network_(graph.id_limit() + 2), source_(graph.id_limit()), sink_(source_ + 1) {
    for (const Node node : graph.nodes()) {
      const std::size_t id = Access::id(node);
      stays[id] ? link(source_, id, unbreakable) : link(id, sink_, cost_in_float32(node));
    }
    for (std::size_t id = 0; id < graph.id_limit(); ++id) {
      // A constant and a DQ are made anew in each type that is wanted, and need no Cast.
      const Value value = graph[static_cast<ValueId>(id)];
      if (value.element_type() == ElementType::float32 && value.constant() == nullptr &&
          !value.producer().is("DequantizeLinear")) {
        add_value(value, ports);
      }
    }
  }

  /// By id, the nodes on the side of float32. Of equally good sides it is the smallest.
  std::vector<bool> float32_side() {
    const auto index = boost::get(boost::vertex_index, network_);
    std::vector<boost::default_color_type> trees(boost::num_vertices(network_));
    boost::boykov_kolmogorov_max_flow(
        network_, boost::get(&Arc::capacity, network_), boost::get(&Arc::residual, network_),
        boost::get(&Arc::reverse, network_),
        boost::make_iterator_property_map(trees.begin(), index), index, source_, sink_);
    std::vector<bool> side(source_);
    for (std::size_t id = 0; id < side.size(); ++id) {
      side[id] = trees[id] == boost::black_color;
    }
    return side;
  }

private:
  using Traits = boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::bidirectionalS>;
  struct Arc {
    std::int64_t capacity = 0;
    std::int64_t residual = 0;
    Traits::edge_descriptor reverse;
  };

  static constexpr std::int64_t cast = 16;
  static constexpr std::int64_t unbreakable = std::int64_t{1} << 40U;

  /// An operator that computes costs as much as a Cast, or the fewest Casts would be had by
  /// converting nothing. A layer is never worth saving one.
  static std::int64_t cost_in_float32(Node node) {
    using namespace pattern;
    if (match<one_of<linear_op, op<"Einsum|LSTM|GRU|RNN">>>(node)) {
      return 1024 * cast;
    }
    return match<one_of<copy_op, op<"Cast|ConstantOfShape">>>(node) ? 1 : cast;
  }

  void link(std::size_t from, std::size_t to, std::int64_t capacity) {
    const auto there = boost::add_edge(from, to, network_).first;
    const auto back = boost::add_edge(to, from, network_).first;
    network_[there] = {capacity, 0, back};
    network_[back] = {0, 0, there};
  }

  /// One Cast serves all readers, so every way between the nodes at a value passes one arc.
  void add_value(Value value, Ports& ports) {
    const std::size_t entry = Access::id(value);
    const std::size_t exit = boost::add_vertex(network_);
    link(entry, exit, cast);
    const auto join = [&](Node node) {
      link(node ? Access::id(node) : source_, entry, unbreakable);
      if (node) {
        link(exit, Access::id(node), unbreakable);
      }
    };
    join(value.producer());
    for (std::size_t index = 0; index < value.use_count(); ++index) {
      if (const Port port = ports(value.use(index)); port != Port::any_type) {
        join(port == Port::own_type ? value.use(index).node : Node{});
      }
    }
  }

  boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS, boost::no_property, Arc>
      network_;
  std::size_t source_;
  std::size_t sink_;
};

} // namespace qfuse::detail::half
