// Turns ModelOpt's command lines into qfuse's.
#pragma once

#include "qfuse/verbs/program.hpp"
#include "qfuse/verbs/quantize.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

/// Splits "--name=value" in two, and gives each option its usual name.
inline std::vector<std::string> with_usual_names(const std::vector<std::string>& words) {
  const std::map<std::string, std::string> aliases = {
      {"--output-path", "--output"},
      {"--calibration-data-path", "--calibration-data"},
      {"--calibration-cache-path", "--calibration-cache"},
      {"--quant-type", "--quantize-mode"},
      {"--plugins", "--plugin-libraries"},
      {"-m", "--onnx-path"},
      {"-v", "--verbose"},
  };
  std::vector<std::string> usual;
  bool options_ended = false;
  for (const std::string& word : words) {
    options_ended = options_ended || word == "--";
    const bool passed_on = !usual.empty() && (usual.back() == "--trtexec-benchmark-args" ||
                                              usual.back() == "--autotune-trtexec-args");
    if (options_ended || passed_on || !(word.starts_with("--") || aliases.contains(word))) {
      usual.push_back(word);
      continue;
    }
    std::string name = word.substr(0, word.find('='));
    std::replace(name.begin(), name.end(), '_', '-');
    usual.push_back(aliases.contains(name) ? aliases.at(name) : name);
    if (name.size() < word.size()) {
      usual.push_back(word.substr(name.size() + 1));
    }
  }
  return usual;
}

/// How the user spelt an option that the parser knows by `usual`.
inline std::string as_given(const std::string& usual, const std::vector<std::string>& given) {
  for (const std::string& word : given) {
    if (with_usual_names({word}).front() == usual) {
      return word.substr(0, word.find('='));
    }
  }
  return usual;
}

class Translation {
public:
  Translation(const std::vector<std::string>& given, Program& program)
      : given_(&given), program_(&program), words_(with_usual_names(given)) {
    // What follows "--" is no option.
    const auto rest = std::ranges::find(words_, "--");
    rest_.assign(rest, words_.end());
    words_.erase(rest, words_.end());
  }

  std::vector<std::string> words() && {
    const bool dla = take_flag("--target-dla");
    const std::optional<std::string> model = take_value("--onnx-path");
    // ModelOpt's quantizer has no verb.
    if (model && (words_.empty() || words_.front().starts_with('-'))) {
      words_.insert(words_.begin(), "quantize");
    }
    if (dla || (model && !has("--target"))) {
      add({"--target", dla ? "dla" : program_->default_target("tensorrt")});
    }
    const bool quantizes = !words_.empty() && words_.front() == "quantize";
    if (model && (quantizes || words_.front() == "explain")) {
      take_modelopt_defaults(quantizes);
    }
    if (quantizes || model || (!words_.empty() && words_.front() == "autotune")) {
      refuse_what_is_lacking();
      drop_what_has_no_effect();
      translate_values();
    }
    if (quantizes) {
      translate_autotune(model);
    }
    if (model) {
      words_.insert(words_.begin() + 1, *model);
    }
    add(rest_);
    return std::move(words_);
  }

private:
  [[nodiscard]] bool has(const std::string& name) const {
    return std::ranges::find(words_, name) != words_.end();
  }

  /// The word after an option, or "".
  [[nodiscard]] std::string value_of(const std::string& name) const {
    const auto found = std::ranges::find(words_, name);
    return words_.end() - found < 2 ? "" : found[1];
  }

  void add(const Words& more) { words_.insert(words_.end(), more.begin(), more.end()); }

  bool take_flag(const std::string& name) { return std::erase(words_, name) != 0; }

  std::optional<std::string> take_value(const std::string& name) {
    const auto found = std::ranges::find(words_, name);
    if (found == words_.end()) {
      return std::nullopt;
    }
    if (found + 1 == words_.end()) {
      refuse(name, "needs a value");
    }
    std::string value = found[1];
    words_.erase(found, found + 2);
    return value;
  }

  /// Takes an option and the words up to the next one.
  std::optional<Words> take_list(const std::string& name) {
    const auto found = std::ranges::find(words_, name);
    if (found == words_.end()) {
      return std::nullopt;
    }
    const auto end = std::find_if(found + 1, words_.end(),
                                  [](const std::string& word) { return word.starts_with('-'); });
    Words list(found + 1, end);
    words_.erase(found, end);
    return list;
  }

  [[noreturn]] void refuse(const std::string& name, const std::string& why) const {
    throw UsageError(printable(as_given(name, *given_)) + ": " + why);
  }

  void warn(const std::string& name, const std::string& what) const {
    program_->console.warn(printable(as_given(name, *given_)) + " " + what);
  }

  /// Those that change what TensorRT runs.
  void take_modelopt_defaults(bool quantizes) {
    add({"--force-op-types", "--always-regex"});
    if (!has("--quantize-mode")) {
      add({"--quantize-mode", "int8"});
    }
    if (quantizes) {
      add({"--allow-cache-gaps"});
    }
    const std::string target = value_of("--target");
    if (has("--high-precision-dtype") || value_of("--quantize-mode") == "int4" ||
        (target != "tensorrt" && target != "dla")) {
      return;
    }
    try {
      Model empty;
      raise_opset(empty, 19);
      add({"--high-precision-dtype", "fp16"});
    } catch (const ModelError&) {
      program_->console.warn("what is not quantized stays float32, since the linked onnx lacks "
                             "opset 19; build with a newer onnx for float16");
    }
  }

  void refuse_what_is_lacking() {
    const std::map<std::string, std::string> lacking = {
        {"--direct-io-types", "the model's inputs and outputs keep their types"},
        {"--trt-plugins-precision", "a plugin's inputs and outputs stay float32"},
        {"--remote-model-path", "trtexec runs on this machine; name a wrapper with --trtexec"},
        {"--autotune-remote-model-path",
         "trtexec runs on this machine; name a wrapper with --trtexec"}};
    for (const auto& [name, why] : lacking) {
      if (has(name)) {
        refuse(name, why);
      }
    }
    const std::string accumulation = take_value("--mha-accumulation-dtype").value_or("fp16");
    if (accumulation == "fp32" && value_of("--quantize-mode") == "fp8") {
      refuse("--mha-accumulation-dtype",
             "FP8 attention has no float32 form here; --disable_mha_qdq leaves it unquantized");
    }
    if (accumulation != "fp16" && accumulation != "fp32") {
      refuse("--mha-accumulation-dtype", "is fp16 or fp32");
    }
    const bool own_passes = words_.front() == "simplify";
    for (const std::string& pass : own_passes ? Words() : take_list("--passes").value_or(Words())) {
      if (pass != "concat_elimination") {
        refuse("--passes", "the only pass is concat_elimination, which always runs");
      }
    }
  }

  /// They steer ModelOpt's own machinery, or ask for what qfuse does anyway.
  void drop_what_has_no_effect() {
    for (const char* name :
         {"--calibrate-per-node", "--dq-only", "--keep-intermediate-files",
          "--trust-calibration-data", "--trust-remote-code", "--verbose", "--autotune-verbose"}) {
      take_flag(name);
    }
    for (const char* name :
         {"--input-shapes-profile", "--model-id", "--trt-rtx-backend", "--use-zero-point"}) {
      take_value(name);
    }
    take_list("--calibration-eps");
    if (take_value("--log-file")) {
      warn("--log-file", "is not written: messages go to standard error; --report writes JSON");
    }
  }

  void translate_values() {
    if (const auto level = take_value("--log-level")) {
      const std::string name = CLI::detail::to_lower(*level);
      if (name == "warning" || name == "error") {
        add({"--quiet"});
      } else if (name != "info" && name != "debug") {
        refuse("--log-level", "is DEBUG, INFO, WARNING or ERROR");
      }
    }
    if (const auto type = take_value("--default-dq-dtype")) {
      const std::map<std::string, std::string> names = {
          {"float32", "fp32"}, {"float16", "fp16"}, {"bfloat16", "bf16"}};
      add({"--high-precision-dtype", names.contains(*type) ? names.at(*type) : *type});
    }
    // Samples choose the rounding of int4 by themselves, and without them it is to nearest.
    if (const std::string method = value_of("--calibration-method");
        method == "awq_clip" || method == "rtn_dq") {
      if (value_of("--quantize-mode") != "int4") {
        refuse("--calibration-method", method + " is for --quantize_mode int4");
      }
      take_value("--calibration-method");
      if (method == "rtn_dq") {
        add({"--round-to-nearest"});
      }
    }
  }

  /// With --autotune the verb is `autotune`, whose options lose their prefix.
  void translate_autotune(const std::optional<std::string>& model) {
    const std::optional<Words> preset = take_list("--autotune");
    const std::optional<Words> plugins = take_list("--trt-plugins");
    for (const std::string name :
         {"output-dir", "schemes-per-region", "pattern-cache", "qdq-baseline", "state-file",
          "node-filter-list", "timing-cache", "warmup-runs", "timing-runs", "trtexec-args"}) {
      const std::optional<std::string> value = take_value("--autotune-" + name);
      if (value && preset) {
        add({"--" + (name == "trtexec-args" ? "trtexec-benchmark-args" : name), *value});
      } else if (value) {
        warn("--autotune-" + name, "has no effect without --autotune");
      }
    }
    const bool uses_trtexec = take_flag("--autotune-use-trtexec");
    if (!preset) {
      if (plugins) {
        warn("--trt-plugins", "has no effect without --autotune: calibration runs in ONNX Runtime, "
                              "which takes an operator library from --custom-ops");
      }
      return;
    }
    words_.front() = "autotune";
    if (!preset->empty()) {
      add({"--mode"});
      add(*preset);
    }
    if (uses_trtexec) {
      add({"--use-trtexec"});
    }
    if (plugins) {
      add({"--plugin-libraries"});
      add(*plugins);
    }
    if (model && !has("--output") && !has("-o")) {
      add({"--output", default_output(*model).string()});
    }
  }

  const Words* given_;
  Program* program_;
  Words words_;
  Words rest_;
};

/// The words after the program's name, as the parser wants them.
inline std::vector<std::string> translate(const std::vector<std::string>& given, Program& program) {
  return Translation(given, program).words();
}

} // namespace qfuse::command::detail
