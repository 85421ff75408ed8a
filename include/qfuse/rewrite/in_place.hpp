// Rewriting a user's own adjacency_list. The rules run on a mirror, and what they changed there is
// then changed in the graph.
#pragma once

#include "qfuse/rewrite/mirror.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace qfuse {

/// How to read and make the bundled properties of G, whose edges run from producers to readers.
///   op(vertex)          its operator, or Op{} for an input or a constant
///   ports(edge)         its EdgePorts
///   vertex(node)        a vertex for a new node; it may also take the vertices that this replaces,
///                       as a const std::vector<const VertexProperty*>&
///   edge(ports)         a new edge
/// And if the patterns or the rules need them:
///   facts(vertex)       its VertexFacts
///   leaf(value)         a vertex for a new constant or input
///   update(vertex, n)   brings a vertex up to date with the attributes and types of its node
///   opset               that of the operators; 17 by default
template <class T, class G>
concept GraphTraits =
    detail::Directed<G> && requires(T traits, const typename G::vertex_bundled& vertex,
                                    const typename G::edge_bundled& edge, Node node,
                                    std::vector<const typename G::vertex_bundled*> replaced) {
      { traits.op(vertex) } -> std::convertible_to<Op>;
      { traits.ports(edge) } -> std::convertible_to<EdgePorts>;
      { traits.edge(EdgePorts{}) } -> std::convertible_to<typename G::edge_bundled>;
      requires requires { traits.vertex(node); } || requires { traits.vertex(node, replaced); };
    };

namespace detail {

template <Directed G, GraphTraits<G> T> class InPlace {
public:
  InPlace(G& graph, T& traits)
      : graph_(graph), traits_(traits),
        mirror_(
            graph, [&](Vertex vertex) -> Op { return traits.op(graph[vertex]); },
            [this](Vertex vertex) { return facts_of(vertex); },
            [&](auto edge) -> EdgePorts { return traits.ports(graph[edge]); }, opset()),
        first_new_(mirror_.graph.id_limit()), were_outputs_(first_new_) {
    for (const Value output : mirror_.graph.outputs()) {
      were_outputs_[owner(output)] = true;
    }
  }

  RewriteReport run(const Job& job, const RewriteOptions& options) {
    RewriteReport report = drive(mirror_.graph, job, options);
    if (report.total() != 0) {
      keep_outputs();
      // All that can be refused comes before the first change.
      const std::vector<Node> changed = changed_nodes();
      std::vector<std::pair<Id, Property>> made = new_vertices();
      if constexpr (can_update) {
        for (const Node node : changed) {
          traits_.update(graph_[mirror_.vertex_of[Access::id(node)]], node);
        }
      }
      remove_edges();
      add_vertices_and_edges(made);
      remove_vertices();
    }
    return report;
  }

private:
  using Vertex = typename Mirror<G>::Vertex;
  using Image = typename Mirror<G>::Image;
  using Property = typename G::vertex_bundled;

  static constexpr bool can_update =
      requires(T traits, Property vertex) { traits.update(vertex, Node{}); };

  [[nodiscard]] VertexFacts facts_of([[maybe_unused]] Vertex vertex) const {
    if constexpr (requires { traits_.facts(graph_[vertex]); }) {
      return traits_.facts(graph_[vertex]);
    } else {
      return {};
    }
  }

  [[nodiscard]] std::int64_t opset() const {
    if constexpr (requires { traits_.opset; }) {
      return traits_.opset;
    } else {
      return Graph().opset();
    }
  }

  [[nodiscard]] const Storage& storage() const { return storage_of(mirror_.graph); }

  /// The id that stands for the vertex that gives a value.
  static Id owner(Value value) {
    return value.producer() ? Access::id(value.producer()) : Access::id(value);
  }

  /// A vertex that has readers cannot show that it has become an output. An Identity behind it can.
  void keep_outputs() {
    edit_graph(mirror_.graph, [this](Editor& edit) {
      for (const Value output : mirror_.graph.outputs()) {
        if (owner(output) < first_new_ && !were_outputs_[owner(output)] &&
            !output.readers().empty()) {
          const Value copy = edit.add("Identity", {output});
          edit.set_type(copy, output.type());
          edit.add_output(copy);
        }
      }
    });
  }

  /// The nodes that stay, but with other attributes or types, or as new outputs.
  [[nodiscard]] std::vector<Node> changed_nodes() const {
    std::vector<Node> changed;
    for (const Image& image : mirror_.images) {
      const Node node = mirror_.node(image);
      if (!node) {
        continue;
      }
      const VertexFacts old = facts_of(image.vertex);
      const bool keeps_attributes = std::ranges::equal(node.attributes(), old.attributes);
      if (!keeps_attributes && !can_update) {
        throw RewriteError("a rule changed the attributes of " + describe(node) +
                           ", so the traits need update(vertex, node)");
      }
      bool is_same = keeps_attributes;
      for (std::size_t port = 0; port < node.output_count(); ++port) {
        const Value result = node.output(port);
        is_same = is_same && (were_outputs_[image.id] || !result.is_graph_output()) &&
                  (port > old.more_types.size() ||
                   result.type() == (port == 0 ? old.type : old.more_types[port - 1]));
      }
      if (!is_same) {
        changed.push_back(node);
      }
    }
    return changed;
  }

  /// For each live node, the vertices that it has taken the place of.
  [[nodiscard]] std::vector<std::vector<const Property*>> replaced_vertices() const {
    std::vector<Id> heirs(storage().size());
    for (Id id = first_new_; id < heirs.size(); ++id) {
      heirs[storage().at(id).origin] = id;
    }
    for (Id id = heirs.size(); id-- > sink;) {
      const Id into = storage().at(id).details->folded_into;
      const Id heir = into != nothing ? into : heirs[id];
      heirs[id] = !storage().at(id).dead ? id : heir > id ? heirs[heir] : nothing;
    }
    std::vector<std::vector<const Property*>> replaced(heirs.size() - first_new_);
    for (const Image& image : mirror_.images) {
      if (heirs[image.id] >= first_new_) {
        replaced[heirs[image.id] - first_new_].push_back(&graph_[image.vertex]);
      }
    }
    return replaced;
  }

  [[nodiscard]] std::vector<std::pair<Id, Property>> new_vertices() const {
    [[maybe_unused]] const auto replaced = replaced_vertices();
    std::vector<std::pair<Id, Property>> made;
    for (Id id = first_new_; id < storage().size(); ++id) {
      if (const Node node = mirror_.graph[static_cast<NodeId>(id)]) {
        if constexpr (requires { traits_.vertex(node, replaced.front()); }) {
          made.emplace_back(id, traits_.vertex(node, replaced[id - first_new_]));
        } else {
          made.emplace_back(id, traits_.vertex(node));
        }
      } else if (const Value value = mirror_.graph[static_cast<ValueId>(id)];
                 value && !value.producer()) {
        if constexpr (requires { traits_.leaf(value); }) {
          made.emplace_back(id, traits_.leaf(value));
        } else {
          throw RewriteError("a rule made a constant or an input, so the traits need leaf(value)");
        }
      }
    }
    return made;
  }

  [[nodiscard]] bool keeps_edge(const Image& reader, std::size_t port) const {
    return port < reader.operands.size() &&
           mirror_.node(reader).input(port) == reader.operands[port];
  }

  void remove_edges() {
    const auto is_gone = [this](const auto& edge) {
      return !keeps_edge(mirror_.images[mirror_.index_of(target(edge, graph_))],
                         EdgePorts(traits_.ports(graph_[edge])).input);
    };
    for (const Image& image : mirror_.images) {
      remove_out_edge_if(image.vertex, is_gone, graph_);
    }
  }

  void add_vertices_and_edges(std::vector<std::pair<Id, Property>>& made) {
    mirror_.vertex_of.resize(storage().size());
    for (auto& [id, property] : made) {
      graph_[mirror_.vertex_of[id] = add_vertex(graph_)] = std::move(property);
    }
    const auto add_inputs = [this](const Image& reader) {
      const Node node = mirror_.node(reader);
      for (std::size_t port = 0; port < node.input_count(); ++port) {
        if (const Value input = node.input(port); input && !keeps_edge(reader, port)) {
          graph_[add_edge(mirror_.vertex_of[owner(input)], reader.vertex, graph_).first] =
              traits_.edge(EdgePorts{port, input.port()});
        }
      }
    };
    std::ranges::for_each(mirror_.images, add_inputs);
    for (const auto& entry : made) {
      add_inputs({mirror_.vertex_of[entry.first], entry.first});
    }
  }

  void remove_vertices() {
    std::vector<Vertex> gone;
    for (const Image& image : mirror_.images) {
      if (storage().at(image.id).dead) {
        gone.push_back(image.vertex);
      }
    }
    if constexpr (std::integral<Vertex>) {
      renumber_without(gone);
    } else {
      for (const Vertex vertex : gone) {
        remove_vertex(vertex, graph_);
      }
    }
  }

  /// With vecS, each remove_vertex renumbers the whole graph. This does so once for all of them.
  void renumber_without(const std::vector<Vertex>& gone) {
    std::vector<Vertex> numbers;
    std::vector<typename G::vertex_property_type> kept;
    std::vector<std::tuple<Vertex, Vertex, typename G::edge_property_type>> links;
    for (Vertex vertex = 0; vertex < num_vertices(graph_); ++vertex) {
      numbers.push_back(kept.size());
      if (vertex - kept.size() == gone.size() || gone[vertex - kept.size()] != vertex) {
        kept.push_back(std::move(get(boost::vertex_all, graph_)[vertex]));
      }
      for (auto [at, end] = out_edges(vertex, graph_); at != end; ++at) {
        links.emplace_back(vertex, target(*at, graph_),
                           std::move(get(boost::edge_all, graph_)[*at]));
      }
    }
    graph_.clear();
    for (auto& property : kept) {
      const Vertex vertex = add_vertex(graph_);
      get(boost::vertex_all, graph_)[vertex] = std::move(property);
    }
    for (const auto& [from, to, property] : links) {
      add_edge(numbers[from], numbers[to], property, graph_);
    }
  }

  G& graph_;
  T& traits_;
  Mirror<G> mirror_;
  Id first_new_;
  std::vector<bool> were_outputs_;
};

} // namespace detail

/// Applies rules to an adjacency_list of your own, in time that grows as it does. Vertices and
/// edges that no rule removes keep their properties, and their descriptors as far as remove_vertex
/// lets them. If a rule or the traits' `vertex` or `leaf` throws, the graph is as it was.
template <class G, class T, detail::RuleOrSet Rules>
  requires requires { typename G::vertex_bundled; } && detail::Directed<G> && std::is_class_v<T>
RewriteReport rewrite(G& graph, T traits, const Rules& given, const RewriteOptions& options = {}) {
  constexpr bool fits = GraphTraits<T, G>;
  static_assert(fits, "qfuse: the traits of a graph need op(vertex), ports(edge), vertex(node) and "
                      "edge(ports), on its bundled properties");
  static_assert(std::same_as<typename G::edge_parallel_category, boost::allow_parallel_edge_tag>,
                "qfuse: a node may read a value twice, so the graph must allow parallel edges");
  if constexpr (fits) {
    const auto set = rules(given);
    return detail::InPlace<G, T>(graph, traits).run(detail::job_of(set), options);
  } else {
    return {};
  }
}

} // namespace qfuse
