// Models from and to onnx's text form.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/functions/function_table.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/tensor_proto.hpp"
#include "qfuse/support/linkage.hpp"

#include <onnx/defs/parser.h>
#include <onnx/defs/printer.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse {
namespace detail {

/// onnx's printer shows only the fields that hold numbers, not raw bytes.
inline void spell_out(const Tensor& tensor, onnx::TensorProto& proto) {
  const ElementType type = tensor.element_type();
  proto.Clear();
  write_header(tensor, proto);
  for (std::size_t i = 0; type != ElementType::string && i < tensor.size(); ++i) {
    if (type == ElementType::float32) {
      proto.add_float_data(tensor.at<float>(i));
    } else if (type == ElementType::float64) {
      proto.add_double_data(tensor.at<double>(i));
    } else if (type == ElementType::int64) {
      proto.add_int64_data(tensor.at<std::int64_t>(i));
    } else if (type == ElementType::uint32 || type == ElementType::uint64) {
      proto.add_uint64_data(tensor.at<std::uint64_t>(i));
    } else if (is_numeric(type) && !is_floating(type)) {
      proto.add_int32_data(tensor.at<std::int32_t>(i));
    } else {
      throw ModelError("onnx has no text form for a tensor of " + to_string(type));
    }
  }
  if (type == ElementType::string) {
    write_data(tensor, proto);
  }
}

inline onnx::AttributeProto& add_printed_node(onnx::GraphProto& graph, const std::string& type,
                                              const std::string& output,
                                              const std::string& attribute) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(type);
  node.add_output(output);
  node.add_attribute()->set_name(attribute);
  return *node.mutable_attribute(0);
}

/// Turns initializers into Constant nodes, which every version of onnx prints. It prints no floats
/// of 16 bits, so those become a Cast of wider ones.
inline void make_printable(onnx::GraphProto& graph) {
  onnx::GraphProto constants;
  for (onnx::TensorProto& proto : *graph.mutable_initializer()) {
    const std::string name = proto.name();
    const Tensor tensor = TensorReader().take(proto, name);
    const bool narrow =
        is_floating(tensor.element_type()) && bit_width(tensor.element_type()) == 16;
    auto& value = add_printed_node(constants, "Constant", narrow ? name + "_wide" : name, "value");
    value.set_type(onnx::AttributeProto::TENSOR);
    spell_out(narrow ? tensor.cast(ElementType::float32) : tensor, *value.mutable_t());
    if (narrow) {
      auto& to = add_printed_node(constants, "Cast", name, "to");
      to.set_type(onnx::AttributeProto::INT);
      to.set_i(static_cast<std::int64_t>(tensor.element_type()));
      constants.mutable_node()->rbegin()->add_input(name + "_wide");
    }
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) {
        spell_out(TensorReader().take(*attribute.mutable_t(), node.name()), *attribute.mutable_t());
      } else if (attribute.has_g()) {
        make_printable(*attribute.mutable_g());
      }
    }
  }
  constants.mutable_node()->MergeFrom(graph.node());
  graph.clear_initializer();
  graph.mutable_node()->Swap(constants.mutable_node());
}

/// Turns each way in which onnx's parser fails into a ModelError.
template <std::invocable Parse> void parse_text(const char* what, const Parse& parse) {
  std::string fault;
  try {
    const auto status = parse();
    fault = status.IsOK() ? "" : status.ErrorMessage();
  } catch (const std::logic_error& error) {
    fault = std::string("a number is malformed or out of range (") + error.what() + ")";
  }
  if (!fault.empty()) {
    throw ModelError("the text is not " + std::string(what) + ": " + fault);
  }
}

} // namespace detail

QFUSE_INLINE Model from_text(std::string_view text, std::int64_t opset) {
  namespace onnx = detail::onnx;
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  const bool has_header = start != std::string_view::npos && text[start] == '<';
  const std::string whole =
      (has_header ? "" : "<ir_version: 4, opset_import: [\"\" : " + std::to_string(opset) + "]> ") +
      std::string(text);
  onnx::ModelProto proto;
  detail::parse_text("a model", [&] { return onnx::OnnxParser::Parse(proto, whole.c_str()); });
  return from_proto(std::move(proto));
}

QFUSE_INLINE void define_operators(Model& model, std::string_view functions) {
  namespace onnx = detail::onnx;
  Model defined = model;
  defined.envelope.unparsed += model.envelope.definitions;
  const std::string text(functions);
  for (onnx::OnnxParser parser(text.c_str()); !parser.EndOfInput();) {
    onnx::ModelProto added;
    onnx::FunctionProto& function = *added.add_functions();
    detail::parse_text("a function", [&] { return parser.Parse(function); });
    const Op op = Op::named(function.domain(), function.name());
    if (op.domain().empty() || detail::FunctionTable(defined).find(op, {})) {
      throw OptionError(detail::in_quotes(function.name()) +
                        (op.domain().empty() ? " needs a domain" : " is defined already"));
    }
    defined.envelope.unparsed += added.SerializeAsString();
    defined.envelope.definitions += added.SerializeAsString();
  }
  // It refuses recursion, which inference would follow without end.
  detail::FunctionTable(defined).callers_first();
  defined.envelope.unparsed = model.envelope.unparsed;
  infer_shapes(defined);
  model.envelope.definitions = std::move(defined.envelope.definitions);
  infer_shapes(model);
}

QFUSE_INLINE std::string to_text(const Model& model) {
  detail::onnx::ModelProto proto = to_proto(model);
  detail::make_printable(*proto.mutable_graph());
  std::string imports;
  for (const auto& entry : proto.opset_import()) {
    detail::append_item(imports, '"' + entry.domain() + "\" : " + std::to_string(entry.version()));
  }
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out.precision(std::numeric_limits<float>::max_digits10);
  out << "<ir_version: " << proto.ir_version() << ", opset_import: [" << imports << "]>\n"
      << proto.graph() << '\n';
  for (const auto& function : proto.functions()) {
    out << function << '\n';
  }
  return out.str();
}

} // namespace qfuse
