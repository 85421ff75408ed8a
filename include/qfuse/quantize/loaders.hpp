// The files by which other programs load a decoder: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

/// What Hugging Face's files say of a model, and its graph does not.
struct ModelConfig {
  std::optional<std::int64_t> begin_token{};
  std::vector<std::int64_t> end_tokens{};
  std::optional<std::int64_t> pad_token{};
  std::optional<std::int64_t> decoder_start_token{};
  std::optional<std::int64_t> context_length{};
  std::optional<std::int64_t> hidden_size{};
  std::optional<std::int64_t> heads{};
};

/// From the texts of generation_config.json and config.json. The first that has a field decides it,
/// and one that is no JSON object has none.
ModelConfig parse_config(const std::vector<std::string>& texts);

/// The genai_config.json with which onnxruntime-genai runs the model in this file. Empty unless it
/// is a decoder with the usual names, and the config has its end token and its context length.
std::optional<std::string> genai_config(const Model& model, const std::string& file,
                                        const ModelConfig& config);

} // namespace qfuse
