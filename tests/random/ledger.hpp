// Counts and prints what the trials find, and keeps the models at fault.
#pragma once

#include "random/generator.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace qfuse::testing::random_graphs {

/// Plain data, so that it can lie in memory that outlives a crashed process.
struct Totals {
  unsigned seed = 0;
  std::array<char, 128> step{};
  std::size_t graphs = 0;
  std::size_t discarded = 0;
  std::size_t findings = 0;
  std::size_t layers = 0;
  std::size_t quantized_layers = 0;
  /// Results that went through a check, and those in which it left nodes float or rewrites out.
  std::size_t checked = 0;
  std::size_t mended = 0;
};

class Ledger {
public:
  /// With an empty `folder`, no model is kept.
  Ledger(Totals& totals, std::filesystem::path folder)
      : totals_(&totals), folder_(std::move(folder)) {}

  [[nodiscard]] Totals& totals() const { return *totals_; }

  void begin(const std::string& step) const {
    totals_->step = {};
    step.copy(totals_->step.data(), totals_->step.size() - 1);
  }

  void note(std::string text) const {
    std::replace(text.begin(), text.end(), '\n', ' ');
    std::cout << "seed " << totals_->seed << ": " << text.substr(0, 600) << std::endl;
  }

  void find(const std::string& cause) const {
    ++totals_->findings;
    note(totals_->step.data() + (": " + cause));
  }

  /// Writes SEED/model.onnx, SEED/FEED.INPUT.pb for the samples, and the result under the name of
  /// its step.
  void keep(const Specimen& specimen, const std::optional<onnx::ModelProto>& result) const {
    if (folder_.empty()) {
      return;
    }
    write("model.onnx", specimen.model.SerializeAsString());
    for (std::size_t index = 0; index < specimen.feeds.size(); ++index) {
      for (const auto& [name, tensor] : specimen.feeds[index]) {
        write(std::to_string(index) + "." + name + ".pb",
              tensor_proto(tensor, name).SerializeAsString());
      }
    }
    if (result) {
      std::string name = totals_->step.data();
      std::replace(name.begin(), name.end(), ' ', '_');
      write(name + ".onnx", result->SerializeAsString());
    }
  }

private:
  void write(const std::string& name, const std::string& bytes) const {
    const std::filesystem::path path = folder_ / std::to_string(totals_->seed) / name;
    std::filesystem::create_directories(path.parent_path());
    if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) {
      throw std::runtime_error("cannot write " + path.string());
    }
  }

  Totals* totals_;
  std::filesystem::path folder_;
};

} // namespace qfuse::testing::random_graphs
