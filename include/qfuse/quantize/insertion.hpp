// The one place where Q/DQ nodes enter a graph.
#pragma once

#include "qfuse/quantize/api.hpp"
#include "qfuse/quantize/scales.hpp"
#include "qfuse/quantize/target.hpp"
#include "qfuse/quantize/weights.hpp"
#include "qfuse/rewrite/transaction.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

class Inserter {
public:
  Inserter(Graph& graph, const Format& format) : graph_(&graph), format_(format), edit_(graph) {}

  void apply(const Plan& plan, const Ranges& ranges) {
    ScaleGroups groups(*graph_, plan);
    const std::vector<Range> pools = groups.pooled(ranges);
    std::vector<Value> sources;
    sources.reserve(plan.inputs.size());
    for (const Plan::Input& input : plan.inputs) {
      sources.push_back((*graph_)[input.node].input(input.port));
    }
    std::vector<Value> pairs(graph_->id_limit());
    for (const Value value : groups.paired()) {
      const Id group = groups.leader(Access::id(value));
      pairs[Access::id(value)] = add_pair(value, group, pools[group]);
    }
    // Activations come first, since a bias takes its scale from the input's.
    for (const Plan::Output& output : plan.outputs) {
      edit_.replace((*graph_)[output.value], pairs[static_cast<Id>(output.value)]);
    }
    for (const bool constants : {false, true}) {
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const Node node = (*graph_)[plan.inputs[i].node];
        const std::size_t port = plan.inputs[i].port;
        if (!constants && sources[i].constant() == nullptr) {
          edit_.set_input(node, port, pairs[Access::id(sources[i])]);
        } else if (constants && node.input(port).constant() != nullptr) {
          store_weight(node, port);
        }
      }
    }
    edit_.commit();
  }

private:
  struct Parameters {
    Value scale;
    Value zero_point;
  };

  struct StoredWeight {
    Value dequantized;
    std::vector<float> scales;
  };

  static void require_float(Value value) {
    if (!is_floating(value.element_type())) {
      throw OptionError("the plan quantizes " + in_quotes(value.name()) + ", which is " +
                        to_string(value.type()));
    }
  }

  /// Adds a Q or a DQ, named after the tensor that it stands for.
  Value convert(Op op, Value input, const Parameters& parameters, Value original,
                std::optional<std::int64_t> axis = std::nullopt) {
    const bool quantizes = op == "QuantizeLinear";
    const Value result = edit_.add(op, {input, parameters.scale, parameters.zero_point},
                                   axis ? Attributes{{"axis", *axis}} : Attributes{});
    edit_.rename(result, original.name() + (quantizes ? "/quantized" : "/dequantized"));
    edit_.rename(result.producer(), original.name() + (quantizes ? "/Q" : "/DQ"));
    edit_.set_type(result, {(quantizes ? parameters.zero_point : parameters.scale).element_type(),
                            input.shape()});
    return result;
  }

  Parameters add_parameters(Value original, const Tensor& scale, Tensor zero_point) {
    return {edit_.add_constant(scale.cast(original.element_type()), original.name() + "/scale"),
            edit_.add_constant(std::move(zero_point), original.name() + "/zero_point")};
  }

  Value add_pair(Value value, Id group, Range range) {
    require_float(value);
    const auto [entry, fresh] = parameters_.try_emplace(group);
    if (fresh) {
      const Affine affine = affine_for(range, format_, value.element_type());
      entry->second = add_parameters(value, Tensor::scalar(affine.scale),
                                     Tensor::scalar(affine.zero_point).cast(format_.activations));
    }
    edit_.work_at(value.producer());
    return convert("DequantizeLinear", convert("QuantizeLinear", value, entry->second, value),
                   entry->second, value);
  }

  Value add_dequantized(Value original, const QuantizedWeight& stored,
                        std::optional<std::int64_t> axis, bool keep_float) {
    const Shape shape = axis ? Shape{std::ssize(stored.scales)} : Shape{};
    const Parameters parameters =
        add_parameters(original, Tensor(shape, stored.scales),
                       Tensor(shape, std::vector<std::int8_t>(stored.scales.size()))
                           .cast(stored.integers.element_type()));
    edit_.work_at({});
    const Value integers =
        keep_float ? convert("QuantizeLinear", original, parameters, original, axis)
                   : edit_.add_constant(stored.integers, original.name() + "/quantized");
    return convert("DequantizeLinear", integers, parameters, original, axis);
  }

  /// A bias with a term for each output channel, if the node has one that can become int32.
  [[nodiscard]] std::vector<float> integer_bias(Node node, std::size_t port,
                                                const WeightLayout& layout) const {
    const Tensor* bias = node.input(2).constant();
    const Node source = node.input(0).producer();
    const Tensor* input_scale =
        source.is("DequantizeLinear") ? source.input(1).constant() : nullptr;
    const bool plain =
        node.attribute<float>("alpha", 1) == 1 && node.attribute<float>("beta", 1) == 1;
    if (!format_.integer_bias || port != 1 || bias == nullptr || !layout.axis || !plain ||
        input_scale == nullptr || input_scale->size() != 1 ||
        (bias->size() != 1 && (bias->size() != layout.channels || node.input(2).extent(-1) == 1))) {
      return {};
    }
    std::vector<float> terms = bias->to_vector<float>();
    if (!std::all_of(terms.begin(), terms.end(), [](float term) { return std::isfinite(term); })) {
      throw ModelError("the bias of " + describe(node) +
                       " holds NaN or infinity; exclude that node");
    }
    terms.resize(layout.channels, terms.empty() ? 0 : terms.front());
    return terms;
  }

  /// Readers of one weight share its integers, unless a bias needs a larger scale.
  void store_weight(Node node, std::size_t port) {
    const Value weight = node.input(port);
    require_float(weight);
    const WeightLayout layout(node, port, format_);
    const std::vector<float> bias = integer_bias(node, port, layout);
    const float input_scale =
        bias.empty() ? 1 : node.input(0).producer().input(1).constant()->at<float>(0);
    const std::vector<float> least = least_scales(bias, input_scale);
    StoredWeight& stored = weights_[{weight.id(), layout}];
    if (!stored.dequantized ||
        !std::equal(least.begin(), least.end(), stored.scales.begin(), std::less_equal())) {
      QuantizedWeight quantized = quantize_weight(weight, layout, least);
      stored.dequantized = add_dequantized(weight, quantized, layout.axis, format_.float_weights);
      stored.scales = std::move(quantized.scales);
    }
    edit_.set_input(node, port, stored.dequantized);
    if (!bias.empty()) {
      edit_.set_input(node, 2,
                      add_dequantized(node.input(2),
                                      quantize_bias(bias, input_scale, stored.scales), 0, false));
    }
  }

  Graph* graph_;
  Format format_;
  Transaction edit_;
  std::unordered_map<Id, Parameters> parameters_;
  std::map<std::pair<ValueId, WeightLayout>, StoredWeight> weights_;
};

} // namespace detail

template <IsModel M>
Model apply_plan(M prepared, const Plan& plan, const Target& target, const Ranges& ranges) {
  const ElementType integers = target.format().activations;
  if (integers != ElementType::int8 && integers != ElementType::uint8) {
    throw OptionError("activations can be int8 or uint8, and not " + to_string(integers));
  }
  detail::Inserter(prepared.graph, target.format()).apply(plan, ranges);
  if (target.finish) {
    target.finish(prepared);
  }
  return prepared;
}

} // namespace qfuse
