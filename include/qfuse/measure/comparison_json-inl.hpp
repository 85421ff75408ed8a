// A comparison as JSON.
#pragma once

#include "qfuse/measure/comparison.hpp"
#include "qfuse/measure/figures_json.hpp"
#include "qfuse/support/linkage.hpp"

#include <string>

namespace qfuse {

QFUSE_INLINE std::string to_json(const Comparison& found) {
  using detail::Json;
  const auto cost = [](const Comparison::Cost& own) {
    return Json::object({{"bytes", own.bytes}, {"latency_ms", Json(own.milliseconds, 4)}});
  };
  const auto output = [](const Comparison::Output& own) {
    return detail::json_of_output(own.name, own.sqnr, own.distribution)
        .set("cosine", Json(own.cosine, 6))
        .set("top1_agreement", Json(own.top1, 4))
        .set("resized_feeds", own.resized_feeds)
        .set("why_unmeasured", own.why_unmeasured.empty() ? Json() : Json(own.why_unmeasured));
  };
  const auto drop = [](const Comparison::Drop& own) {
    return Json::object({{"name", own.name},
                         {"op_type", own.op_type},
                         {"inputs_sqnr_db", Json(own.inputs_sqnr, 2)},
                         {"result_sqnr_db", Json(own.result_sqnr, 2)}});
  };
  const auto layer = [](const Comparison::Entry& own) {
    return detail::json_of_output(own.name, own.sqnr, {});
  };
  return Json::object({{"feeds", found.feeds},
                       {"float", cost(found.original)},
                       {"quantized", cost(found.quantized)},
                       {"outputs", Json::list(found.output_details, output)},
                       {"drops", Json::list(found.drops, drop)},
                       {"layers", Json::list(found.layers, layer)}})
      .text();
}

} // namespace qfuse
