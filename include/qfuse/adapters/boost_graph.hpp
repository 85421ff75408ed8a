// qfuse's graphs for Boost.Graph's algorithms, and qfuse's patterns for any Boost graph.
#pragma once

#include "qfuse/rewrite/mirror.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <boost/graph/adjacency_list.hpp>
#include <boost/property_map/property_map.hpp>

#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace qfuse {

struct DataflowVertex {
  Node node{};
  /// The operator and the node's name, for `boost::make_label_writer`.
  std::string label{};
};

struct DataflowEdge {
  Value value{};
  /// The reader's input. One past its inputs is a capture by one of its bodies.
  std::size_t port = 0;
};

using Dataflow = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS,
                                       DataflowVertex, DataflowEdge>;

/// The live nodes of a graph, producers first, with an edge for each use of a node's output. Its
/// handles point into the graph. It takes linear time to make, and does not follow later edits.
inline Dataflow dataflow(const Graph& graph) {
  Dataflow view;
  std::vector<std::size_t> vertex_of(graph.id_limit());
  const std::vector<Node> nodes = graph.nodes();
  for (const Node node : nodes) {
    const std::string& name = detail::label(node);
    vertex_of[static_cast<std::size_t>(node.id())] = boost::add_vertex(
        {node, std::string(node.op().name()) + (name.empty() ? "" : " " + name)}, view);
  }
  for (std::size_t from = 0; from < nodes.size(); ++from) {
    for (const Value output : nodes[from].outputs()) {
      for (const Use use : output.readers()) {
        boost::add_edge(from, vertex_of[static_cast<std::size_t>(use.node.id())],
                        {output, use.port}, view);
      }
    }
  }
  return view;
}
void dataflow(const Graph&&) = delete;

namespace detail {

template <class M, class Key, class Wanted>
concept MapOf = requires(const M& map, Key key) {
  { get(map, key) } -> std::convertible_to<Wanted>;
};

} // namespace detail

/// Matches patterns on a directed acyclic Boost graph whose vertices are operators, and gives
/// back its own descriptors. It mirrors the graph once, so make a new one after a change.
template <detail::Directed G> class GraphMatcher {
public:
  using Vertex = typename boost::graph_traits<G>::vertex_descriptor;
  using Edge = typename boost::graph_traits<G>::edge_descriptor;

  /// Captures as `Match` has them, but each node or value is the vertex that it stands for.
  template <Pattern P> class Found {
  public:
    template <pattern::FixedString Name> auto operator[](detail::CaptureName<Name> name) const {
      return each(match_[name], [this](auto captured) { return owner_->translated(captured); });
    }

    /// The same with the number of the result, in place of each vertex.
    template <pattern::FixedString Name>
    [[nodiscard]] auto result(detail::CaptureName<Name> name) const {
      return each(match_[name], [](auto captured) {
        static_assert(
            std::same_as<decltype(captured), Value>,
            "qfuse: this capture is a node; name its result, as in as<\"x\", output<1, P>>");
        return captured.port();
      });
    }

  private:
    friend GraphMatcher;
    Found(const GraphMatcher& owner, Match<P> match) : owner_(&owner), match_(std::move(match)) {}

    const GraphMatcher* owner_;
    Match<P> match_;
  };

  /// Edges run from producers to readers. The property maps give:
  /// - `ops`: each vertex's operator, as "Conv" or "my.ops::Type"; "" for an input or a constant.
  /// - `inputs`: each edge's input number at its reader.
  /// - `facts`: each vertex's `VertexFacts`.
  /// - `outputs`: each edge's output number at its producer.
  template <detail::MapOf<Vertex, std::string_view> Ops, detail::MapOf<Edge, std::size_t> Inputs,
            detail::MapOf<Vertex, VertexFacts> Facts = boost::static_property_map<VertexFacts>,
            detail::MapOf<Edge, std::size_t> Outputs = boost::static_property_map<std::size_t>>
  GraphMatcher(const G& graph, Ops ops, Inputs inputs, Facts facts = Facts(VertexFacts{}),
               Outputs outputs = Outputs(0), std::int64_t opset = 17)
      : mirror_(
            graph, [&](Vertex vertex) { return op_named(get(ops, vertex)); },
            [&](Vertex vertex) -> VertexFacts { return get(facts, vertex); },
            [&](Edge edge) {
              return EdgePorts{static_cast<std::size_t>(get(inputs, edge)),
                               static_cast<std::size_t>(get(outputs, edge))};
            },
            opset) {}

  template <Pattern P> [[nodiscard]] std::optional<Found<P>> match(Vertex root) const {
    auto found = qfuse::match<P>(node(root));
    return found ? std::optional(Found<P>(*this, std::move(*found))) : std::nullopt;
  }

  template <Pattern P> [[nodiscard]] std::optional<std::string> why_not(Vertex root) const {
    return qfuse::why_not<P>(node(root));
  }

private:
  static Op op_named(std::string_view name) {
    const std::size_t cut = detail::domain_length(name);
    return name.empty()         ? Op{}
           : cut == name.size() ? Op::named("", name)
                                : Op::named(name.substr(0, cut), name.substr(cut + 2));
  }

  [[nodiscard]] Node node(Vertex vertex) const {
    return mirror_.has(vertex) ? mirror_.node(mirror_.images[mirror_.index_of(vertex)]) : Node{};
  }

  [[nodiscard]] Vertex translated(const detail::Handle& handle) const {
    return handle ? mirror_.vertex_of[detail::Access::id(handle)]
                  : boost::graph_traits<G>::null_vertex();
  }
  static Extent translated(Extent extent) { return extent; }

  /// Applies a function to a capture, or to what an optional capture or a range holds.
  template <std::copyable T, detail::Callable F> static auto each(const T& one, const F& function) {
    return function(one);
  }
  template <std::copyable T, detail::Callable F>
  static auto each(const std::optional<T>& some, const F& function) {
    return some ? std::optional(function(*some)) : std::nullopt;
  }
  template <std::copyable T, detail::Callable F>
  static auto each(const std::vector<T>& range, const F& function) {
    std::vector<std::invoke_result_t<F, T>> all;
    all.reserve(range.size());
    for (const T& one : range) {
      all.push_back(function(one));
    }
    return all;
  }

  detail::Mirror<G> mirror_;
};

} // namespace qfuse
