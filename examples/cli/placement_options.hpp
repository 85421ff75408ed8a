// The options that decide where Q/DQ goes, which several verbs share.
#pragma once

#include "qfuse/qfuse.hpp"

#include <CLI/CLI.hpp>

#include <string>

namespace qfuse::cli {

/// Reads "x:1x3x224x224,mask:1x128". A name may hold colons.
InputShapes parse_shapes(const std::string& text);

class PlacementOptions {
public:
  /// This object must outlive the parse.
  void add_to(CLI::App& verb);

  [[nodiscard]] Target target() const;
  [[nodiscard]] const PlanOptions& plan_options() const { return options_; }

private:
  std::string target_ = "onnxruntime";
  bool float_weights_ = false;
  PlanOptions options_;
};

} // namespace qfuse::cli
