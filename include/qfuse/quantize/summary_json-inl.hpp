// A summary as the JSON of `qfuse quantize --report`.
#pragma once

#include "qfuse/measure/figures_json.hpp"
#include "qfuse/quantize/api.hpp"
#include "qfuse/support/linkage.hpp"

#include <string>

namespace qfuse {

QFUSE_INLINE std::string to_json(const Summary& summary) {
  using detail::Json;
  const CheckResult check = summary.check.value_or(CheckResult());
  const auto time = [&](double CheckResult::Times::* member) {
    return check.times ? Json(*check.times.*member, 4) : Json();
  };
  const bool is_timed_by_token = check.times && check.times->prompt_tokens != 0;
  const auto output = [](const CheckResult::Output& own) {
    Json json = detail::json_of_output(own.name, own.sqnr, own.distribution);
    json = own.top1 ? json.set("top1_agreement", Json(*own.top1, 4)) : json;
    return own.remark.empty() ? json : json.set("remark", own.remark);
  };
  const auto nodes = [](const Summary::FloatNodes& own) {
    return Json::object({{"reason", own.reason}, {"nodes", Json::list(own.nodes)}});
  };
  const auto weights = [](const Summary::FloatWeights& own) {
    return Json::object({{"op", own.op}, {"share", Json(own.share, 4)}, {"reason", own.reason}});
  };
  const auto choice = [](const LayerChoice& own) {
    return Json::object(
        {{"node", own.node}, {"mode", to_string(own.mode)}, {"reason", own.reason}});
  };
  const auto device = [](const CheckResult::OnDevice& own) {
    return Json::object({{"device", own.device},
                         {"on_cpu", Json::list(own.on_cpu)},
                         {"checked_feeds", own.feeds},
                         {"worst_db", Json(own.worst, 2)}});
  };
  Json modes = Json::object();
  for (const auto& [mode, count] : summary.layers_by_mode) {
    modes.set(to_string(mode), count);
  }
  return Json::object(
             {{"target", summary.target},
              {"file", summary.file.empty() ? Json() : Json(summary.file)},
              {"layers", summary.layers},
              {"quantized_layers", summary.quantized_layers},
              {"layers_by_mode", modes},
              {"stored_layers", summary.stored_layers},
              {"quantized_tables", summary.quantized_tables},
              {"integer_layers", check.integer_layers ? Json(*check.integer_layers) : Json()},
              {"float_bytes", summary.float_bytes},
              {"bytes", summary.bytes},
              {"checked_feeds", check.feeds},
              {"checked_samples",
               Json::list(check.samples, [](std::size_t place) { return Json(place); })},
              {"held_out", check.held_out},
              {"drawn_feeds", check.drawn_feeds},
              {"worst_db", Json(check.worst, 2)},
              {"floor", Json(summary.floor, 4)},
              {"score", Json(summary.score, 4)},
              {"outputs", Json::list(check.outputs, output)},
              {"float_ms", time(&CheckResult::Times::float_ms)},
              {"simplified_ms", time(&CheckResult::Times::simplified_ms)},
              {"quantized_ms", time(&CheckResult::Times::quantized_ms)},
              {"own_text", check.own_text},
              {"prompt_tokens", is_timed_by_token ? Json(check.times->prompt_tokens) : Json()},
              {"float_token_ms",
               is_timed_by_token ? time(&CheckResult::Times::float_token_ms) : Json()},
              {"quantized_token_ms",
               is_timed_by_token ? time(&CheckResult::Times::quantized_token_ms) : Json()},
              {"on_device", check.on_device ? device(*check.on_device) : Json()},
              {"float_nodes", Json::list(summary.float_nodes, nodes)},
              {"float_weights", Json::list(summary.float_weights, weights)},
              {"choices", Json::list(summary.choices, choice)},
              {"warnings", Json::list(summary.warnings)}})
      .text();
}

} // namespace qfuse
