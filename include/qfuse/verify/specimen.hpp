// A graph that was drawn from a pattern, as a user would have loaded it.
#pragma once

#include "qfuse/model/functions/definitions.hpp"
#include "qfuse/shapes/api.hpp"
#include "qfuse/verify/api.hpp"
#include "qfuse/verify/graph_drawer.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::drawing {

struct Specimen {
  Decisions decisions;
  /// Empty if the decisions lead to no valid graph.
  std::optional<Model> model{};
  /// The first result of the node at which the pattern should match.
  std::string root{};
  BaseFeed base{};
  Branches branches{};
  /// How many nodes were made.
  std::size_t nodes = 0;
};

/// What a defined operator takes: any numbers, and the attributes that its body refers to.
inline onnx::OpSchema schema_for(onnx::FunctionProto function) {
  onnx::OpSchema schema;
  for (int port = 0; port < function.input_size(); ++port) {
    const std::string type = "T" + std::to_string(port);
    schema.Input(port, "x", "", type).TypeConstraint(type, onnx::OpSchema::all_tensor_types(), "");
  }
  for (int port = 0; port < function.output_size(); ++port) {
    schema.Output(port, "y", "", "T0");
  }
  each_node_proto(function, [&](const onnx::NodeProto& node) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (const std::string& name = attribute.ref_attr_name();
          !name.empty() && !schema.attributes().contains(name)) {
        schema.Attr(name, "", attribute.type(), true);
      }
    }
  });
  schema.Finalize();
  return schema;
}

class Specimens {
public:
  explicit Specimens(const DrawOptions& options) {
    define_operators(empty_, options.operators);
    auto defined = parsed<onnx::ModelProto>(empty_.envelope.definitions);
    for (const onnx::FunctionProto& function : defined.functions()) {
      schemas_.emplace(Op::named(function.domain(), function.name()).name(), schema_for(function));
    }
    // Those after which attributes became inputs count twice.
    const Ints usual = {17, 13, 18, 11, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23};
    for (const std::int64_t opset : options.opsets.empty() ? usual : options.opsets) {
      if (opset > 0 && opset <= newest_opset() &&
          conflict_of_definitions(empty_, {{"", opset}}).empty()) {
        opsets_.push_back(opset);
      }
    }
    if (opsets_.empty()) {
      throw OptionError("there is no opset to draw graphs at, which both the linked onnx and the "
                        "defined operators fit");
    }
  }

  [[nodiscard]] Specimen draw(const Form& form, Choices choices) const {
    const Dice dice(choices);
    Specimen specimen;
    Model model{Graph(opsets_[(dice / "opset").below(opsets_.size())]), empty_.envelope};
    const SchemaOf schema_of = [&](Op op) {
      const auto defined = schemas_.find(op.name());
      return defined != schemas_.end() ? &defined->second
                                       : find_schema(op, storage_of(model.graph).opsets);
    };
    Layout layout(form, dice / "layout", schema_of);
    specimen.branches = layout.branches;
    try {
      edit_graph(model.graph, [&](Editor& edit) {
        GraphDrawer drawer(model, edit, schema_of, dice / "graph", specimen.nodes);
        specimen.root = drawer.draw(layout).producer().output().name();
        specimen.base = std::move(drawer.base);
      });
      specimen.model = as_loaded(model, specimen.base, dice / "extents");
    } catch (const DeadEnd&) {    // NOLINT(bugprone-empty-catch): then it has no model.
    } catch (const ModelError&) { // NOLINT(bugprone-empty-catch): onnx refuses a node.
    }
    specimen.decisions = choices.made();
    return specimen;
  }

private:
  /// The extents of its inputs stay static, get a name for each size or each axis, or are not told.
  static Model as_loaded(const Model& model, const BaseFeed& base, const Dice& dice) {
    enum Way : std::uint8_t { fixed, by_size, by_axis, untold };
    const Way way = dice.one_of({fixed, by_size, by_axis, fixed, by_size, by_axis, fixed, untold});
    onnx::ModelProto proto = to_proto(model);
    for (onnx::ValueInfoProto& input : *proto.mutable_graph()->mutable_input()) {
      auto& type = *input.mutable_type()->mutable_tensor_type();
      for (int axis = 0; !base.fixed.contains(input.name()) && axis < type.shape().dim_size();
           ++axis) {
        const std::string name = way == by_size
                                     ? "N" + std::to_string(type.shape().dim(axis).dim_value())
                                     : input.name() + "_" + std::to_string(axis);
        if (way == untold && (dice / input.name()).coin()) {
          type.clear_shape();
        } else if (way != fixed && (dice / name).coin()) {
          type.mutable_shape()->mutable_dim(axis)->set_dim_param(name);
        }
      }
    }
    for (onnx::ValueInfoProto& output : *proto.mutable_graph()->mutable_output()) {
      output.mutable_type()->mutable_tensor_type()->clear_shape();
    }
    proto.mutable_graph()->clear_value_info();
    Model loaded = from_proto(std::move(proto));
    if (loaded.envelope.definitions = model.envelope.definitions;
        !loaded.envelope.definitions.empty()) {
      infer_shapes(loaded);
    }
    infer_symbolic_shapes(loaded);
    return loaded;
  }

  /// It holds the definitions.
  Model empty_;
  std::map<std::string, onnx::OpSchema, std::less<>> schemas_;
  Ints opsets_;
};

} // namespace qfuse::detail::drawing
