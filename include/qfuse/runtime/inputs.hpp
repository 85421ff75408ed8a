// Checking and converting samples for a model's inputs.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/rewrite/editor.hpp"
#include "qfuse/runtime/masks.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/support/spelling.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

namespace qfuse::detail {

/// The type that the file gave an input, with the names of its axes.
inline onnx::TypeProto declared_type(Value input) {
  const UnparsedValue unparsed = UnparsedValue::of(*Access::vertex(input).details);
  return parsed<onnx::ValueInfoProto>(std::string(unparsed.declaration)).type();
}

/// An input's type, or for an optional input that of the tensor that it may hold.
inline Type tensor_type_of(Value input) {
  if (input.element_type() != ElementType::unknown) {
    return input.type();
  }
  const onnx::TypeProto declared = declared_type(input);
  if (declared.has_optional_type()) {
    return read_type(declared.optional_type().elem_type());
  }
  const std::string kind = declared.has_sequence_type()        ? "a sequence"
                           : declared.has_map_type()           ? "a map"
                           : declared.has_sparse_tensor_type() ? "a sparse tensor"
                                                               : "of no known type";
  throw DataError("input " + in_quotes(input.name()) + " is " + kind +
                  ", and samples can only be tensors; export the model with a tensor for each "
                  "input, or quantize from " +
                  Spelling::of("calibration-cache"));
}

class ModelInputs {
public:
  ModelInputs(const Model& model, const InputShapes& shapes) {
    Graph inputs_only;
    edit_graph(inputs_only, [&](Editor& edit) {
      for (const Value input : model.graph.inputs()) {
        edit.add_input(input.name(), tensor_type_of(input));
      }
    });
    for (const auto& [name, shape] : shapes) {
      fix_input_shape(inputs_only, name, shape);
    }
    const std::vector<Value> fixed = inputs_only.inputs();
    for (const Value input : model.graph.inputs()) {
      const Type& type = fixed[types_.size()].type();
      const bool has_default = input.default_value() != nullptr;
      types_.emplace_back(
          input.name(),
          Type{has_default ? ElementType::unknown : input.element_type(), type.shape});
      facts_[input.name()] = {type.element, is_floating(type.element)
                                                ? follow_infinity(model.graph, {input}).layer
                                                : ""};
    }
  }

  [[nodiscard]] const InputTypes& types() const { return types_; }

  /// Lets a feed leave these inputs out.
  void make_optional(const std::function<bool(const std::string&)>& is_among) {
    for (auto& [name, type] : types_) {
      type.element = is_among(name) ? ElementType::unknown : type.element;
    }
  }

  /// Throws unless the element type of `given` can be converted to the input's.
  void require_kind(const std::string& name, const Tensor& given) const {
    const ElementType type = facts_.at(name).element;
    const bool strings = type == ElementType::string;
    if (!strings && !is_numeric(type)) {
      throw DataError("input " + in_quotes(name) + " takes " +
                      (type == ElementType::unknown ? "no tensor" : to_string(type)) +
                      ", and samples can only be tensors of real numbers or strings; export the "
                      "model with such an input, or quantize from " +
                      Spelling::of("calibration-cache"));
    }
    if (strings ? given.element_type() != type : !is_numeric(given.element_type())) {
      throw DataError("input " + in_quotes(name) + " takes " + to_string(type) + " and is given " +
                      to_string(given.element_type()) + "; give it " +
                      (strings ? "strings" : "real numbers"));
    }
  }

  /// Casts to the input's element type, without checking the values.
  [[nodiscard]] Tensor converted(const std::string& name, const Tensor& given) const {
    require_kind(name, given);
    return given.cast(facts_.at(name).element);
  }

  /// The same, but values that the input cannot take are refused. `sample` is for the message.
  [[nodiscard]] Tensor checked(const std::string& name, const Tensor& given,
                               std::size_t sample) const {
    Tensor result = converted(name, given);
    if (const std::string fault = fault_in(given, result, facts_.at(name).layer); !fault.empty()) {
      throw DataError("sample " + std::to_string(sample) + " of input " + in_quotes(name) +
                      " holds " + fault);
    }
    return result;
  }

private:
  struct Facts {
    ElementType element;
    /// A linear layer that minus infinity in this input would reach as data, or empty.
    std::string layer;
  };

  /// What is wrong with `given` as a sample that becomes `result`, or nothing.
  static std::string fault_in(const Tensor& given, const Tensor& result, const std::string& layer) {
    if (given.element_type() == result.element_type()) {
      const bool plain = given.element_type() == ElementType::float32;
      const auto is_finite = [](float number) { return std::isfinite(number); };
      if (!is_floating(given.element_type()) ||
          (plain &&
           std::all_of(given.view<float>().begin(), given.view<float>().end(), is_finite))) {
        return {};
      }
    }
    const std::vector<double> before = given.to_vector<double>();
    const std::vector<double> after = result.to_vector<double>();
    const bool may_round = is_floating(result.element_type());
    constexpr double masked = -std::numeric_limits<double>::infinity();
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (after[i] == masked && layer.empty()) {
        continue;
      }
      if (before[i] == masked && may_round) {
        return "minus infinity, which would reach " + layer +
               " as data; only a mask may hold it, so remove or mend that sample";
      }
      if (!std::isfinite(before[i])) {
        return std::string(std::isnan(before[i]) ? "NaN" : "an infinity") +
               "; remove or mend that sample";
      }
      if (may_round ? !std::isfinite(after[i]) : after[i] != before[i]) {
        return std::to_string(before[i]) + ", which the input's " +
               to_string(result.element_type()) + " cannot hold";
      }
    }
    return {};
  }

  InputTypes types_;
  std::map<std::string, Facts> facts_;
};

} // namespace qfuse::detail
