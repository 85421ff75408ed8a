// Graph to ModelProto.
#pragma once

#include "qfuse/model/attribute_proto.hpp"
#include "qfuse/model/declaration.hpp"
#include "qfuse/model/functions/local_functions.hpp"
#include "qfuse/model/model.hpp"
#include "qfuse/model/names.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/sparse.hpp"
#include "qfuse/model/unparsed.hpp"
#include "qfuse/model/validation.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// An initializer whose data has not been copied into it.
struct PendingData {
  onnx::TensorProto* proto;
  const Tensor* tensor;
};

/// The oldest IR version that may hold an opset, and initializers that are not inputs.
inline std::int64_t least_ir_version(std::int64_t opset) {
  constexpr std::array<std::int64_t, 9> first_opsets = {10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 4 +
         (std::upper_bound(first_opsets.begin(), first_opsets.end(), opset) - first_opsets.begin());
}

class Exporter {
public:
  enum class Purpose : std::uint8_t {
    /// All that the model holds.
    file,
    /// Only what shape inference needs and can rely on. Weights have no data.
    inference,
  };

  /// The data of the initializers is left out, and listed in `pending`.
  Exporter(const Model& model, Purpose purpose, const Names& names)
      : purpose_(purpose), opsets_(storage_of(model.graph).opsets), schemas_(opsets_),
        proto(parsed<onnx::ModelProto>(model.envelope.unparsed + (purpose == Purpose::inference
                                                                      ? model.envelope.definitions
                                                                      : ""))) {
    functions_ = LocalFunctions(proto);
    write_graph(storage_of(model.graph), names, *proto.mutable_graph());
    write_opsets(*proto.mutable_opset_import());
    functions_.refuse_false_calls();
    for (onnx::FunctionProto& function : functions_.added()) {
      *function.mutable_opset_import() = proto.opset_import();
      *proto.add_functions() = std::move(function);
    }
    const std::int64_t for_functions = proto.functions_size() > 0 ? 8 : 0;
    proto.set_ir_version(
        std::max({proto.ir_version(), least_ir_version(opsets_[""]), for_functions}));
  }

private:
  /// Shape inference reads constants such as axes and target shapes, which are this small.
  static constexpr std::size_t small_constant = 1024;

  void write_opsets(google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& list) const {
    for (const auto& [domain, version] : opsets_) {
      auto& entry = *list.Add();
      entry.set_domain(domain);
      entry.set_version(version);
    }
  }

  void write_graph(const Storage& graph, const Names& names, onnx::GraphProto& out) {
    out = parsed<onnx::GraphProto>(graph.unparsed);
    if (out.name().empty()) {
      out.set_name("graph");
    }
    for (const Id input : graph.inputs) {
      declare(graph, input, names, *out.add_input());
      // Inference would take a default for a constant.
      if (const Tensor* given = Access::value(graph, input).default_value();
          given != nullptr && purpose_ == Purpose::file) {
        auto& initializer = *out.add_initializer();
        initializer.set_name(std::string(names[input]));
        write_header(*given, initializer);
        write_data(*given, initializer);
      }
    }
    for (Id id = sink + 1; id < graph.size(); ++id) {
      const Vertex& vertex = graph.at(id);
      if (vertex.role == Role::stored && !vertex.dead && vertex.details->constant != nullptr) {
        write_constant(graph, id, names, out);
      }
      // Removed calls count too, since a rule may have replaced one by a plain node with its
      // operator.
      if (vertex.role == Role::node && vertex.details->definition) {
        functions_.note_outlined(vertex.custom_op);
      }
    }
    for (const Id node : topological_order(graph)) {
      write_node(graph, node, names, *out.add_node());
      for (std::size_t port = 0; port < graph.fan_out(node); ++port) {
        write_value_info(graph, graph.output(node, port), names, out);
      }
    }
    for (std::size_t port = 0; port < graph.operand_count(sink); ++port) {
      declare(graph, graph.operand(sink, port), names, *out.add_output());
    }
  }

  /// A type that onnx cannot infer is always written, so that it is not lost. For inference every
  /// value gets an entry, if only an empty one: onnx crashes on some inputs that have none.
  void write_value_info(const Storage& graph, Id id, const Names& names, onnx::GraphProto& out) {
    const Value value = Access::value(graph, id);
    if (value.is_graph_output() || names[id].empty()) {
      return;
    }
    const bool in_file = !UnparsedValue::of(*graph.at(id).details).declaration.empty();
    const bool inferable = schemas_[value.producer().op()] != nullptr;
    if (inferable ? in_file && purpose_ == Purpose::file
                  : in_file || value.element_type() != ElementType::unknown) {
      auto& info = *out.add_value_info();
      // Where the file and inference disagree either may be wrong, and a runtime needs neither.
      if (declare(graph, id, names, info) && inferable) {
        out.mutable_value_info()->RemoveLast();
      }
    } else if (purpose_ == Purpose::inference) {
      auto& unknown = *out.add_value_info();
      unknown.set_name(std::string(names[id]));
      unknown.mutable_type();
    }
  }

  /// Returns whether what the file declared had to be corrected.
  bool declare(const Storage& graph, Id id, const Names& names, onnx::ValueInfoProto& out) {
    const Vertex& vertex = graph.at(id);
    const Type& type = vertex.details->type;
    const bool known = type.element != ElementType::unknown;
    // An edit may have changed the type under the declaration.
    const bool open =
        (vertex.edited != Edited::no || graph.at(vertex.producer).edited == Edited::added) &&
        schemas_[Access::node(graph, vertex.producer).op()] != nullptr;
    if (purpose_ == Purpose::file || (!known && !open)) {
      out =
          parsed<onnx::ValueInfoProto>(std::string(UnparsedValue::of(*vertex.details).declaration));
    }
    out.set_name(std::string(names[id]));
    const bool stale = known && out.has_type() &&
                       (vertex.edited != Edited::no || contradicts(type, read_type(out.type())));
    if (stale) {
      redeclare(type, *out.mutable_type());
    } else if (known && !out.has_type()) {
      write_type(type, *out.mutable_type());
    } else if (purpose_ == Purpose::inference) {
      out.mutable_type();
    }
    return stale;
  }

  /// A tensor that the file stored sparsely is written sparsely, unless a new QuantizeLinear reads
  /// it: such weights are for TensorRT, which takes no sparse tensors.
  static bool stays_sparse(Value constant) {
    if (!UnparsedValue::of(*Access::vertex(constant).details).sparse) {
      return false;
    }
    const std::vector<Use> readers = constant.readers();
    return std::none_of(readers.begin(), readers.end(), [](const Use& use) {
      return use.node.is("QuantizeLinear") && Access::vertex(use.node).edited == Edited::added;
    });
  }

  void write_constant(const Storage& graph, Id id, const Names& names, onnx::GraphProto& out) {
    const Details& details = *graph.at(id).details;
    const Tensor& tensor = *details.constant;
    if (purpose_ == Purpose::inference && tensor.size() > small_constant) {
      auto& info = *out.add_value_info();
      info.set_name(std::string(names[id]));
      write_type(details.type, *info.mutable_type());
      return;
    }
    if (purpose_ == Purpose::file && stays_sparse(Access::value(graph, id)) &&
        add_sparse(tensor, std::string(names[id]), opsets_[""], out)) {
      return;
    }
    auto& initializer = *out.add_initializer();
    initializer = parsed<onnx::TensorProto>(std::string(UnparsedValue::of(details).tensor));
    initializer.set_name(std::string(names[id]));
    write_header(tensor, initializer);
    if (purpose_ == Purpose::inference || tensor.bytes().size() <= small_constant ||
        tensor.element_type() == ElementType::string) {
      write_data(tensor, initializer);
    } else {
      pending.push_back({&initializer, &tensor});
    }
  }

  void write_node(const Storage& graph, Id id, const Names& names, onnx::NodeProto& out) {
    const Node node = Access::node(graph, id);
    const Details& details = *graph.at(id).details;
    if (!details.unparsed.empty()) {
      out = parsed<onnx::NodeProto>(details.unparsed);
    }
    const Op op = node.op();
    out.set_op_type(details.definition ? define(op, *details.definition) : std::string(op.type()));
    if (!op.domain().empty()) {
      out.set_domain(std::string(op.domain()));
      opsets_.emplace(op.domain(), 1);
    }
    const bool added = graph.at(id).edited == Edited::added;
    const bool calls_the_file = !details.definition && functions_.is_in_file(op);
    if (!op.domain().empty() && !details.definition && (added || !calls_the_file)) {
      functions_.note_operator(graph.at(id).custom_op);
    }
    if (added && !calls_the_file) {
      clear_overload(out);
    }
    if (!names[id].empty()) {
      out.set_name(std::string(names[id]));
    }
    for (std::size_t port = 0; port < node.input_count(); ++port) {
      out.add_input(std::string(names[graph.operand(id, port)]));
    }
    for (std::size_t port = 0; port < node.output_count(); ++port) {
      out.add_output(std::string(names[graph.output(id, port)]));
    }
    for (const Attribute& attribute : node.attributes()) {
      auto& written = *out.add_attribute();
      write_attribute(attribute, written);
      if (attribute.body() != nullptr) {
        const Storage& body = storage_of(*attribute.body());
        written.set_type(onnx::AttributeProto::GRAPH);
        const Names inner(body, &names, id);
        write_graph(body, inner, *written.mutable_g());
        if (!op.is_standard() && purpose_ == Purpose::file) {
          declare_captures(open_body(node, *attribute.body()), inner, *written.mutable_g());
        }
      }
    }
    if (graph.at(id).edited != Edited::no) {
      validate(out, schemas_[op]);
      require_defined(graph, id);
    }
  }

  /// ONNX Runtime infers nothing inside the body of an operator such as BeamSearch, and learns the
  /// types of outer values from the body alone.
  static void declare_captures(const Graph& body, const Names& names, onnx::GraphProto& out) {
    for (const Id capture : storage_of(body).captures) {
      if (const Value value = Access::value(storage_of(body), capture);
          value.use_count() != 0 && value.element_type() != ElementType::unknown) {
        auto& info = *out.add_value_info();
        info.set_name(std::string(names[capture]));
        write_type(value.type(), *info.mutable_type());
      }
    }
  }

  /// Refuses an operator that the model's opset does not have yet, if an edit introduced it. One
  /// that the file already used passes, since some runtimes allow that.
  void require_defined(const Storage& graph, Id id) {
    const Node node = Access::node(graph, id);
    const std::uint8_t op = graph.at(id).op;
    if (purpose_ != Purpose::file || !node.op().is_standard() || schemas_[node.op()] != nullptr ||
        in_file_[op]) {
      return;
    }
    for (Id other = sink + 1; other < graph.size(); ++other) {
      in_file_[graph.at(other).op] =
          in_file_[graph.at(other).op] || graph.at(other).edited != Edited::added;
    }
    if (!in_file_[op]) {
      throw ModelError(describe(node) + " is not part of the model's opset " +
                       std::to_string(opsets_[""]) +
                       "; call raise_opset first, or use an operator of another domain");
    }
  }

  /// Returns the name under which an outlined function is written.
  std::string define(Op op, const Graph& definition) {
    const Storage& body = storage_of(definition);
    const Names names(body);
    onnx::FunctionProto function;
    function.set_domain(std::string(op.domain()));
    function.set_name(std::string(op.type()));
    for (const Id input : body.inputs) {
      function.add_input(std::string(names[input]));
    }
    for (const Id node : topological_order(body)) {
      write_node(body, node, names, *function.add_node());
      clear_documentation(*function.mutable_node()->rbegin());
    }
    for (std::size_t port = 0; port < body.operand_count(sink); ++port) {
      function.add_output(std::string(names[body.operand(sink, port)]));
    }
    return functions_.add(std::move(function));
  }

  Purpose purpose_;
  Opsets opsets_;
  Schemas schemas_;
  LocalFunctions functions_;
  /// The operators that `require_defined` has seen on nodes of the file.
  std::array<bool, 256> in_file_{};

public:
  onnx::ModelProto proto;
  std::vector<PendingData> pending;
};

} // namespace qfuse::detail
