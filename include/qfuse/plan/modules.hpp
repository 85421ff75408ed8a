// Where a node stood in the network that was exported.
#pragma once

#include "qfuse/graph/handles.hpp"

#include <google/protobuf/unknown_field_set.h>

#include <cstddef>
#include <string>

namespace qfuse::detail {

/// A node's metadata under a key, which not every release of onnx has a field for.
inline std::string metadata_of(Node node, const std::string& key) {
  using google::protobuf::UnknownField;
  constexpr int metadata_props = 9;
  const auto is_text = [](const UnknownField& field) {
    return field.type() == UnknownField::TYPE_LENGTH_DELIMITED;
  };
  google::protobuf::UnknownFieldSet fields;
  google::protobuf::UnknownFieldSet entry;
  const int count =
      fields.ParseFromString(Access::vertex(node).details->unparsed) ? fields.field_count() : 0;
  for (int i = 0; i < count; ++i) {
    if (const UnknownField& field = fields.field(i);
        field.number() == metadata_props && is_text(field) &&
        entry.ParseFromString(field.length_delimited()) && entry.field_count() == 2 &&
        is_text(entry.field(0)) && is_text(entry.field(1)) &&
        entry.field(0).length_delimited() == key) {
      return std::string(entry.field(1).length_delimited());
    }
  }
  return {};
}

/// The module around a layer's own: "/block" for "/block/conv/Conv". Empty if the graph does not
/// tell. torch.export lists the scopes as ['', 'block', 'block.conv', 'conv2d'].
inline std::string module_of(Node layer) {
  const std::string scopes = metadata_of(layer, "pkg.torch.onnx.name_scopes");
  if (const std::size_t end = scopes.rfind("', '"); end != std::string::npos && end != 0) {
    const std::size_t start = scopes.rfind('\'', end - 1) + 1;
    return scopes.substr(start, end - start);
  }
  const std::string& name = layer.name();
  const std::size_t own = name.rfind('/');
  const std::size_t outer = own == std::string::npos || own == 0 ? own : name.rfind('/', own - 1);
  return own == std::string::npos
             ? ""
             : name.substr(0, outer == std::string::npos || outer == 0 ? own : outer);
}

} // namespace qfuse::detail
