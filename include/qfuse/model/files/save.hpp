// Writing a model.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/exporter.hpp"
#include "qfuse/model/files/encoding.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/model/operand_types.hpp"
#include "qfuse/support/file.hpp"
#include "qfuse/support/hash.hpp"

#include <algorithm>
#include <cstddef>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline Exporter export_model(const Model& model) {
  std::optional<Model> typed;
  // A type error may come from a stale type, so shapes are inferred before one is reported.
  if (awaits_inference(model.graph) || !type_fault(model.graph).empty()) {
    infer_shapes(typed.emplace(model));
    if (const std::string fault = type_fault(typed->graph); !fault.empty()) {
      throw ModelError(fault + "; if a type has changed on purpose, state it with set_type");
    }
  }
  // The copy shares its constants with the model, so the pending data outlives it.
  const Model& written = typed ? *typed : model;
  return {written, Exporter::Purpose::file, Names(storage_of(written.graph))};
}

/// A runtime accepts an output without a type, but onnx's checker does not.
inline void require_typed_outputs(const Model& model, const Exporter& exported) {
  auto written = exported.proto.graph().output().begin();
  for (const Value output : model.graph.outputs()) {
    if (const auto& declared = *written++;
        !declared.has_type() && Access::vertex(output.producer()).edited == Edited::added) {
      throw ModelError("the type of output " + in_quotes(declared.name()) +
                       " is not known; state it with set_type");
    }
  }
}

inline bool needs_external_data(const Exporter& exported) {
  // Each piece of data also takes a tag, a length, and longer lengths in the messages around it.
  std::size_t size = exported.proto.ByteSizeLong();
  for (const PendingData& data : exported.pending) {
    size += data.tensor->bytes().size() + 16;
  }
  return size > limits::message_bytes;
}

inline void refuse_source(const Model& model, const std::filesystem::path& path) {
  const auto is_path = [&](const std::filesystem::path& file) { return same_file(file, path); };
  if (std::ranges::any_of(model.envelope.sources, is_path)) {
    throw FileError("cannot write " + in_quotes(path.string()) +
                    ": it is the input model or its data; choose another path");
  }
  const auto holds_path = [&](const std::filesystem::path& file) {
    return is_path(file) || (same_file(file, path.parent_path()) && std::filesystem::exists(path));
  };
  if (std::ranges::any_of(model.envelope.protected_files, holds_path)) {
    throw FileError("cannot write " + in_quotes(path.string()) +
                    ": it is one of the inputs, or another output; choose another path");
  }
}

/// A runtime looks for external data beside the path that it was given. So if that is a link into
/// another folder, both folders need the data. A link to the data would not do: onnx refuses one.
inline std::vector<std::filesystem::path> data_folders(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> folders = {folder_of(destination_of(path))};
  if (!same_file(folders.front(), folder_of(path))) {
    folders.push_back(folder_of(path));
  }
  return folders;
}

/// Runtimes can map a large tensor only if it starts on a page.
inline std::size_t padding_before(std::size_t offset, std::size_t size) {
  return (0 - offset) % (size >= 1U << 20U ? 1U << 16U : 64U);
}

/// Writes the pending data to NAME.DIGEST.data, and returns its size. Because the name follows from
/// the contents, an earlier model at `path`, and any copy of that, keeps its own data.
inline std::size_t write_external_data(Exporter& exported, const std::filesystem::path& path) {
  Digest digest;
  for (const PendingData& data : exported.pending) {
    digest.add(data.tensor->bytes());
  }
  const std::string name =
      destination_of(path).filename().string() + "." + hex(digest.value(), 16) + ".data";
  std::deque<AtomicFile> files;
  for (const std::filesystem::path& folder : data_folders(path)) {
    files.emplace_back(folder / name, permissions_of(path));
  }
  std::size_t offset = 0;
  for (const auto& [proto, tensor] : std::exchange(exported.pending, {})) {
    const std::size_t size = tensor->bytes().size();
    const std::size_t padding = padding_before(offset, size);
    for (AtomicFile& file : files) {
      file.write(std::string(padding, '\0'));
      file.write(as_text(tensor->bytes()));
    }
    proto->set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         {std::pair{"location", name}, std::pair{"offset", std::to_string(offset + padding)},
          std::pair{"length", std::to_string(size)}}) {
      auto& entry = *proto->add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    offset += padding + size;
  }
  for (AtomicFile& file : files) {
    file.commit();
  }
  return offset;
}

/// The bytes that a model takes on disk, its external data included.
inline std::size_t stored_size(const Model& model) {
  Exporter exported = export_model(model);
  if (!needs_external_data(exported)) {
    return Encoding(exported).size();
  }
  // Each tensor also names its file, its offset and its length.
  constexpr std::size_t most_for_place = 384;
  std::size_t size = 0;
  for (const PendingData& data : exported.pending) {
    size += padding_before(size, data.tensor->bytes().size()) + data.tensor->bytes().size();
  }
  return size + exported.proto.ByteSizeLong() + most_for_place * exported.pending.size();
}

} // namespace qfuse::detail
