// A tensor's figures as JSON, which the reports of `quantize` and `compare` share.
#pragma once

#include "qfuse/measure/check_result.hpp"
#include "qfuse/model/json.hpp"

#include <optional>
#include <string>

namespace qfuse::detail {

inline Json json_of_output(const std::string& name, std::optional<double> sqnr,
                           const std::optional<DistributionFigures>& distribution) {
  Json json = Json::object({{"name", name}, {"sqnr_db", Json(sqnr, 2)}});
  if (distribution) {
    json.set("distribution_db", Json(distribution->sqnr, 2))
        .set("kl_divergence", Json(distribution->kl_divergence, 6));
  }
  return json;
}

} // namespace qfuse::detail
