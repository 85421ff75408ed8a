// What qfuse takes from the onnx library: operators' definitions, types and inference.
#pragma once

#include "qfuse/graph/op.hpp"
#include "qfuse/graph/storage.hpp"
#include "qfuse/model/proto.hpp"
#include "qfuse/support/error.hpp"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace qfuse::detail {

template <class M>
concept Message = std::derived_from<M, google::protobuf::MessageLite>;

template <Message M> M parsed(const std::string& unparsed) {
  M message;
  if (!message.ParseFromString(unparsed)) {
    throw ModelError("a part of the model is nested too deeply to be written again");
  }
  return message;
}

/// onnx's definitions of operators. If its build has not registered them, the first call does.
const onnx::ISchemaRegistry& schema_registry();

/// The newest version of a domain that the linked onnx knows, or 0.
inline std::int64_t newest_opset(const std::string& domain = "") {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto found = ranges.find(domain);
  return found == ranges.end() ? 0 : found->second.second;
}

/// The definition of an operator at the imported version, or null if onnx has none.
inline const onnx::OpSchema* find_schema(Op op, const Opsets& opsets) {
  const auto version = opsets.find(op.domain());
  if (version == opsets.end() || (op.domain().empty() && !op.is_standard())) {
    return nullptr;
  }
  return schema_registry().GetSchema(std::string(op.type()), static_cast<int>(version->second),
                                     std::string(op.domain()));
}

/// The same, remembered for each standard operator.
class Schemas {
public:
  explicit Schemas(const Opsets& opsets) : opsets_(&opsets) {}

  const onnx::OpSchema* operator[](Op op) {
    const onnx::OpSchema*& known = standard_[OpAccess::id(op)];
    return known != nullptr && op.is_standard() ? known : known = find_schema(op, *opsets_);
  }

private:
  const Opsets* opsets_;
  std::array<const onnx::OpSchema*, 256> standard_{};
};

/// The first line of a message of onnx's, made safe to print.
inline std::string first_line(std::string_view message) {
  return printable(message.substr(0, message.find('\n')));
}

inline Type read_type(const onnx::TypeProto& proto) {
  Type type{element_type_numbered(proto.tensor_type().elem_type())};
  const auto& dims = proto.tensor_type().shape().dim();
  if (proto.tensor_type().has_shape() && static_cast<std::size_t>(dims.size()) <= limits::rank) {
    Shape& shape = type.shape.emplace();
    shape.reserve(static_cast<std::size_t>(dims.size()));
    for (const auto& dim : dims) {
      const bool known =
          dim.has_dim_value() && dim.dim_value() >= 0 && dim.dim_value() <= limits::tensor_elements;
      shape.push_back(known ? dim.dim_value() : dynamic);
    }
  }
  return type;
}

inline void write_type(const Type& type, onnx::TypeProto& proto) {
  auto& tensor = *proto.mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type.element));
  if (type.shape) {
    auto& shape = *tensor.mutable_shape();
    for (const std::int64_t extent : *type.shape) {
      auto& dim = *shape.add_dim();
      if (extent != dynamic) {
        dim.set_dim_value(extent);
      }
    }
  }
}

} // namespace qfuse::detail
