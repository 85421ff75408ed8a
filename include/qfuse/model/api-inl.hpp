// The definitions for api.hpp.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/files/load.hpp"
#include "qfuse/model/files/save.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/support/linkage.hpp"

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse {

QFUSE_INLINE void infer_shapes(Model& model) {
  detail::infer_once(model, false);
  if (detail::shape_arithmetic_is_worth_following(model.graph)) {
    detail::infer_once(model, true);
  }
}

QFUSE_INLINE void set_shape_rule(Model& model, Op custom, ShapeRule rule) {
  if (custom.is_standard() || !rule) {
    throw OptionError("a shape rule needs a function and a custom operator, and " +
                      detail::in_quotes(custom.name()) +
                      (rule ? " is a standard one" : " has none"));
  }
  model.envelope.shape_rules[std::string(custom.name())] = std::move(rule);
  infer_shapes(model);
}

QFUSE_INLINE Model from_proto(detail::onnx::ModelProto proto) {
  return detail::import_model(std::move(proto), std::nullopt);
}

QFUSE_INLINE Model parse(std::string_view bytes) { return from_proto(detail::parse_proto(bytes)); }

QFUSE_INLINE Model load(const std::filesystem::path& path) {
  try {
    auto proto = detail::read_proto(path);
    Model model = detail::import_model(std::move(proto), std::filesystem::absolute(path));
    model.envelope.sources.push_back(std::filesystem::absolute(path));
    return model;
  } catch (const ModelError& error) {
    throw ModelError("cannot load " + detail::in_quotes(path.string()) + ": " + error.what());
  }
}

QFUSE_INLINE detail::onnx::ModelProto to_proto(const Model& model) {
  detail::Exporter exported = detail::export_model(model);
  detail::require_typed_outputs(model, exported);
  for (const auto& [proto, tensor] : exported.pending) {
    detail::write_data(*tensor, *proto);
  }
  return std::move(exported.proto);
}

QFUSE_INLINE std::string serialize(const Model& model) {
  detail::Exporter exported = detail::export_model(model);
  detail::require_typed_outputs(model, exported);
  return detail::Encoding(exported).bytes();
}

QFUSE_INLINE std::size_t save(const Model& model, const std::filesystem::path& path,
                              const SaveOptions& options) {
  if (!options.overwrite_source) {
    detail::refuse_source(model, path);
  }
  detail::AtomicFile file(path);
  detail::Exporter exported = detail::export_model(model);
  detail::require_typed_outputs(model, exported);
  std::size_t data_size = 0;
  if (options.external_data || detail::needs_external_data(exported)) {
    data_size = detail::write_external_data(exported, path);
  }
  const detail::Encoding encoding(exported);
  for (const std::string_view piece : encoding.pieces()) {
    file.write(piece);
  }
  file.commit();
  return encoding.size() + data_size;
}

} // namespace qfuse
