// Reading a model, and saying what is wrong with a file that is not one.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/default_inputs.hpp"
#include "qfuse/model/functions/function_table.hpp"
#include "qfuse/model/importer.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/packed_ops.hpp"
#include "qfuse/support/file.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse::detail {

/// What a file that does not parse as a model appears to be, and what to do about it.
inline std::string diagnose(std::string_view bytes) {
  struct Signature {
    std::size_t offset;
    std::string_view mark;
    std::string_view advice;
  };
  constexpr std::array<Signature, 11> signatures = {{
      {0, "version https://git-lfs", "a Git LFS pointer; fetch the model with 'git lfs pull'"},
      {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint; export the model to ONNX"},
      {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"},
      {0, "\x80\x04", "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"},
      {0, "\x89HDF", "an HDF5 file, such as a Keras model; convert it to ONNX"},
      {0, "\x1f\x8b", "compressed with gzip; unpack it"},
      {0, "GGUF", "a GGUF file; export the original model to ONNX"},
      {0, "\x93NUMPY", "a NumPy array; are the model and the samples swapped?"},
      {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
      {4, "ORTM", "in ONNX Runtime's own format; use the .onnx file that it was made from"},
      {8, "{\"", "a safetensors file, which holds only weights; export the model to ONNX"},
  }};
  for (const Signature& signature : signatures) {
    if (bytes.size() > signature.offset &&
        bytes.substr(signature.offset).starts_with(signature.mark)) {
      return "it is " + std::string(signature.advice);
    }
  }
  if (bytes.empty()) {
    return "it is empty";
  }
  if (bytes.front() == '<') {
    return "it is a web page; download the model itself";
  }
  return "it is not an ONNX model, or it is cut short; copy or export it again";
}

inline onnx::ModelProto parse_proto(std::string_view bytes) {
  if (bytes.size() > limits::message_bytes) {
    throw ModelError("it is over 2 GB, which ONNX allows only with external data");
  }
  onnx::ModelProto proto;
  if (!proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !proto.has_graph()) {
    throw ModelError(diagnose(bytes));
  }
  return proto;
}

/// From a stream, since the pages of a mapped file would stay in memory beside their copies.
inline onnx::ModelProto read_proto(const std::filesystem::path& path) {
  const MappedFile file(path);
  std::ifstream stream(path, std::ios::binary);
  onnx::ModelProto proto;
  if (file.text().size() <= limits::message_bytes && proto.ParseFromIstream(&stream) &&
      proto.has_graph()) {
    return proto;
  }
  return parse_proto(file.text());
}

inline Opsets read_opsets(const onnx::ModelProto& proto) {
  Opsets opsets;
  for (const auto& entry : proto.opset_import()) {
    const std::string domain = entry.domain() == "ai.onnx" ? "" : entry.domain();
    // An onnx that is too old infers wrong shapes for newer operators, and does not say so.
    if (const std::int64_t newest = newest_opset(domain); newest != 0 && entry.version() > newest) {
      throw ModelError("it uses opset " + std::to_string(entry.version()) + " of " +
                       in_quotes(domain.empty() ? "ai.onnx" : domain) +
                       ", and the linked onnx knows only up to " + std::to_string(newest) +
                       "; export it at an older opset, or build qfuse with a newer onnx");
    }
    opsets[domain] = entry.version();
  }
  if (opsets.empty()) {
    throw ModelError("it imports no opset, so it may be cut short; copy or export it again");
  }
  opsets.emplace("", 13);
  return opsets;
}

/// Local functions are kept as they are, so tensors in them must not point into another folder.
inline void embed_external_data(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                                TensorReader& tensors) {
  const auto embed = [&](onnx::TensorProto& proto) { embed_external_data(proto, tensors); };
  for (auto& node : nodes) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) {
        embed(*attribute.mutable_t());
      }
      if (attribute.has_sparse_tensor()) {
        embed(*attribute.mutable_sparse_tensor()->mutable_values());
        embed(*attribute.mutable_sparse_tensor()->mutable_indices());
      }
      if (attribute.has_g()) {
        std::for_each(attribute.mutable_g()->mutable_initializer()->begin(),
                      attribute.mutable_g()->mutable_initializer()->end(), embed);
        embed_external_data(*attribute.mutable_g()->mutable_node(), tensors);
      }
    }
  }
}

inline Model import_model(onnx::ModelProto proto, std::optional<std::filesystem::path> file) {
  TensorReader tensors(std::move(file));
  const Opsets opsets = read_opsets(proto);
  const DefaultInputs defaults(proto);
  Model model{Importer(opsets, tensors).read(*proto.mutable_graph())};
  for (auto& function : *proto.mutable_functions()) {
    embed_external_data(*function.mutable_node(), tensors);
  }
  proto.clear_graph();
  proto.clear_opset_import();
  model.envelope = {proto.SerializeAsString(), tensors.files()};
  defaults.restore(model);
  add_packed_shape_rules(model);
  // Shape inference visits a function once for each call.
  FunctionTable(model).refuse_explosion(model.graph);
  infer_shapes(model);
  return model;
}

} // namespace qfuse::detail
