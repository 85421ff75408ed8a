// What is asked of the estimator of noise, and what it answers.
#pragma once

#include "qfuse/plan/address.hpp"

#include <cstddef>
#include <map>
#include <vector>

namespace qfuse {

/// Quantized nodes that are measured as one.
using NodeGroup = std::vector<NodeAt>;

/// What a group of nodes costs the outputs if it alone is quantized.
struct Sensitivity {
  /// Noise over signal, summed over the outputs.
  double noise = 0;
  /// The same of the worst output alone.
  double worst = 0;
  /// Whether it changed the size of an output in some feed.
  bool resizes = false;
};

struct SurveyOptions {
  /// How often the model may run. Every group is measured on one feed at least.
  std::size_t runs = 0;
  /// How many of the noisiest groups are measured on every feed that is used.
  std::size_t finalists = 0;
  /// For products in the main graph, the size of white noise in each channel of their results. If
  /// not empty, that noise takes the place of their own errors.
  std::map<NodeId, std::vector<float>> white_noise{};
  /// Groups in bodies are measured several at a time, and share the noise in these proportions, or
  /// else evenly.
  std::vector<double> shares{};
};

} // namespace qfuse
