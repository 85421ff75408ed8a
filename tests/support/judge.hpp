// Checks models: always with onnx's checker, and by running them if ONNX Runtime is available.
#pragma once

#include "support/net.hpp"

#include <vector>

namespace qfuse::testing {

/// Fails the test unless the model passes onnx's full check.
void check_valid(const Model& model);

/// Fails the test unless `after` is valid, has the interface of `before`, and gives its outputs
/// within `least_db` on noise. Without ONNX Runtime the outputs are not compared, and the run ends
/// with a line that says how often that happened.
void check_same(const Model& before, const Model& after, double least_db = 100,
                bool optimize = false);

#ifdef QFUSE_HAS_ONNXRUNTIME
/// The signal-to-noise ratio of the worst output, in dB. `optimize` applies to `after`.
double sqnr_db(const Model& before, const Model& after, const std::vector<Feed>& feeds,
               bool optimize = false);

/// How many nodes of this type are left when ONNX Runtime has made its fusions.
std::size_t count_after_fusion(const Model& model, const std::string& type);
#endif

} // namespace qfuse::testing
