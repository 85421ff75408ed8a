// Reading and writing models: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/model/proto.hpp"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace qfuse {

/// Reads a model and infers its shapes. External data is mapped, and must not change meanwhile.
/// Constant nodes become constants. An input with a default value stays an input, unless it is
/// plainly a weight.
Model load(const std::filesystem::path& path);

/// Reads the bytes of a model that has no external data.
Model parse(std::string_view bytes);

/// Takes over a ModelProto that has no external data.
Model from_proto(detail::onnx::ModelProto proto);

/// Reads onnx's text form. Without a header in angle brackets, the graph has this opset.
Model from_text(std::string_view text, std::int64_t opset = 17);

/// A model in onnx's text form, with all its weights and without its metadata.
std::string to_text(const Model& model);

/// Gives values the types and shapes that can be inferred. Loading does this; call it again after
/// edits that add values.
void infer_shapes(Model& model);

/// Teaches shape inference a custom operator, for this model and its copies, and infers anew.
void set_shape_rule(Model& model, Op custom, ShapeRule rule);

/// Says what custom operators mean, as functions in onnx's text form. That gives them their shapes,
/// and lets `verify` run them. It holds for this model and its copies, is not saved, and infers
/// anew.
void define_operators(Model& model, std::string_view functions);

/// Rewrites a model, with its bodies and local functions, to give the same results at exactly this
/// opset of the default domain. One that has it or a newer one is left alone. Throws ModelError,
/// and leaves the model as it was, if the linked onnx does not know the opset or a node has no form
/// in it.
template <IsModel M> void raise_opset(M& model, std::int64_t opset);

namespace detail {

/// `raise_opset` without its copy: if this throws, the model is of no more use. Asked for 13, it
/// may end at 14. From 13 on it infers types only at the end, so the graph may already hold nodes
/// that need the new opset.
template <IsModel M> void require_opset(M& model, std::int64_t least);

} // namespace detail

struct SaveOptions {
  /// Put the weights in a file of their own even if the model is under 2 GB.
  bool external_data = false;
  /// Allow the path to be one that the model was loaded from, or one that `protect` was given.
  bool overwrite_source = false;
};

/// Writes a model whole or not at all: until it is complete, an earlier one at `path` stays whole.
/// Weights over 2 GB go to a file beside it. No file is ever removed. Returns the number of bytes
/// written.
std::size_t save(const Model& model, const std::filesystem::path& path,
                 const SaveOptions& options = {});

/// The bytes of a model that is under 2 GB.
std::string serialize(const Model& model);

detail::onnx::ModelProto to_proto(const Model& model);

} // namespace qfuse
