// The options that decide where Q/DQ goes, which several verbs share.
#pragma once

#include "qfuse/command/calibration_options.hpp"
#include "qfuse/command/program.hpp"
#include "qfuse/command/tensorrt_options.hpp"

#include <CLI/CLI.hpp>

#include <charconv>
#include <cstddef>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

namespace qfuse::command::detail {

/// Reads "x:1x3x224x224,mask:1x128". A name may hold colons.
inline InputShapes parse_shapes(const std::string& text) {
  InputShapes shapes;
  for (const std::string& entry : CLI::detail::split(text, ',')) {
    const std::size_t colon = entry.rfind(':');
    const auto wrong = [&] {
      return CLI::ValidationError("--calibration-shapes",
                                  in_quotes(entry) +
                                      " is not a new NAME:EXTENTxEXTENT..., as in x:1x3x224x224");
    };
    if (colon == std::string::npos || shapes.contains(entry.substr(0, colon))) {
      throw wrong();
    }
    Shape& shape = shapes[entry.substr(0, colon)];
    const char* const end = entry.data() + entry.size();
    for (const char* next = entry.data() + colon; next != end && colon + 1 < entry.size();) {
      const auto read = std::from_chars(next + 1, end, shape.emplace_back());
      next = read.ptr;
      if (read.ec != std::errc() || shape.back() < 0 || (next != end && *next != 'x')) {
        throw wrong();
      }
    }
  }
  return shapes;
}

inline void add_shapes_option(CLI::App& verb, InputShapes& shapes) {
  verb.add_option_function<std::string>(
      "--calibration-shapes", [&shapes](const std::string& text) { shapes = parse_shapes(text); },
      "Shapes for dynamic inputs, as in x:1x3x224x224,mask:1x128");
}

inline void add_cpu_option(CLI::App& verb, std::string& cpu) {
  verb.add_option("--cpu", cpu,
                  "'vnni' gives int8 weights their whole range, which needs VNNI or Arm")
      ->check(CLI::IsMember({"any", "vnni"}))
      ->capture_default_str();
}

inline qfuse::Mode parse_mode(const std::string& option, const std::string& name) {
  try {
    return mode_named(name);
  } catch (const OptionError& error) {
    throw CLI::ValidationError(option, error.what());
  }
}

/// Reads "NODES=MODE". A name may hold equals signs.
inline PlanOptions::NodeMode parse_node_mode(const std::string& text) {
  const std::size_t sign = text.rfind('=');
  if (sign == std::string::npos || sign == 0) {
    throw CLI::ValidationError("--node-mode",
                               in_quotes(text) + " is not NODES=MODE, as in /head/MatMul=float");
  }
  return {text.substr(0, sign), parse_mode("--node-mode", text.substr(sign + 1))};
}

class PlacementOptions {
public:
  /// This object must outlive the parse.
  void add_to(CLI::App& verb, const Program& program) {
    target_ = program.default_target("onnxruntime");
    verb.add_option("--target", target_, "Whose fusion rules apply")
        ->check(CLI::IsMember(program.target_names()))
        ->capture_default_str();
    verb.add_option("--nodes-to-exclude", options_.nodes_to_exclude,
                    "Names or regular expressions of nodes that stay float");
    verb.add_option("--nodes-to-quantize", options_.nodes_to_quantize,
                    "Names or regular expressions of the only nodes to quantize");
    verb.add_option("--op-types-to-exclude", options_.op_types_to_exclude,
                    "Operator types that stay float")
        ->delimiter(',');
    verb.add_option("--op-types-to-quantize", options_.op_types_to_quantize,
                    "The only operator types to quantize")
        ->delimiter(',');
    verb.add_flag("--always-regex", options_.always_regex,
                  "Take every entry for nodes as a regular expression, as ModelOpt does");
    add_shapes_option(verb, options_.shapes);
    add_cpu_option(verb, cpu_);
    tensorrt_.add_to(verb);
    verb.add_flag("--float-weights", float_weights_,
                  "Keep weights float behind Q/DQ, and do not store them as int8");
  }

  void add_modes_to(CLI::App& verb) {
    verb.add_option_function<std::string>(
        "--quantize-mode",
        [this](const std::string& name) { options_.mode = parse_mode("--quantize-mode", name); },
        "int8 (the default), fp8 or auto; without samples, dynamic, int8-weights or int4");
    verb.add_option_function<std::vector<std::string>>(
        "--node-mode",
        [this](const std::vector<std::string>& entries) {
          for (const std::string& entry : entries) {
            options_.node_modes.push_back(parse_node_mode(entry));
          }
        },
        "NODES=MODE: another mode, or float, for the nodes of a name or regular expression");
    verb.add_option("--block-size", options_.block_size,
                    "How many weights share a scale in int4 and int8-weights")
        ->check(CLI::PositiveNumber);
  }

  [[nodiscard]] Target target(const Program& program) const {
    Target target = program.target(target_);
    target.format().float_weights |= float_weights_;
    target.format().saturates &= cpu_ != "vnni";
    tensorrt_.adjust(target, options_);
    if (program.caller.adjust_format) {
      program.caller.adjust_format(target.format());
    }
    return target;
  }

  [[nodiscard]] bool needs_vnni() const { return cpu_ == "vnni"; }

  /// One that computes what the chosen processor would.
  [[nodiscard]] Runtime runtime(const Program& program,
                                const std::vector<std::filesystem::path>& custom_ops) const {
    return program.runtime({custom_ops, !needs_vnni()});
  }

  [[nodiscard]] const PlanOptions& plan_options() const { return options_; }

private:
  std::string target_;
  std::string cpu_ = "any";
  bool float_weights_ = false;
  PlanOptions options_;
  TensorRtOptions tensorrt_;
};

} // namespace qfuse::command::detail
