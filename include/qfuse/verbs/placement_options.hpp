// The options that decide where Q/DQ goes, which several verbs share.
#pragma once

#include "qfuse/verbs/calibration_options.hpp"

#include <algorithm>
#include <iterator>
#include <string>

namespace qfuse::command::detail {

/// Empty for any processor.
inline Option cpu_option(std::optional<Cpu>& cpu) {
  return choice("cpu", cpu, {{"any", std::nullopt}, {"avx2", Cpu::avx2}, {"vnni", Cpu::vnni}},
                "The processor that will run it. 'vnni' (also Arm) gives int8 weights their whole "
                "range; 'any' runs everywhere, and is tuned for this one");
}

class Placing {
public:
  PlanOptions plan;
  std::optional<Cpu> cpu;

  [[nodiscard]] bool may_saturate() const { return cpu != Cpu::vnni; }

  /// 0 for any other target than `qnn`.
  [[nodiscard]] int htp_architecture() const {
    return target_ != "qnn" ? 0 : architecture_.value_or(default_htp_architecture);
  }

  Options options(const Program& program) {
    target_ = program.default_target("onnxruntime");
    const auto set_node_modes = [this](const NodeModes& entries) {
      for (const auto& [nodes, mode] : entries) {
        plan.node_modes.push_back({nodes, mode_named(mode)});
      }
    };
    return Options{choice_of("target", target_, program.target_names(),
                             "Whose fusion rules apply; " + target_ + " by default"),
                   {"quantize-mode", Setter<std::string>([this](const std::string& name) {
                      plan.mode = mode_named(name);
                    }),
                    "auto (the default), int8, fp8 or int16; dynamic, int8-weights or int4"},
                   {"node-mode", Setter<NodeModes>(set_node_modes),
                    "NODES=MODE: another mode, or float, for the nodes of a name or regular "
                    "expression"},
                   number("block-size", plan.block_size, 1, 1 << 30,
                          "How many weights share a scale in int4 and int8-weights"),
                   option("nodes-to-exclude", plan.nodes_to_exclude,
                          "Names or regular expressions of nodes that stay float"),
                   option("nodes-to-quantize", plan.nodes_to_quantize,
                          "Names or regular expressions of the only nodes to quantize"),
                   option("op-types-to-exclude", plan.op_types_to_exclude,
                          "Operator types that stay float")
                       .with_commas(),
                   option("op-types-to-quantize", plan.op_types_to_quantize,
                          "The only operator types to quantize")
                       .with_commas(),
                   option("always-regex", plan.always_regex,
                          "Take every entry for nodes as a regular expression, as ModelOpt does"),
                   calibration_shapes_option(plan.shapes),
                   cpu_option(cpu),
                   number("htp-arch", architecture_, htp_architectures.front(),
                          htp_architectures.back(),
                          "For qnn, the version of the NPU; 73 by default"),
                   option("float-weights", float_weights_,
                          "Keep weights float behind Q/DQ, and do not store them as int8"),
                   option("format", change_format_, "Changes the target's format")} +
           tensorrt_options();
  }

  [[nodiscard]] Target target(const Program& program) const {
    if (architecture_ && target_ != "qnn") {
      throw UsageError("htp-arch", "it applies only to the target qnn");
    }
    Target target = architecture_ ? qnn(*architecture_) : program.target(target_);
    Format& format = target.format();
    format.float_weights |= float_weights_;
    format.saturates &= may_saturate();
    if (cpu && target.name() == "onnxruntime") {
      target.ladders = onnxruntime_ladders(*cpu);
    }
    format.high_precision = precision_ != ElementType::unknown ? precision_ : format.high_precision;
    std::ranges::copy(float32_op_types_, std::back_inserter(format.float32_op_types));
    if (float_attention_ && std::ranges::count(target.rule_names(), "fp8-attention") != 0) {
      target.remove("fp8-attention");
    }
    // The list has excluded the nodes of every other type.
    if (forces_ && !plan.op_types_to_quantize.empty()) {
      using listed =
          pattern::all_of<pattern::any_op<>, pattern::none_of<pattern::marked<Fact::excluded>>>;
      target.add(Stage::classify,
                 rule<"force-op-types", listed>(builtin::MarkRoot<Fact::requested>{}));
    }
    if (change_format_) {
      change_format_(format);
    }
    return target;
  }

private:
  /// Only TensorRT's users need these. Most come from ModelOpt.
  Options tensorrt_options() {
    return {choice("high-precision-dtype", precision_,
                   {{"bf16", ElementType::bfloat16},
                    {"fp16", ElementType::float16},
                    {"fp32", ElementType::float32}},
                   "The type of what is not quantized; fp32 by default"),
            option("op-types-to-exclude-fp16", float32_op_types_,
                   "Operator types that stay float32 beside fp16 or bf16")
                .with_commas(),
            option("force-op-types", forces_,
                   "Quantize every node of --op-types-to-quantize, even where no gain is expected"),
            option("disable-mha-qdq", float_attention_, "Leave attention float in fp8 too")};
  }

  std::string target_;
  std::optional<int> architecture_;
  bool float_weights_ = false;
  FormatChange change_format_;
  ElementType precision_ = ElementType::unknown;
  Words float32_op_types_;
  bool forces_ = false;
  bool float_attention_ = false;
};

} // namespace qfuse::command::detail
