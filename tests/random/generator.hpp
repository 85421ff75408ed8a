// A small model and its samples, from a seed.
#pragma once

#include "qfuse/runtime/runner.hpp"
#include "random/protos.hpp"

#include <cstdint>
#include <vector>

namespace qfuse::testing::random_graphs {

struct Specimen {
  onnx::ModelProto model;
  std::vector<Feed> feeds;
  /// Feeds with other extents on the dynamic axes, 0 and 1 among them. The model may reject any.
  std::vector<Feed> resized;
};

/// The model has an opset from 9 to `newest_opset`. A few are not valid, or do not run.
Specimen generate(unsigned seed, std::int64_t newest_opset, bool cluttered = false);

} // namespace qfuse::testing::random_graphs
