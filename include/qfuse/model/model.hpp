// An ONNX model in memory.
#pragma once

#include "qfuse/graph/graph.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

/// Gives the types of a node's outputs from those of its inputs. Either may be unknown, in whole or
/// in part. The node serves for its attributes and constant inputs.
using ShapeRule = std::function<std::vector<Type>(Node node, const std::vector<Type>& inputs)>;

namespace detail {

/// By id, what each node was called when placement began. Other ids have nothing.
using SourceLabels = std::vector<std::optional<std::string>>;

struct Envelope {
  /// The ModelProto without its graph and opsets: metadata, local functions and unknown fields.
  std::string unparsed;
  /// The files that the model was read from.
  std::vector<std::filesystem::path> sources;
  /// The other files that `save` must not overwrite.
  std::vector<std::filesystem::path> protected_files{};
  /// The weights that the file also listed as inputs, so that a feed could override them.
  std::vector<ValueId> overridable{};
  std::shared_ptr<const SourceLabels> source_labels{};
  /// By the name of a custom operator.
  std::map<std::string, ShapeRule, std::less<>> shape_rules{};
  /// A serialized ModelProto whose functions say what custom operators mean. They are not saved.
  std::string definitions{};
  /// By how many bytes folding has made the constants grow.
  std::int64_t folding_growth = 0;
  /// If the user has said so, the input that each of these outputs feeds in the next run.
  std::map<std::string, std::string> state{};
};

inline std::size_t weight_bytes(const Graph& graph) {
  std::size_t bytes = 0;
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    const Tensor* weight = graph[static_cast<ValueId>(id)].constant();
    bytes += weight != nullptr ? weight->bytes().size() : 0;
  }
  return bytes;
}

} // namespace detail

/// A graph and all that surrounds it in a file. Copies share their weights.
struct Model {
  Graph graph{};
  detail::Envelope envelope{};
};

/// A function that instantiates rules is a template of this one type, so that only the units that
/// call it compile those rules.
template <class M>
concept IsModel = std::same_as<M, Model>;

/// Shapes for a model's inputs, by name.
using InputShapes = std::map<std::string, Shape, std::less<>>;

} // namespace qfuse
