// Storage writes to members of boost::adjacency_list that Boost does not document. These tests name
// each one, and check that Boost's documented functions read what Storage wrote.
#include "support/sketch.hpp"

#include <boost/range/iterator_range.hpp>
#include <doctest/doctest.h>

namespace qfuse::testing::storage_test {

using detail::Adjacency;
using detail::Id;

template <class G>
concept HasVertexVector = requires(G graph) {
  graph.m_vertices.reserve(1);
  { graph.m_vertices.emplace_back().m_property } -> std::same_as<detail::Vertex&>;
};

template <class G>
concept HasEdgeVector = requires(G graph, typename G::EdgeContainer::iterator edge) {
  requires std::same_as<decltype(graph.m_edges), std::vector<std::iter_value_t<decltype(edge)>>>;
  graph.m_edges.emplace_back(Id{}, Id{}, detail::Link{});
  edge->m_source = edge->m_target;
  { edge->get_property() } -> std::same_as<detail::Link&>;
};

template <class G>
concept HasEdgeLists =
    requires(G graph, typename G::stored_vertex vertex, typename G::EdgeContainer::iterator edge) {
      requires std::same_as<decltype(vertex.m_in_edges), decltype(vertex.m_out_edges)>;
      vertex.m_out_edges[0] = {Id{}, edge, &graph.m_edges};
      { vertex.m_out_edges[0].get_target() } -> std::convertible_to<Id>;
      { vertex.m_out_edges[0].get_property() } -> std::same_as<detail::Link&>;
      { vertex.m_out_edges[0].get_iter() } -> std::same_as<decltype(edge)>;
    };

static_assert(HasVertexVector<Adjacency>, "Boost changed m_vertices: adapt graph/storage.hpp");
static_assert(HasEdgeVector<Adjacency>, "Boost changed m_edges: adapt graph/storage.hpp");
static_assert(HasEdgeLists<Adjacency>, "Boost changed its stored edges: adapt graph/storage.hpp");
static_assert(std::same_as<boost::graph_detail::container_traits<detail::EdgeList<int>>::category,
                           boost::graph_detail::vector_tag>,
              "Boost changed how it classifies containers: adapt graph/edge_list.hpp");

/// Whether Boost finds each edge at both its ends, in the places that its Link gives, and no other.
bool boost_agrees(const Graph& graph) {
  const detail::Storage& storage = detail::storage_of(graph);
  const Adjacency& adjacency = graph.adjacency();
  std::size_t in = 0;
  std::size_t out = 0;
  for (const Id id : boost::make_iterator_range(boost::vertices(adjacency))) {
    in += boost::in_degree(id, adjacency);
    out += boost::out_degree(id, adjacency);
  }
  bool agrees = in == boost::num_edges(adjacency) && out == in;
  for (const auto edge : boost::make_iterator_range(boost::edges(adjacency))) {
    const Id from = boost::source(edge, adjacency);
    const Id to = boost::target(edge, adjacency);
    const detail::Link link = adjacency[edge];
    const auto leaving = *std::next(boost::out_edges(from, adjacency).first, link.slot);
    const auto arriving = *std::next(boost::in_edges(to, adjacency).first, link.port);
    agrees = agrees && leaving == edge && arriving == edge &&
             boost::target(leaving, adjacency) == to &&
             boost::source(arriving, adjacency) == from && storage.operand(to, link.port) == from &&
             storage.reader(from, link.slot) == to;
  }
  return agrees;
}

TEST_CASE("Boost's documented functions see the edges that Storage adds, moves and removes") {
  INFO("Boost changed how adjacency_list stores edges: adapt graph/storage.hpp");
  auto s = std::make_unique<Sketch>();
  const Node sum = s->op("Sum", {s->x, s->line(s->x, {"Neg", "Abs"}).output(), s->x});
  s->finish({sum.output()});
  CHECK(boost_agrees(s->graph));

  for (const bool accepted : {false, true}) {
    edit_graph(s->graph, [&](Editor& edit) {
      // So many that the vectors of vertices and edges are reallocated.
      for (std::size_t port = 3; port < 100; ++port) {
        edit.set_input(sum, port, edit.add("Relu", {s->x}));
      }
      edit.bypass(sum.input(1).producer());
      return accepted;
    });
    CHECK(sum.input_count() == (accepted ? 100 : 3));
    CHECK(boost_agrees(s->graph));
  }

  // A stored edge points to its graph's edge vector, so a copy must not keep those pointers.
  const Graph copy = s->graph;
  s.reset();
  CHECK(boost_agrees(copy));
}

TEST_CASE("the order of nodes is a depth-first one, by id and then by port") {
  Sketch s;
  const Node add = s.op("Add", {s.x, s.x});
  const Node last = s.line(add.output(), {"Relu"});
  const Node second = s.line(s.x, {"Neg", "Abs"});
  const Node first = s.line(s.x, {"Sin"});
  s.edit.set_input(add, 0, first.output());
  s.edit.set_input(add, 1, second.output());
  CHECK(ops_of(s.finish({last.output()})) == "Sin Neg Abs Add Relu");
}

} // namespace qfuse::testing::storage_test
