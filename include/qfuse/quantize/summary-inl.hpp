// What there is to say of a quantized model: its size, its check, and what stayed float and why.
#pragma once

#include "qfuse/model/files/save.hpp"
#include "qfuse/plan/pruning.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/spelling.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <vector>

namespace qfuse {
namespace detail {

/// Counts the elements of a model's weights, and notes who reads those that are float.
class WeightCensus {
public:
  explicit WeightCensus(const Quantized& result) : plan_(&result.plan) {
    add({&result.model.graph});
  }

  /// The operators that hold a twentieth of the weights or more, the largest share first.
  [[nodiscard]] std::vector<Summary::FloatWeights> sizeable() const {
    std::vector<Summary::FloatWeights> list;
    for (const auto& [op, held] : by_op_) {
      std::string reasons;
      for (const std::string& reason : held.reasons) {
        append_item(reasons, reason, "; ");
      }
      if (held.elements * 20 >= total_) {
        list.push_back(
            {op, static_cast<double>(held.elements) / static_cast<double>(total_), reasons});
      }
    }
    std::ranges::stable_sort(list, std::greater(), &Summary::FloatWeights::share);
    return list;
  }

private:
  struct Held {
    std::size_t elements = 0;
    std::set<std::string> reasons;
  };

  /// Unlike a `Scope` it is no copy, and may be a body that has no plan.
  struct Place {
    const Graph* graph;
    BodyPath path{};
    /// The node of which the graph is a body, or null.
    Node owner{};

    [[nodiscard]] Place within(Node node, const Attribute& attribute) const {
      Place inner{attribute.body(), path, node};
      inner.path.emplace_back(node.id(), attribute.name());
      return inner;
    }
  };

  void add(const Place& scope) {
    for (std::size_t id = 0; id < scope.graph->id_limit(); ++id) {
      const Value value = (*scope.graph)[static_cast<ValueId>(id)];
      // Vectors are biases and scales, which are meant to stay as they are.
      if (value.constant() != nullptr && Access::vertex(value).role == Role::stored &&
          std::ranges::count_if(*value.shape(), [](auto extent) { return extent > 1; }) >= 2) {
        add(*value.constant(), value, scope);
      }
    }
    for_each_body(*scope.graph,
                  [&](Node node, const Attribute& body) { add(scope.within(node, body)); });
  }

  /// Counts a weight for its first reader, which may lie in a body. False if it has none.
  bool add(const Tensor& weight, Value value, const Place& scope) {
    if (value.readers().empty()) {
      return false;
    }
    const auto [reader, port] = value.readers().front();
    if (port < reader.input_count()) {
      add(weight, {reader, port}, scope);
      return true;
    }
    return std::ranges::any_of(reader.attributes(), [&, use = Use{reader, port}](const auto& each) {
      const Storage* body = each.body() != nullptr ? &storage_of(*each.body()) : nullptr;
      return body != nullptr && std::ranges::any_of(body->captures, [&](Id capture) {
               return body->at(capture).port + use.node.input_count() == use.port &&
                      add(weight, Access::value(*body, capture), scope.within(use.node, each));
             });
    });
  }

  void add(const Tensor& weight, Use use, const Place& scope) {
    // Packed integers and their float16 scales reach their kernel through one more node.
    if ((use.node.is("Identity") || use.node.is("Cast")) && !use.node.output().readers().empty() &&
        use.node.output().readers().front().node.op().domain() == "com.microsoft") {
      use = use.node.output().readers().front();
    }
    const Node reader = use.node;
    const bool is_packed =
        reader.is("com.microsoft::MatMulNBits") || reader.is("com.microsoft::GatherBlockQuantized");
    const bool is_pair = reader.is("QuantizeLinear") || reader.is("DequantizeLinear");
    if ((is_packed && use.port >= 2) || (is_pair && use.port >= 1) ||
        (reader.is("com.microsoft::DynamicQuantizeLSTM") && use.port >= 3)) {
      return;
    }
    const bool has_nibbles = is_packed && weight.element_type() == ElementType::uint8 &&
                             reader.attribute<std::int64_t>("bits", 4) == 4;
    total_ += weight.size() * (has_nibbles ? 2 : 1);
    if (is_floating(weight.element_type()) && weight.size() != 0 && !is_pair) {
      Held& held = by_op_[std::string(reader.op().type())];
      held.elements += weight.size();
      held.reasons.insert(reason(weight.element_type(), reader, scope));
    }
  }

  [[nodiscard]] std::string reason(ElementType type, Node reader, const Place& scope) const {
    if (scope.owner && !plan_->bodies.contains(scope.path)) {
      return "the bodies of " + std::string(scope.owner.op().type()) + " stay float";
    }
    if (type != ElementType::float32 && type != ElementType::float16) {
      return "they are of type " + to_string(type);
    }
    if (!reader.op().domain().empty()) {
      return "it is no standard operator; start from a model that no optimizer has fused";
    }
    const std::optional<Reason>& exclusion = plan_->of({scope.path, reader.id()}).exclusion;
    return !exclusion                            ? "no rule of the target quantizes them"
           : exclusion->cause == Cause::accuracy ? "for accuracy"
           : exclusion->cause == Cause::step     ? exclusion->text
                                                 : "rule " + in_quotes(exclusion->text);
  }

  const Plan* plan_;
  std::map<std::string, Held> by_op_;
  std::size_t total_ = 0;
};

inline std::vector<Summary::FloatNodes> float_nodes(const Calibrated& result) {
  const Scopes scopes(result.model, result.plan);
  const auto left_for = [&](Cause cause) { return nodes_excluded_for(cause, scopes, result.plan); };
  std::vector<Summary::FloatNodes> lists = {
      {"on the CPU, since the target has no kernel for them", left_for(Cause::no_kernel)},
      {"for accuracy", result.kept_float},
      {"since outliers would round the rest of an input away", result.with_outliers},
      {"since the samples never varied or never reached a tensor, so its range is unknown",
       left_for(Cause::unknown_range)},
      {"since a tensor joins parts of very different ranges", left_for(Cause::mixed_ranges)},
      {"since the result fails its check with them",
       result.check ? result.check->at_fault : std::vector<std::string>()}};
  std::erase_if(lists, [](const Summary::FloatNodes& list) { return list.nodes.empty(); });
  return lists;
}

inline void warn_of_speed(const Calibrated& result, std::vector<std::string>& warnings) {
  const CheckResult::Times& times = *result.check->times;
  // Timings this short vary by a few percent.
  constexpr double margin = 1.03;
  const auto has = [&](Mode mode) { return result.layers_by_mode.contains(mode); };
  const std::string remedy =
      result.is_automatic ? "; 'qfuse autotune' measures which layers gain from integers"
      : has(Mode::int8)
          ? "; the mode auto, or 'qfuse autotune', finds the layers that gain from integers"
      : has(Mode::dynamic) ? "; small products gain no time from integers"
                           : "; weights alone in integers save time only on a few rows at once, "
                             "and the modes int8 and dynamic on many";
  if (times.prompt_tokens != 0) {
    if (times.quantized_token_ms > margin * times.float_token_ms) {
      warnings.push_back("a token is slower than in float on this processor, at " +
                         fixed(times.quantized_token_ms / times.float_token_ms, 2) +
                         " times its time");
    }
  } else if (times.quantized_ms > margin * times.float_ms) {
    warnings.push_back("the result is slower than float on this processor, at " +
                       fixed(times.quantized_ms / times.float_ms, 2) + " times its time" + remedy);
  } else if (times.quantized_ms > margin * times.simplified_ms) {
    warnings.push_back("the float model is faster still after 'qfuse simplify': the result takes " +
                       fixed(times.quantized_ms / times.simplified_ms, 2) + " times its time" +
                       remedy);
  }
}

/// As in "output 'a' holds NaN", or "each of the outputs 'a', 'b' and 4 more holds NaN".
inline std::string of_outputs(std::vector<std::string> names, const std::string& finding) {
  std::ranges::transform(names, names.begin(), [](const auto& name) { return in_quotes(name); });
  return names.size() == 1 ? "output " + names.front() + " " + finding
                           : "each of the outputs " + first_few(names) + " " + finding;
}

inline void warn_of_outputs(const Calibrated& result, std::vector<std::string>& warnings) {
  const CheckResult& check = *result.check;
  // Good 4-bit chat models have 12 to 18 dB.
  const double least_sound_db = check.times && check.times->prompt_tokens != 0 ? 10 : 15;
  std::map<std::string, std::vector<std::string>> by_finding;
  for (const std::string& output : check.noisy_outputs) {
    by_finding["has more noise than signal on drawn feeds; measure it with " +
               Spelling::of("calibration-data")]
        .push_back(output);
  }
  for (const CheckResult::Output& output : check.outputs) {
    if (!output.remark.empty()) {
      by_finding[output.remark].push_back(output.name);
    }
  }
  for (const auto& [finding, names] : by_finding) {
    warnings.push_back(of_outputs(names, finding));
  }
  // Whoever sets a floor of their own knows what they accept.
  const bool is_named_modes = result.floor == named_mode_floor;
  if (check.worst && *check.worst < least_sound_db && (!result.floor || is_named_modes)) {
    warnings.push_back("the result is badly degraded, at " + fixed(*check.worst, 1) + " dB; " +
                       Spelling::of("min-sqnr", "20") +
                       (is_named_modes ? "" : " with samples alone") + " mends it");
  }
}

inline void warn_of_check(const Calibrated& result, std::vector<std::string>& warnings) {
  const CheckResult& check = *result.check;
  if (check.feeds == 0 && !check.loaded) {
    warnings.push_back("the result was not checked: " + check.obstacle);
  }
  if (!check.optimizer_fault.empty()) {
    warnings.push_back("the result was checked only as written, since in the float model too " +
                       check.optimizer_fault);
  }

  if (!check.at_fault.empty()) {
    warnings.push_back("the check left " + first_few(check.at_fault) + " float, since otherwise " +
                       check.fault);
  }
  const std::size_t expected = result.quantized_layers - result.stored_layers;
  if (check.integer_layers && *check.integer_layers < expected) {
    warnings.push_back("the runtime runs only " + std::to_string(*check.integer_layers) +
                       " of the " + std::to_string(expected) +
                       " quantized layers on integers; 'qfuse lower' makes them integer operators");
  }
  warn_of_outputs(result, warnings);
  if (const auto& own = check.on_device;
      own && own->worst && check.worst &&
      *own->worst < std::min(*check.worst - 6, 2 * automatic_floor)) {
    warnings.push_back("the result is far less accurate in " + own->device + " than as written");
  }
  if (check.times && result.quantized_layers > result.stored_layers) {
    warn_of_speed(result, warnings);
  }
}

} // namespace detail

QFUSE_INLINE Summary summarize(const Calibrated& result, const Target& target) {
  Summary summary{.target = target.name(),
                  .layers = result.layers,
                  .quantized_layers = result.quantized_layers,
                  .bytes = detail::stored_size(result.model),
                  .check = result.check,
                  .float_nodes = detail::float_nodes(result),
                  .float_weights = detail::WeightCensus(result).sizeable()};
  summary.layers_by_mode = result.layers_by_mode;
  summary.choices = result.choices;
  summary.floor = result.floor;
  summary.has_metric = result.has_metric;
  summary.trade = result.trade;
  summary.score = result.score;
  summary.stored_layers = result.stored_layers;
  summary.quantized_tables = result.quantized_tables;
  for (const std::filesystem::path& source : result.model.envelope.sources) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(source, error);
    summary.float_bytes += error ? 0 : size;
  }
  if (!result.warning.empty()) {
    summary.warnings.push_back(result.warning);
  }
  if (result.check) {
    detail::warn_of_check(result, summary.warnings);
  }
  return summary;
}

} // namespace qfuse
