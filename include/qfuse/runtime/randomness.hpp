// Measuring a model that has random operators. Two versions of it can be compared only if they
// draw the same numbers, and a runtime's generator moves on with every run whatever its seed. So
// the sessions that measure run a copy whose numbers follow from the feed alone.
#pragma once

#include "qfuse/model/files/save.hpp"
#include "qfuse/model/functions/function_table.hpp"
#include "qfuse/runtime/fixed_noise.hpp"
#include "qfuse/runtime/lean.hpp"
#include "qfuse/runtime/runner.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace qfuse::detail {

/// The input that `without_randomness` adds: an int64 scalar that is not negative.
inline constexpr std::string_view seed_input = "qfuse.seed";

inline bool always_draws(Op op) {
  return op.is_standard() &&
         (op.type().starts_with("Random") || op == "Bernoulli" || op == "Multinomial");
}

inline bool may_draw(const onnx::NodeProto& node) {
  const Op op = Op::named(node.domain(), node.op_type());
  return node.output_size() > 0 &&
         (op == "Dropout"
              ? node.input_size() > 2 && !node.input(2).empty()
              : always_draws(op) && (node.input_size() > 0 || op.type().starts_with("Random")));
}

inline bool may_draw(const NodeProtos& nodes) {
  return std::any_of(nodes.begin(), nodes.end(), [](const onnx::NodeProto& node) {
    return may_draw(node) ||
           std::any_of(node.attribute().begin(), node.attribute().end(),
                       [](const auto& attribute) { return may_draw(attribute.g().node()); });
  });
}

/// The element type of each random node's result, by its name.
using RandomResults = std::map<std::string, ElementType>;

inline void find_random_results(const Graph& graph, RandomResults& results) {
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    const Node node = graph[static_cast<NodeId>(id)];
    if (!node) {
      continue;
    }
    const Tensor* mode = node.is("Dropout") ? node.input(2).constant() : nullptr;
    const bool trains = node.is("Dropout") && node.input(2) &&
                        (mode == nullptr || mode->size() != 1 || mode->at<std::int32_t>(0) != 0);
    if (trains || always_draws(node.op())) {
      results[node.output().name()] = node.output().element_type();
    }
    if (const Body& definition = Access::vertex(node).details->definition) {
      find_random_results(*definition, results);
    }
    for (const Attribute& attribute : node.attributes()) {
      if (attribute.body() != nullptr) {
        find_random_results(*attribute.body(), results);
      }
    }
  }
}

inline bool has_random_function(const onnx::ModelProto& proto) {
  return std::any_of(proto.functions().begin(), proto.functions().end(),
                     [](const auto& function) { return may_draw(function.node()); });
}

inline bool is_random(const Model& model) {
  RandomResults results;
  find_random_results(model.graph, results);
  return !results.empty() || has_random_function(parsed<onnx::ModelProto>(model.envelope.unparsed));
}

/// Only newer versions of onnx have defaults for a function's attributes.
template <Message M>
void add_default_attributes([[maybe_unused]] const M& function,
                            [[maybe_unused]] onnx::NodeProto& call) {
  if constexpr (requires { function.attribute_proto(); }) {
    for (const auto& attribute : function.attribute_proto()) {
      if (find_attribute(call, attribute.name()) == nullptr) {
        *call.add_attribute() = attribute;
      }
    }
  }
}

/// Gives the attributes that refer to those of a function the values of one call.
inline void bind_attributes(NodeProtos& nodes, const onnx::NodeProto& call) {
  for (onnx::NodeProto& node : nodes) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> written;
    written.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attribute : written) {
      if (attribute.has_g()) {
        bind_attributes(*attribute.mutable_g()->mutable_node(), call);
      }
      const std::string& reference = attribute.ref_attr_name();
      if (const auto* value = reference.empty() ? &attribute : find_attribute(call, reference)) {
        (*node.add_attribute() = *value).set_name(attribute.name());
      }
    }
  }
}

/// Replaces the random nodes of a ModelProto, in its bodies and functions too. A node is known by
/// its name and those of the calls that lead to it, which all versions of a model share.
class RandomNodeReplacer {
public:
  RandomNodeReplacer(onnx::ModelProto& proto, std::int64_t opset, RandomResults results)
      : proto_(&proto), opset_(opset), results_(std::move(results)),
        follow_calls_(has_random_function(proto)) {}

  void run() {
    NodeProtos& nodes = *proto_->mutable_graph()->mutable_node();
    replace(nodes, std::string(seed_input), "", 0);
    tables_.MergeFrom(nodes);
    tables_.Swap(&nodes);
  }

private:
  void replace(NodeProtos& nodes, const std::string& seed, const std::string& path,
               std::size_t depth) {
    NodeProtos written;
    written.Swap(&nodes);
    for (onnx::NodeProto& node : written) {
      const std::string key = path + "/" + label(node);
      if (may_draw(node)) {
        const auto known = results_.find(node.output(0));
        const bool typed = path.empty() && known != results_.end();
        // A Dropout of the main graph that is in inference mode is not in `results_`, and stays.
        if (typed || !path.empty() || node.op_type() != "Dropout") {
          const ElementType type = typed ? known->second : ElementType::unknown;
          FixedNoise(node, NodeWriter(nodes, names_), NodeWriter(tables_, names_),
                     {seed, key, opset_, type})
              .write();
          continue;
        }
      }
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) {
          replace_in_body(node, *attribute.mutable_g(), seed, path, depth);
        }
      }
      if (follow_calls_) {
        specialize(node, seed, key, depth);
      }
      *nodes.Add() = std::move(node);
    }
  }

  /// Each round of a Loop starts elsewhere in the table.
  void replace_in_body(const onnx::NodeProto& owner, onnx::GraphProto& body, std::string seed,
                       const std::string& path, std::size_t depth) {
    NodeProtos first;
    if (owner.op_type() == "Loop" && body.input_size() > 0 &&
        (follow_calls_ || may_draw(body.node()))) {
      NodeWriter out(first, names_);
      const std::string round =
          out.add("Reshape", {body.input(0).name(), out.constant(Tensor::list(Ints{}))});
      seed = out.add("Add", {seed, out.add("Mul", {round, out.integer(6121)})});
    }
    replace(*body.mutable_node(), seed, path, depth);
    first.MergeFrom(body.node());
    first.Swap(body.mutable_node());
  }

  /// Makes a call go to a copy of its function that takes the seed, and tables of its own.
  void specialize(onnx::NodeProto& call, const std::string& seed, const std::string& key,
                  std::size_t depth) {
    const auto& functions = proto_->functions();
    const auto called = std::find_if(functions.begin(), functions.end(), [&](const auto& function) {
      return function.name() == call.op_type() && function.domain() == call.domain() &&
             overload_of(function) == overload_of(call);
    });
    if (called == functions.end()) {
      return;
    }
    if (depth == limits::body_depth) {
      throw ModelError("the local function " + in_quotes(called->name()) + " is more than " +
                       std::to_string(depth) + " calls deep, or calls itself; inline it");
    }
    onnx::FunctionProto copy = *called;
    add_default_attributes(copy, call);
    bind_attributes(*copy.mutable_node(), call);
    while (call.input_size() < copy.input_size()) {
      call.add_input("");
    }
    call.add_input(seed);
    copy.add_input(std::string(seed_input));
    const int earlier_tables = tables_.size();
    replace(*copy.mutable_node(), std::string(seed_input), key, depth + 1);
    for (int table = earlier_tables; table < tables_.size(); ++table) {
      call.add_input(tables_.Get(table).output(0));
      copy.add_input(tables_.Get(table).output(0));
    }
    copy.set_name(copy.name() + ".qfuse." + std::to_string(++names_));
    call.set_op_type(copy.name());
    *proto_->add_functions() = std::move(copy);
  }

  onnx::ModelProto* proto_;
  std::int64_t opset_;
  RandomResults results_;
  bool follow_calls_;
  std::size_t names_ = 0;
  /// Tables go to the main graph: ONNX Runtime loses a large constant in a branch that it inlines.
  NodeProtos tables_;
};

/// A copy with one more input, `seed_input`, from which all its random numbers follow. They keep
/// their distributions and shapes. The copy has ids of its own, and is only for measuring.
inline Model without_randomness(const Model& model) {
  Exporter exported = export_model(model);
  for (const auto& [proto, tensor] : exported.pending) {
    write_data(*tensor, *proto);
  }
  onnx::GraphProto& graph = *exported.proto.mutable_graph();
  onnx::ValueInfoProto& seed = *graph.add_input();
  seed.set_name(std::string(seed_input));
  write_type({ElementType::int64, Shape{}}, *seed.mutable_type());
  RandomResults results;
  find_random_results(model.graph, results);
  RandomNodeReplacer(exported.proto, model.graph.opset(), std::move(results)).run();
  return from_proto(std::move(exported.proto));
}

/// A seed that differs from feed to feed, so that calibration sees many draws. It ignores the
/// inputs that qfuse adds for its own measurements.
inline Tensor seed_for(const Feed& feed) {
  Digest digest;
  for (const auto& [name, tensor] : feed) {
    if (!name.starts_with("qfuse.")) {
      digest.add(tensor.bytes());
    }
  }
  return Tensor::scalar(static_cast<std::int64_t>(digest.value() >> 40U));
}

/// A session that gives the same results for the same feed, whatever it has run before.
inline AnySession open_repeatably(const AnyRunner& runner, const Model& model,
                                  const SessionOptions& options) {
  if (!is_random(model)) {
    return open_session(runner, model, options);
  }
  return [session = open_session(runner, without_randomness(model), options)](Feed feed) {
    feed[std::string(seed_input)] = seed_for(feed);
    return session(feed);
  };
}

} // namespace qfuse::detail
