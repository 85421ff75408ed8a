// The one place where Q/DQ nodes enter a graph.
#pragma once

#include "qfuse/emit/api.hpp"
#include "qfuse/emit/bias.hpp"
#include "qfuse/emit/roundings.hpp"
#include "qfuse/emit/scales.hpp"
#include "qfuse/emit/tied_tables.hpp"
#include "qfuse/emit/weights.hpp"
#include "qfuse/model/api.hpp"
#include "qfuse/plan/target.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/progress.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

/// A few entries, each for another spec.
template <std::semiregular T> struct BySpec : std::vector<std::pair<Spec, T>> {
  T& operator[](const Spec& spec) {
    const auto found = std::ranges::find(*this, spec, &std::pair<Spec, T>::first);
    return (found != this->end() ? *found : this->emplace_back(spec, T())).second;
  }
};

class Inserter {
public:
  /// What bodies have made of the weights that they capture, so that branches share the work.
  using Captured = std::map<std::pair<const Tensor*, WeightLayout>, BySpec<QuantizedWeight>>;

  /// `graph` is the one at `path`.
  static void insert(Graph& graph, const BodyPath& path, const Plan& plan, const Target& target,
                     const Ranges& ranges, Captured* captured = nullptr) {
    const GraphPlan& own = plan.within(path);
    Inserter(graph, own, target, captured).apply(path, plan, ranges);
    const auto has_precision = [](const auto& entry) { return entry.second.precision.has_value(); };
    if (target.lower_modes && std::ranges::any_of(own.nodes, has_precision)) {
      target.lower_modes(graph, own);
    }
  }

private:
  Inserter(Graph& graph, const GraphPlan& plan, const Target& target, Captured* captured)
      : graph_(&graph), plan_(&plan), target_(&target), captured_(captured),
        groups_(graph, plan, activation_spec(target.format())), edit_(graph) {}

  void apply(const BodyPath& path, const Plan& whole, const Ranges& ranges) {
    pools_ = groups_.pooled(ranges);
    // No constant is freed before the first commit, so until then its address stands for it.
    Captured shared;
    for (auto body = whole.bodies.upper_bound(path);
         body != whole.bodies.end() && body->first.size() > path.size(); ++body) {
      if (body->first.size() == path.size() + 1) {
        apply_within(body->first, whole, ranges, shared);
      }
    }
    for (const auto& [id, own] : plan_->nodes) {
      if (own.bias_shift) {
        shift_bias(edit_, (*graph_)[id], *own.bias_shift);
      }
    }
    // Activations come first, since a bias takes its scale from the input's.
    connect_activations();
    store_weights();
  }

  struct Parameters {
    Value scale;
    Value zero_point;
  };

  struct StoredWeight {
    Value dequantized;
    std::vector<float> scales;
    const Decided<Integers>* given;
  };

  void apply_within(const BodyPath& path, const Plan& whole, const Ranges& ranges,
                    Captured& shared) {
    const auto& [id, attribute] = path.back();
    const Node owner = (*graph_)[id];
    Graph copy = open_body(owner, body_of(owner, attribute));
    insert(copy, path, whole, *target_, ranges, &shared);
    for (const Id capture : storage_of(copy).captures) {
      if (storage_of(copy).fan_out(capture) == 0) {
        storage_of(copy).at(capture).details->constant.reset();
      }
    }
    put_body(edit_, owner, attribute, std::move(copy));
    release_captures(edit_, owner);
  }

  [[nodiscard]] std::vector<Use> quantized_inputs(bool constant) const {
    std::vector<Use> uses;
    for (const auto& [id, own] : plan_->nodes) {
      for (const auto& input : own.inputs) {
        if (((*graph_)[id].input(input.first).constant() != nullptr) == constant) {
          uses.push_back({(*graph_)[id], input.first});
        }
      }
    }
    return uses;
  }

  /// Readers of a value share a pair if they have one spec. Where the value is quantized as it is
  /// produced, a reader with another spec gets a second pair, which converts.
  void connect_activations() {
    struct Edge {
      Value value;
      /// Its node is null where the value is produced.
      Use reader;
    };
    std::vector<Edge> edges;
    for (const auto& [id, own] : plan_->values) {
      if (own.output) {
        edges.push_back({(*graph_)[id], {}});
      }
    }
    for (const Use use : quantized_inputs(false)) {
      edges.push_back({use.node.input(use.port), use});
    }
    std::ranges::stable_sort(edges, std::less(), [](const Edge& edge) { return edge.value.id(); });
    std::vector<Value> results(edges.size());
    BySpec<Value> pairs;
    Value source;
    for (std::size_t i = 0; i < edges.size(); ++i) {
      const auto [value, reader] = edges[i];
      if (i == 0 || value != edges[i - 1].value) {
        pairs.clear();
        source = value;
      }
      const Spec spec = reader.node ? groups_.spec(reader.node, reader.port) : groups_.spec(value);
      Value& pair = pairs[spec];
      results[i] = pair = pair ? pair : add_pair(source, value, spec);
      source = reader.node ? source : pair;
    }
    for (std::size_t i = 0; i < edges.size(); ++i) {
      if (const auto [node, port] = edges[i].reader; node) {
        edit_.set_input(node, port, results[i]);
      } else {
        edit_.replace(edges[i].value, results[i]);
      }
    }
  }

  /// Refuses what Q and DQ cannot express.
  void admit(Value value, const Spec& spec) {
    using enum Spec::Source;
    const auto require = [&](bool holds, const std::string& otherwise) {
      if (!holds) {
        throw OptionError("the plan cannot quantize " + in_quotes(value.name()) + ": " + otherwise);
      }
    };
    const bool is_constant = value.constant() != nullptr;
    const std::int64_t axis = spec.axis.value_or(0);
    static_cast<void>(levels_of(spec.type));
    if (!is_floating(value.element_type())) {
      require(false, "it is " + to_string(value.type()));
    }
    if (spec.axis || spec.block_size != 0) {
      require(is_constant, "only a constant can have more than one scale");
      require(spec.axis && axis >= -value.rank() && axis < value.rank() && spec.block_size >= 0,
              "its spec needs one of its axes, and a block size that is not negative");
    }
    require(!spec.signed_scales ||
                (spec.symmetric && spec.block_size != 0 &&
                 (spec.type == ElementType::int4 || spec.type == ElementType::int8)),
            "signed scales are for symmetric blocks of int4 or int8");
    if (spec.source != calibrated || !spec.symmetric) {
      require(spec.source != derived, "only a layer's bias can have a derived scale");
      require(spec.symmetric || spec.type != ElementType::float8e4m3fn, "float8 is symmetric");
      require(spec.source != fixed || (std::isfinite(spec.range.max - spec.range.min) &&
                                       spec.range.min < spec.range.max),
              "its fixed range is empty or not finite");
      require(spec.source != run_time ||
                  (!is_constant && value.element_type() == ElementType::float32 &&
                   spec.type == ElementType::uint8 && !spec.symmetric && !spec.power_of_two),
              "parameters found at run time take a float32 activation to asymmetric uint8");
    }
  }

  /// Adds a Q or a DQ, named after the tensor that it stands for.
  Value convert(Op op, Value input, const Parameters& parameters, Value original,
                const Spec& spec) {
    const bool quantizes = op == "QuantizeLinear";
    Attributes attributes = spec.axis ? Attributes{{"axis", *spec.axis}} : Attributes{};
    if (spec.block_size != 0) {
      attributes.emplace_back("block_size", spec.block_size);
    }
    const Value result =
        edit_.add(op, {input, parameters.scale, parameters.zero_point}, std::move(attributes));
    edit_.rename(result, original.name() + (quantizes ? "/quantized" : "/dequantized"));
    edit_.rename(result.producer(), original.name() + (quantizes ? "/Q" : "/DQ"));
    edit_.set_type(result, {quantizes ? spec.type : original.element_type(), input.shape()});
    return result;
  }

  Parameters add_parameters(Value original, const Tensor& scale, Tensor zero_point) {
    return {edit_.add_constant(scale.cast(original.element_type()), original.name() + "/scale"),
            edit_.add_constant(std::move(zero_point), original.name() + "/zero_point")};
  }

  /// `source` is `value`, or its first pair.
  Value add_pair(Value source, Value value, const Spec& spec) {
    admit(value, spec);
    if (spec.source == Spec::Source::run_time) {
      edit_.work_at(source.producer());
      const Node q = edit_.add_node("DynamicQuantizeLinear", {source}, 3);
      edit_.set_type(q.output(), {spec.type, value.shape()});
      return convert("DequantizeLinear", q.output(), {q.output(1), q.output(2)}, value, spec);
    }
    const Id group = groups_.leader(value);
    Parameters& shared = parameters_[group][spec];
    if (!shared.scale) {
      const Range range = spec.source == Spec::Source::fixed ? spec.range : pools_[group];
      const Affine affine = affine_for(range, spec, value.element_type());
      shared = add_parameters(value, Tensor::scalar(affine.scale),
                              stored_as(spec.type, {}, {static_cast<float>(affine.zero_point)}));
    }
    edit_.work_at(source.producer());
    return convert("DequantizeLinear", convert("QuantizeLinear", source, shared, value, spec),
                   shared, value, spec);
  }

  Value add_dequantized(Value original, const QuantizedWeight& stored, const Spec& spec,
                        bool keep_float) {
    const Parameters parameters = add_parameters(
        original, Tensor(stored.zero_points.shape(), stored.scales), stored.zero_points);
    edit_.work_at({});
    const Value integers =
        keep_float ? convert("QuantizeLinear", original, parameters, original, spec)
                   : edit_.add_constant(stored.integers, original.name() + "/quantized");
    return convert("DequantizeLinear", integers, parameters, original, spec);
  }

  /// A bias with a term for each output channel, if the node has one that is to become int32.
  [[nodiscard]] std::vector<float> integer_bias(Node node, std::size_t port,
                                                const Spec& weight) const {
    const Spec* stated = groups_.stated(node, 2);
    if (stated != nullptr ? stated->source != Spec::Source::derived
                          : !target_->format().integer_bias) {
      return {};
    }
    const LinearLayer layer(node);
    const Tensor* bias = layer.bias().constant();
    const Node source = layer.data().producer();
    const Tensor* input_scale =
        source.is("DequantizeLinear") ? source.input(1).constant() : nullptr;
    const bool plain = match<pattern::linear_op>(node) && node.attribute<float>("alpha", 1) == 1 &&
                       node.attribute<float>("beta", 1) == 1 && weight.block_size == 0 &&
                       weight.axis.value_or(layer.output_axis()) == layer.output_axis();
    const auto channels = static_cast<std::size_t>(weight.axis ? layer.weight().extent(*weight.axis)
                                                               : layer.outputs());
    if (!plain || port != 1 || bias == nullptr || input_scale == nullptr ||
        input_scale->size() != 1 ||
        (bias->size() != 1 && (bias->size() != channels || layer.bias().extent(-1) == 1))) {
      return {};
    }
    std::vector<float> terms = bias->to_vector<float>();
    if (!std::all_of(terms.begin(), terms.end(), [](float term) { return std::isfinite(term); })) {
      throw ModelError("the bias of " + describe(node) +
                       " holds NaN or infinity; exclude that node");
    }
    terms.resize(channels, terms.empty() ? 0 : terms.front());
    return terms;
  }

  [[nodiscard]] Spec weight_spec(Node node, std::size_t port) const {
    return detail::weight_spec(node, port, plan_->of(node.id()), target_->format(),
                               target_->operators());
  }

  /// Each is an edit of its own, which frees the floats before the next one takes room. A table
  /// that is also a layer's weight takes that layer's numbers, so that they can be stored once.
  void store_weights() {
    std::vector<Use> uses = quantized_inputs(true);
    edit_.commit();
    // A node that no output needs goes with the first edit that touches it.
    std::erase_if(uses, [this](Use use) { return !(*graph_)[use.node.id()]; });
    const auto spec_of = [this](Use use) { return weight_spec(use.node, use.port); };
    const std::map<NodeId, Use> ties = target_->format().float_weights
                                           ? std::map<NodeId, Use>()
                                           : tied_tables(*graph_, uses, spec_of);
    for (const Use use : uses) {
      // A layer's bias may have been stored with its weight.
      if (!ties.contains(use.node.id()) && use.node.input(use.port).constant() != nullptr) {
        store_weight(use.node, use.port);
        edit_.commit();
      }
    }
    for (const auto& [id, layer] : ties) {
      const Node lookup = (*graph_)[id];
      const Spec spec = weight_spec(lookup, 0);
      const QuantizedWeight rows = numbers_by_row(layer.node);
      edit_.set_input(lookup, 0, add_dequantized(lookup.input(0), rows, spec, false));
      edit_.commit();
    }
  }

  QuantizedWeight to_nearest(Value weight, const Spec& spec, const WeightLayout& layout,
                             std::span<const float> least) {
    if (captured_ == nullptr || Access::vertex(weight).role != Role::captured || !least.empty()) {
      return quantize_weight(weight, spec, layout, least);
    }
    QuantizedWeight& known = (*captured_)[{weight.constant(), layout}][spec];
    if (known.scales.empty()) {
      known = quantize_weight(weight, spec, layout, least);
    }
    return known;
  }

  /// Readers of one weight share its integers, unless a bias needs a larger scale.
  void store_weight(Node node, std::size_t port) {
    Interruptible::poll();
    const Format& format = target_->format();
    const Value weight = node.input(port);
    const Spec spec = weight_spec(node, port);
    admit(weight, spec);
    const NodePlan& own = plan_->of(node.id());
    const bool alone = is_weight_only(own.mode());
    const WeightLayout layout(node, port, spec, format.saturates && !alone);
    const std::vector<float> bias = alone ? std::vector<float>() : integer_bias(node, port, spec);
    const float input_scale =
        bias.empty() ? 1 : node.input(0).producer().input(1).constant()->at<float>(0);
    std::vector<float> least = least_scales(bias, input_scale);
    if (!spec.axis && !least.empty()) {
      least = {std::ranges::max(least)};
    }
    const auto holds_bias = [&](const std::vector<float>& scales) {
      return scales.size() >= least.size() &&
             std::equal(least.begin(), least.end(), scales.begin(), std::less_equal());
    };
    const Decided<Integers>* given = own.integers.contains(port) ? &own.integers.at(port) : nullptr;
    given = given != nullptr && holds_bias(given->choice.scales) ? given : nullptr;
    StoredWeight& stored = weights_[{weight.id(), layout}][spec];
    if (!stored.dequantized || !holds_bias(stored.scales) || !are_same(stored.given, given)) {
      QuantizedWeight quantized = given != nullptr ? as_given(*given, weight, spec, layout)
                                                   : to_nearest(weight, spec, layout, least);
      const Value floats =
          !format.float_weights ? Value{}
          : given == nullptr
              ? weight
              : edit_.add_constant(restored(*given, weight, spec, layout), weight.name());
      stored.dequantized =
          add_dequantized(floats ? floats : weight, quantized, spec, format.float_weights);
      // Only a bias needs them, and with blocks they are many.
      stored.scales = spec.block_size == 0 ? std::move(quantized.scales) : std::vector<float>();
      stored.given = given;
    }
    edit_.set_input(node, port, stored.dequantized);
    // float16 cannot hold the product of two small scales, and then the bias stays float.
    if (!bias.empty() && (weight.element_type() != ElementType::float16 ||
                          input_scale * std::ranges::min(stored.scales) >= 0x1p-14F)) {
      QuantizedWeight terms = quantize_bias(bias, input_scale, stored.scales);
      Spec of_bias{.type = ElementType::int32, .axis = 0};
      // A runtime that takes one scale for the weight takes one for the bias too.
      if (!spec.axis) {
        terms = {terms.integers, {terms.scales.front()}, Tensor::scalar(std::int32_t{0})};
        of_bias.axis.reset();
      }
      edit_.set_input(node, 2, add_dequantized(node.input(2), terms, of_bias, false));
    }
  }

  Graph* graph_;
  const GraphPlan* plan_;
  const Target* target_;
  Captured* captured_;
  ScaleGroups groups_;
  Transaction edit_;
  std::vector<Range> pools_;
  std::unordered_map<Id, BySpec<Parameters>> parameters_;
  std::map<std::pair<ValueId, WeightLayout>, BySpec<StoredWeight>> weights_;
};

/// The opset that the DQ nodes which edits have added need.
inline std::int64_t opset_for_pairs(const Graph& graph) {
  std::int64_t opset = 0;
  for (std::size_t id = 0; id < graph.id_limit(); ++id) {
    const Node node = graph[static_cast<NodeId>(id)];
    if (node.is("DequantizeLinear") && Access::vertex(node).edited == Edited::added) {
      const ElementType type = node.input(0).element_type();
      const bool is_plain = type == ElementType::int32 || type == ElementType::unknown;
      opset =
          std::max<std::int64_t>({opset, is_plain ? 0 : levels_of(type).opset,
                                  node.attribute<std::int64_t>("block_size", 0) != 0 ? 21 : 0,
                                  node.output().element_type() == ElementType::float16 ? 19 : 0});
    }
    for (const Attribute& attribute : node.attributes()) {
      opset = std::max(opset, attribute.body() != nullptr ? opset_for_pairs(*attribute.body()) : 0);
    }
  }
  return opset;
}

QFUSE_INLINE Model insert_pairs(Model prepared, const Plan& plan, const Target& target,
                                const Ranges& ranges) {
  Inserter::insert(prepared.graph, {}, plan, target, ranges);
  if (const std::int64_t opset = opset_for_pairs(prepared.graph); opset > 13) {
    require_opset(prepared, opset);
  }
  if (target.finish) {
    target.finish(prepared);
  }
  return prepared;
}

} // namespace detail

QFUSE_INLINE Model apply_plan(Model prepared, const Plan& plan, const Target& target,
                              const Ranges& ranges) {
  Ranges known = ranges;
  known.insert(plan.ranges.begin(), plan.ranges.end());
  Model result = detail::insert_pairs(std::move(prepared), plan, target, known);
  if (detail::has_half_precision(target)) {
    Ranges peaks = plan.peaks;
    peaks.merge(known);
    detail::convert_to_half(result, target.format(), peaks);
  }
  return result;
}

QFUSE_INLINE void allow_gaps(Ranges& ranges, const Placement& placement) {
  for (const Value value : detail::measured_values(placement.model.graph, placement.plan)) {
    if (detail::find_range(value, ranges) == nullptr) {
      ranges[detail::range_name(value)] = {};
    }
  }
}

} // namespace qfuse
