// Between AttributeProto and Attribute, graphs aside.
#pragma once

#include "qfuse/graph/attribute.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/tensor_proto.hpp"

#include <optional>
#include <string>

namespace qfuse::detail {

inline Attribute read_attribute(onnx::AttributeProto& proto, TensorReader& tensors,
                                const std::string& owner) {
  const std::string& name = proto.name();
  switch (proto.type()) {
  case onnx::AttributeProto::INT: return {name, proto.i()};
  case onnx::AttributeProto::FLOAT: return {name, proto.f()};
  case onnx::AttributeProto::STRING: return {name, proto.s()};
  case onnx::AttributeProto::INTS: return {name, Ints(proto.ints().begin(), proto.ints().end())};
  case onnx::AttributeProto::FLOATS:
    return {name, Floats(proto.floats().begin(), proto.floats().end())};
  case onnx::AttributeProto::TENSOR: return {name, tensors.take(*proto.mutable_t(), owner)};
  case onnx::AttributeProto::GRAPHS:
    // The values that those graphs capture would not be tracked, so they could be removed or
    // renamed.
    throw ModelError("attribute " + in_quotes(name) + " of " + in_quotes(owner) +
                     " is a list of graphs, which no ONNX operator has and qfuse cannot keep");
  default: return AttributeAccess::make(name, Opaque{proto.SerializeAsString()});
  }
}

inline void write_attribute(const Attribute& attribute, onnx::AttributeProto& proto) {
  if (const std::string* opaque = AttributeAccess::opaque(attribute)) {
    proto = parsed<onnx::AttributeProto>(*opaque);
  } else if (const auto* integer = attribute.get<std::int64_t>()) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = attribute.get<float>()) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = attribute.get<std::string>()) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = attribute.get<Ints>()) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = attribute.get<Floats>()) {
    proto.set_type(onnx::AttributeProto::FLOATS);
    proto.mutable_floats()->Add(reals->begin(), reals->end());
  } else if (const auto* tensor = attribute.get<Tensor>()) {
    proto.set_type(onnx::AttributeProto::TENSOR);
    write_header(*tensor, *proto.mutable_t());
    write_data(*tensor, *proto.mutable_t());
  }
  proto.set_name(attribute.name());
}

/// The value of a Constant node with this attribute, unless it is sparse or a string.
inline std::optional<Tensor> constant_from(const Attribute& attribute) {
  if (const auto* tensor = attribute.get<Tensor>()) {
    return *tensor;
  }
  if (const auto* integer = attribute.get<std::int64_t>()) {
    return Tensor::scalar(*integer);
  }
  if (const auto* real = attribute.get<float>()) {
    return Tensor::scalar(*real);
  }
  if (const auto* integers = attribute.get<Ints>()) {
    return Tensor::list(*integers);
  }
  const auto* reals = attribute.get<Floats>();
  return reals != nullptr ? std::optional(Tensor::list(*reals)) : std::nullopt;
}

} // namespace qfuse::detail
