// Makes the layers inside local functions and bodies reachable for plans and for ranges.
#pragma once

#include "qfuse/model/functions/functions.hpp"
#include "qfuse/model/names.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/table.hpp"
#include "qfuse/plan/provenance.hpp"
#include "qfuse/rewrite/bodies.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <utility>

namespace qfuse::detail {

/// The layers and the Gathers, which may read tables, with those in bodies.
inline std::size_t count_weight_readers(const Graph& graph) {
  std::size_t count = 0;
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    const Node node = graph[static_cast<NodeId>(id)];
    count += is_weighted_layer(node) || (node.is("Gather") && node.input(0).constant() != nullptr)
                 ? 1U
                 : 0U;
  }
  for_each_body(graph, [&](Node /*owner*/, const Attribute& attribute) {
    count += count_weight_readers(*attribute.body());
  });
  return count;
}

/// Each call needs its own scales and weights, so the file's functions are inlined if they hold
/// layers, unless the table describes one as an operator. A call's name then means all its nodes.
inline void inline_layers(Model& model, const OpTable& operators) {
  const auto file = parsed<onnx::ModelProto>(model.envelope.unparsed);
  const auto is_described = [&](const onnx::FunctionProto& function) {
    return operators[Op::named(function.domain(), function.name())].classes != OpClass::none;
  };
  if (file.functions_size() == 0 || std::ranges::any_of(file.functions(), is_described)) {
    return;
  }
  Model flat = model;
  take_as_source(flat);
  const SourceLabels calls = *flat.envelope.source_labels;
  inline_functions(flat);
  if (count_weight_readers(flat.graph) == count_weight_readers(model.graph)) {
    return;
  }
  settle_names(flat.graph);
  take_as_source(flat);
  SourceLabels labels = *flat.envelope.source_labels;
  for (std::size_t id = 0; id < calls.size(); ++id) {
    labels[id] = calls[id] ? calls[id] : labels[id];
  }
  flat.envelope.source_labels = std::make_shared<const SourceLabels>(std::move(labels));
  model = std::move(flat);
}

/// `taken` has, for each name, the last number that was appended to it.
inline void name_body_values(Graph& graph, std::map<std::string, std::size_t>& taken, bool rename) {
  Storage& storage = storage_of(graph);
  for (Id id = sink + 1; id < storage.size(); ++id) {
    const Value value = graph[static_cast<ValueId>(id)];
    if (!value || (rename && (value.constant() != nullptr || value.use_count() == 0))) {
      continue;
    }
    const std::string stem = value.name().empty() ? "value" : value.name();
    std::string name = stem;
    while (!taken.emplace(name, 0).second && rename) {
      name = stem + "_" + std::to_string(++taken[stem]);
    }
    if (rename) {
      storage.at(id).details->name = name;
      storage.names_are_settled = false;
    }
  }
  for (Id id = sink + 1; id < storage.size(); ++id) {
    const Node owner = graph[static_cast<NodeId>(id)];
    for (std::size_t i = 0; has_body(owner) && i < owner.attributes().size(); ++i) {
      Attribute& attribute = storage.at(id).details->attributes[i];
      if (attribute.body() != nullptr && is_control_flow(owner)) {
        auto body = std::make_shared<Graph>(open_body(owner, *attribute.body()));
        name_body_values(*body, taken, true);
        attribute = AttributeAccess::make(attribute.name(), Body(std::move(body)));
      }
    }
  }
}

/// Ranges are keyed by name, and two branches may use one name for different values. A captured
/// value gets a key of its own too, which is never saved, since only some runs reach its body.
inline void name_body_values(Graph& graph) {
  bool any = false;
  for_each_body(graph, [&](Node /*owner*/, const Attribute& /*attribute*/) { any = true; });
  if (std::map<std::string, std::size_t> taken; any) {
    name_body_values(graph, taken, false);
  }
}

} // namespace qfuse::detail
