// A Boost graph of the user's own, whose vertices are operators, as a Graph that rules can work on.
#pragma once

#include "qfuse/rewrite/editor.hpp"
#include "qfuse/support/error.hpp"

#include <boost/graph/adjacency_list.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse {

/// What patterns may ask of a vertex of your own graph, beside its operator.
struct VertexFacts {
  Attributes attributes{};
  /// That of its first result.
  Type type{};
  /// Its contents, if it has no operator and is a constant.
  std::optional<Tensor> constant{};
  /// Something outside the graph uses it. That always holds for a vertex with no out-edge.
  bool is_output = false;
  /// Those of its other results.
  std::vector<Type> more_types{};
};

/// Where an edge of your own graph ends and starts.
struct EdgePorts {
  /// Which input of the reader it is.
  std::size_t input = 0;
  /// Which result of the producer it carries.
  std::size_t output = 0;
};

namespace detail {

template <class G>
concept Directed =
    std::convertible_to<typename boost::graph_traits<G>::directed_category, boost::directed_tag>;

/// Takes time in proportion to the size of the graph.
template <Directed G> class Mirror {
public:
  using Vertex = typename boost::graph_traits<G>::vertex_descriptor;
  using Edge = typename boost::graph_traits<G>::edge_descriptor;

  /// What a vertex was when it was mirrored.
  struct Image {
    Vertex vertex;
    /// Its node, or its value if it has no operator.
    Id id = nothing;
    std::vector<Value> operands{};
    /// Its in-edges whose sources are still to be mirrored.
    std::size_t waiting = 0;
  };

  Graph graph;
  /// In the order of the source's vertices.
  std::vector<Image> images;
  /// For each id in the graph, the vertex that it stands for.
  std::vector<Vertex> vertex_of;

  /// `Op{}` is the operator of an input or a constant.
  template <std::invocable<Vertex> Ops, std::invocable<Vertex> Facts, std::invocable<Edge> Ports>
  Mirror(const G& source, const Ops& op_of, const Facts& facts_of, const Ports& ports_of,
         std::int64_t opset)
      : graph(opset) {
    for (auto [at, end] = vertices(source); at != end; ++at) {
      images.push_back({*at});
    }
    index_.reserve(images.size());
    for (std::size_t index = 0; index < images.size(); ++index) {
      index_.emplace(images[index].vertex, index);
    }
    for (const Image& image : images) {
      for (auto [at, end] = out_edges(image.vertex, source); at != end; ++at) {
        ++images[index_of(target(*at, source))].waiting;
      }
    }
    storage_of(graph).reserve(2 * images.size());
    edit_graph(graph, [&](Editor& edit) {
      in_order([&](Image& image, const auto& release) {
        std::size_t count = 1;
        const auto [first, end] = out_edges(image.vertex, source);
        for (auto at = first; at != end; ++at) {
          count = std::max(count, ports_of(*at).output + 1);
        }
        const std::vector<Value> results =
            add(edit, image, op_of(image.vertex), facts_of(image.vertex), count, first == end);
        for (auto at = first; at != end; ++at) {
          const EdgePorts ports = ports_of(*at);
          const std::size_t reader = index_of(target(*at, source));
          connect(images[reader].operands, ports.input, results[ports.output]);
          release(reader);
        }
      });
    });
  }

  [[nodiscard]] bool has(Vertex vertex) const { return index_.contains(vertex); }
  [[nodiscard]] std::size_t index_of(Vertex vertex) const { return index_.at(vertex); }

  /// Null if the vertex has no operator, or its node is gone.
  [[nodiscard]] Node node(const Image& image) const { return graph[static_cast<NodeId>(image.id)]; }

private:
  /// Visits producers first, and otherwise keeps the order of the vertices.
  template <Callable Visit> void in_order(const Visit& visit) {
    std::size_t visited = 0;
    std::vector<std::size_t> ready;
    for (std::size_t next = 0; next < images.size(); ++next) {
      ready.assign(images[next].waiting == 0 ? 1 : 0, next);
      for (; !ready.empty(); ++visited) {
        Image& image = images[ready.back()];
        ready.pop_back();
        visit(image, [&](std::size_t reader) {
          if (--images[reader].waiting == 0 && reader < next) {
            ready.push_back(reader);
          }
        });
      }
    }
    if (visited != images.size()) {
      throw ModelError("the graph has a cycle, so patterns cannot match on it");
    }
  }

  static void connect(std::vector<Value>& operands, std::size_t port, Value value) {
    operands.resize(std::max(operands.size(), port + 1));
    if (std::exchange(operands[port], value)) {
      throw ModelError("two edges lead to input " + std::to_string(port) + " of one vertex");
    }
  }

  std::vector<Value> add(Editor& edit, Image& image, Op op, VertexFacts facts, std::size_t count,
                         bool is_last) {
    count = std::max(count, facts.more_types.size() + 1);
    std::vector<Value> results;
    if (op != Op{}) {
      const Node node = edit.add_node(op, image.operands, count, std::move(facts.attributes));
      results = node.outputs();
      image.id = Access::id(node);
      edit.set_type(results.front(), std::move(facts.type));
      for (std::size_t port = 0; port < facts.more_types.size(); ++port) {
        edit.set_type(results[port + 1], std::move(facts.more_types[port]));
      }
    } else if (image.operands.empty() && count == 1) {
      results = {facts.constant ? edit.add_constant(*facts.constant)
                                : edit.add_input("", std::move(facts.type))};
      image.id = Access::id(results.front());
    } else {
      throw ModelError("a vertex with inputs or with several outputs needs an operator");
    }
    for (std::size_t port = 0; (is_last || facts.is_output) && port < count; ++port) {
      edit.add_output(results[port]);
    }
    vertex_of.resize(graph.id_limit(), image.vertex);
    return results;
  }

  /// std::hash keeps vertices that are neighbours in memory close together.
  using Hash = std::conditional_t<std::is_scalar_v<Vertex>, std::hash<Vertex>, boost::hash<Vertex>>;
  std::unordered_map<Vertex, std::size_t, Hash> index_;
};

} // namespace detail
} // namespace qfuse
