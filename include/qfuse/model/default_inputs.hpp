// An initializer that is also listed as an input is a default value, which a feed can override.
// Some exporters list all their weights so, and those are taken for constants.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/tensor_proto.hpp"
#include "qfuse/model/unparsed.hpp"
#include "qfuse/pattern/match.hpp"
#include "qfuse/pattern/op.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

class DefaultInputs {
public:
  /// Before IR version 4 every initializer had to be listed, which did not make it a default.
  explicit DefaultInputs(const onnx::ModelProto& proto) {
    for (int i = 0; proto.ir_version() >= 4 && i < proto.graph().input_size(); ++i) {
      listed_.push_back(proto.graph().input(i));
      places_.emplace(listed_.back().name(), listed_.size() - 1);
    }
    lists_all_ = std::ranges::all_of(proto.graph().initializer(), [this](const auto& tensor) {
      return places_.contains(tensor.name());
    });
  }

  /// The importer has made constants of them all. Those that are no weights become inputs again.
  void restore(Model& model) const {
    Storage& graph = storage_of(model.graph);
    std::vector<Value> constants;
    for (Id id = sink + 1; listed_.size() > graph.inputs.size() && id < graph.size(); ++id) {
      if (const Value value = Access::value(graph, id);
          value.constant() != nullptr && places_.contains(value.name())) {
        constants.push_back(value);
      }
    }
    const bool by_habit = lists_all_ && std::ranges::any_of(constants, is_trained);
    for (const Value value : constants) {
      onnx::ValueInfoProto info = listed_[places_.at(value.name())];
      Type declared = read_type(info.type());
      const bool is_open = declared.shape && std::ranges::count(*declared.shape, dynamic) != 0;
      if (!is_open && (is_trained(value) || (by_habit && !may_be_setting(value)))) {
        model.envelope.overridable.push_back(value.id());
        continue;
      }
      info.clear_name();
      Vertex& vertex = graph.at(Access::id(value));
      vertex.role = Role::input;
      vertex.details->type = {value.element_type(), std::move(declared.shape)};
      vertex.details->default_value = std::exchange(vertex.details->constant, nullptr);
      vertex.details->unparsed = UnparsedValue{info.SerializeAsString(), {}}.packed();
      graph.inputs.push_back(Access::id(value));
    }
    if (constants.size() > model.envelope.overridable.size()) {
      std::ranges::sort(graph.inputs, {},
                        [&](Id id) { return places_.at(graph.at(id).details->name); });
    }
  }

private:
  template <FixedString Names> static bool is_among(Node node) {
    return match<pattern::op<Names>>(node).has_value();
  }

  static bool is_recurrent_state(Use use) {
    return is_among<"LSTM|GRU|RNN">(use.node) && use.port >= 4 && use.port <= 6;
  }

  /// Whether a layer, a normalization or a lookup takes the operand for its own numbers.
  static bool is_parameter(Use use) {
    const Node node = use.node;
    if (is_among<"Transpose|Reshape|Unsqueeze|Cast|QuantizeLinear|DequantizeLinear">(node)) {
      return use.port == 0 ? std::ranges::all_of(node.output().readers(), is_parameter) &&
                                 !node.output().is_graph_output()
                           : is_among<"QuantizeLinear|DequantizeLinear">(node);
    }
    if (node.is("Add")) {
      return node.input(use.port).constant() != nullptr &&
             node.input(use.port).constant()->size() > 1 &&
             is_among<"MatMul|Conv">(node.input(1 - use.port).producer());
    }
    return use.port == 0 ? node.is("Gather") && node.input(0).rank() >= 2
                         : !is_recurrent_state(use) &&
                               is_among<"Conv|ConvTranspose|Gemm|MatMul|LSTM|GRU|RNN|PRelu|"
                                        "BatchNormalization|InstanceNormalization|"
                                        "LayerNormalization|GroupNormalization|RMSNormalization|"
                                        "QLinearConv|QLinearMatMul">(node);
  }

  /// A matrix of zeros only holds the place of one that is fed, such as an adapter.
  static bool is_trained(Value value) {
    const auto is_zero = [](std::byte byte) { return byte == std::byte{}; };
    return value.use_count() != 0 && std::ranges::all_of(value.readers(), is_parameter) &&
           !value.is_graph_output() &&
           (value.rank() < 2 || !std::ranges::all_of(value.constant()->bytes(), is_zero));
  }

  /// One number, unless it is an axis or an extent; or a state to start from.
  static bool may_be_setting(Value value) {
    const std::vector<Use> uses = value.readers();
    const auto counts = [](Use use) { return is_among<"TopK|NonMaxSuppression|Loop">(use.node); };
    return std::ranges::any_of(uses, is_recurrent_state) ||
           (value.constant()->size() == 1 &&
            (value.element_type() != ElementType::int64 || std::ranges::any_of(uses, counts)));
  }

  std::vector<onnx::ValueInfoProto> listed_;
  std::map<std::string, std::size_t> places_;
  bool lists_all_ = false;
};

} // namespace qfuse::detail
