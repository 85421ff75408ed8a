// What `quantize` and `autotune` may do to the model, the cache and the file besides quantizing.
#pragma once

#include "qfuse/verbs/calibration_options.hpp"

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace qfuse::command::detail {

class ModelSteps {
public:
  SaveOptions saving;

  Options options() {
    return {shapes_option("override-shapes", shapes_,
                          "Make dynamic inputs static, as in x:1x3x224x224"),
            option("simplify", simplifies_, "Run the default passes of 'simplify' first"),
            number("opset", opset_, 1, 1000, "The least opset of the result"),
            option("use-external-data-format", saving.external_data,
                   "Put the weights in a file of their own, as is done above 2 GB"),
            option("allow-cache-gaps", allows_gaps_,
                   "Leave float the nodes whose tensors the calibration cache lacks")};
  }

  void prepare(Model& model, const Target& target, const Calibration& calibration,
               Console& console) const {
    for (const auto& [name, shape] : shapes_) {
      fix_shape(model, name, shape);
    }
    if (!shapes_.empty()) {
      infer_shapes(model);
    }
    if (simplifies_) {
      simplify(model);
    }
    const OpsetLimit limit =
        opset_ > model.graph.opset() ? opset_limit(model) : OpsetLimit{opset_, ""};
    if (opset_ > limit.opset && target.format().run_optimized) {
      throw OptionError(Spelling::of("opset") + " can be at most " + std::to_string(limit.opset) +
                        ": " + limit.reason);
    }
    raise_opset(model, std::min(opset_, limit.opset));
    if (target.format().high_precision == ElementType::float16 &&
        calibration.offers() == Needs::nothing) {
      console.warn("without samples the ranges of the tensors are unknown, so float16 may "
                   "overflow; give " +
                   Spelling::of("calibration-data") + ", or " +
                   Spelling::of("high-precision-dtype", "fp32"));
    }
  }

  /// For another runtime, an opset that ONNX Runtime cannot calibrate at comes only now.
  void finish(Model& result) const { raise_opset(result, opset_); }

  [[nodiscard]] Ranges read_cache(const std::string& path, const Model& model,
                                  const QuantizeOptions& options) const {
    Ranges ranges = load_calibration_cache(path);
    if (allows_gaps_) {
      allow_gaps(ranges, place(model, *options.target, options.plan));
    }
    return ranges;
  }

private:
  static void fix_shape(Model& model, const std::string& name, const Shape& shape) {
    const std::vector<Value> inputs = model.graph.inputs();
    const auto input = std::ranges::find(inputs, name, &Value::name);
    if (input == inputs.end()) {
      throw OptionError(Spelling::of("override-shapes") + " names " + in_quotes(name) +
                        ", which is no input of the model");
    }
    const auto fits = [](std::int64_t had, std::int64_t now) {
      return had == dynamic || had == now;
    };
    if (input->shape() && !std::ranges::equal(*input->shape(), shape, fits)) {
      throw OptionError(Spelling::of("override-shapes") + ": " + to_string(shape) +
                        " does not fit input " + in_quotes(name) + ", which is " +
                        to_string(input->type()));
    }
    edit_graph(model.graph,
               [&](Editor& edit) { edit.set_type(*input, {input->element_type(), shape}); });
  }

  InputShapes shapes_;
  bool simplifies_ = false;
  std::int64_t opset_ = 0;
  bool allows_gaps_ = false;
};

} // namespace qfuse::command::detail
