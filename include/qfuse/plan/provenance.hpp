// What the nodes and values of a prepared model stand for in the model that the user gave.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/editor.hpp"

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

namespace qfuse::detail {

/// The model as it is now becomes the one that the user's lists speak of.
inline void take_as_source(Model& model) {
  auto labels = std::make_shared<SourceLabels>(model.graph.id_limit());
  for (std::size_t id = 0; id < labels->size(); ++id) {
    if (const Node node = model.graph[static_cast<NodeId>(id)]) {
      (*labels)[id] = label(node);
    }
  }
  model.envelope.source_labels = std::move(labels);
}

/// The node of the source that a node is, or that it was added for; `nothing` if there is none.
inline Id source_of(const Model& model, Id node) {
  const auto& labels = model.envelope.source_labels;
  while (labels && node >= labels->size()) {
    node = storage_of(model.graph).at(node).origin;
  }
  return node;
}

/// What the user calls a node. An unnamed one goes by the first output that it had in the source.
inline std::string source_label(const Model& model, Node node) {
  const auto& labels = model.envelope.source_labels;
  const Id source = source_of(model, Access::id(node));
  return labels && node.name().empty() && (*labels)[source] ? *(*labels)[source] : label(node);
}

inline bool is_derived(Value value, Derivation::Kind kind) {
  const auto& derivation = Access::vertex(value).details->derivation;
  return derivation && derivation->kind == kind;
}

/// The key of a value in `Ranges`. A widened one has the range of its source.
inline const std::string& range_name(Value value) {
  return is_derived(value, Derivation::Kind::widened)
             ? Access::vertex(value).details->derivation->source
             : value.name();
}

/// Only a hint to whoever reads the file. Inside qfuse, `Details::derivation` tells.
inline std::string suffix_for(Derivation::Kind kind) {
  return kind == Derivation::Kind::widened ? "/float32" : "/equalized";
}

/// Notes that `value` is another form of `source`, and names it after that. They may be one.
inline void derive(Editor& edit, Value value, Value source, Derivation::Kind kind) {
  auto derivation = std::make_shared<const Derivation>(Derivation{kind, range_name(source)});
  // Renaming takes the snapshot from which a refused edit is taken back.
  edit.rename(value, source.name() + suffix_for(kind));
  Access::vertex(value).details->derivation = std::move(derivation);
}

} // namespace qfuse::detail
