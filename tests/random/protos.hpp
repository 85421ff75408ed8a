// Writing onnx's messages, without the exporter that is under test.
#pragma once

#include "qfuse/graph/attribute.hpp"
#include "qfuse/model/proto.hpp"

#include <concepts>
#include <cstdint>
#include <string>
#include <vector>

namespace qfuse::testing::random_graphs {

namespace onnx = detail::onnx;

inline onnx::TensorProto tensor_proto(const Tensor& tensor, const std::string& name = "") {
  onnx::TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(static_cast<int>(tensor.element_type()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  const auto* bytes = reinterpret_cast<const char*>(tensor.bytes().data());
  proto.set_raw_data(std::string(bytes, bytes + tensor.bytes().size()));
  return proto;
}

/// An extent that is `dynamic` is left open, under the name that `names` has for it if any.
inline onnx::ValueInfoProto value_info(const std::string& name, ElementType type,
                                       const Shape& shape,
                                       const std::vector<std::string>& names = {}) {
  onnx::ValueInfoProto info;
  info.set_name(name);
  auto& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type));
  auto& extents = *tensor.mutable_shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    auto& extent = *extents.add_dim();
    if (axis < names.size() && !names[axis].empty()) {
      extent.set_dim_param(names[axis]);
    } else if (shape[axis] != dynamic) {
      extent.set_dim_value(shape[axis]);
    }
  }
  return info;
}

inline onnx::ModelProto empty_model(std::int64_t opset) {
  onnx::ModelProto model;
  model.set_ir_version(opset < 19 ? 8 : 10);
  model.add_opset_import()->set_version(opset);
  model.mutable_graph()->set_name("random");
  return model;
}

/// An attribute, from a name and a value.
struct Setting {
  using Proto = onnx::AttributeProto;

  template <std::integral T> Setting(const char* name, T value) : Setting(name, Proto::INT, {}) {
    proto.set_i(static_cast<std::int64_t>(value));
  }
  Setting(const char* name, float value) : Setting(name, Proto::FLOAT, {}) { proto.set_f(value); }
  Setting(const char* name, const std::string& value) : Setting(name, Proto::STRING, {}) {
    proto.set_s(value);
  }
  Setting(const char* name, ElementType value) : Setting(name, static_cast<int>(value)) {}
  Setting(const char* name, const Ints& value) : Setting(name, Proto::INTS, {}) {
    proto.mutable_ints()->Add(value.begin(), value.end());
  }
  Setting(const char* name, const Tensor& value) : Setting(name, Proto::TENSOR, {}) {
    *proto.mutable_t() = tensor_proto(value);
  }
  Setting(const char* name, const onnx::GraphProto& value) : Setting(name, Proto::GRAPH, {}) {
    *proto.mutable_g() = value;
  }

  Proto proto;

private:
  struct Blank {};

  Setting(const char* name, Proto::AttributeType type, Blank /*tag*/) {
    proto.set_name(name);
    proto.set_type(type);
  }
};

using Settings = std::vector<Setting>;

inline onnx::NodeProto node_proto(const std::string& op, const std::vector<std::string>& inputs,
                                  const std::vector<std::string>& outputs,
                                  const Settings& settings = {}) {
  onnx::NodeProto node;
  node.set_op_type(op);
  for (const std::string& input : inputs) {
    node.add_input(input);
  }
  for (const std::string& output : outputs) {
    node.add_output(output);
  }
  for (const Setting& setting : settings) {
    *node.add_attribute() = setting.proto;
  }
  return node;
}

} // namespace qfuse::testing::random_graphs
