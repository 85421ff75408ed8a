// Decides whether a model is valid and computes what another does. A verdict of no is an exception.
#pragma once

#include "random/jitter.hpp"
#include "random/runtime.hpp"

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::testing::random_graphs {

/// onnx's full check.
inline void require_valid(onnx::ModelProto model) {
  onnx::checker::check_model(model);
  onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(),
                                     onnx::ShapeInferenceOptions(true, 1));
}

/// The model is valid at the extents of a feed, and its outputs have the extents that ONNX defines.
/// The runtime lets some empty operands through that do not fit, and reduces empty tensors along
/// the wrong axes. A later Reshape can hide that, so with an empty input every tensor counts.
inline void require_as_defined(onnx::ModelProto shown, const Feed& feed) {
  onnx::ModelProto model = shown;
  // Where inference loses the extents, a Concat of such an operand leaves memory unwritten.
  const auto empty =
      std::ranges::count_if(feed, [](const auto& entry) { return entry.second.size() == 0; });
  if (empty != 0 && empty != std::ssize(feed) &&
      std::any_of(model.graph().node().begin(), model.graph().node().end(),
                  [](const auto& node) { return node.op_type() == "Concat"; })) {
    throw std::runtime_error("an empty input may be joined with one that is not");
  }

  // It also reduces an empty tensor that it is told to leave alone, and onnx infers the same.
  for (const auto& node : model.graph().node()) {
    for (const auto& setting : node.attribute()) {
      if (empty != 0 && setting.name() == "noop_with_empty_axes" && setting.i() != 0) {
        throw std::runtime_error("an empty tensor may be reduced over no axes");
      }
    }
  }
  for (onnx::ValueInfoProto& input : *model.mutable_graph()->mutable_input()) {
    auto& axes = *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    for (int axis = 0; feed.contains(input.name()) && axis < axes.size(); ++axis) {
      axes[axis].set_dim_value(feed.at(input.name()).shape()[static_cast<std::size_t>(axis)]);
    }
  }
  onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(),
                                     onnx::ShapeInferenceOptions(true, 1, true));

  for (const onnx::ValueInfoProto& inner : model.graph().value_info()) {
    if (empty != 0 && inner.type().has_tensor_type()) {
      *model.mutable_graph()->add_output() = inner;
      shown.mutable_graph()->add_output()->set_name(inner.name());
    }
  }
  const Outputs outputs = run(shown, {feed}, Mode::as_written);
  for (int index = 0; index < model.graph().output_size(); ++index) {
    const auto& axes = model.graph().output(index).type().tensor_type().shape().dim();
    for (int axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis].has_dim_value() &&
          axes[axis].dim_value() != outputs[index].shapes.front()[axis]) {
        throw std::runtime_error("an output has another extent than ONNX defines");
      }
    }
  }
}

/// Names, element types and ranks stay, and so does each extent of an input.
inline void require_interface(const onnx::ModelProto& before, const onnx::ModelProto& after) {
  const auto described = [](const onnx::GraphProto& graph) {
    std::string text;
    for (const auto* infos : {&graph.input(), &graph.output()}) {
      for (const auto& info : *infos) {
        const auto& tensor = info.type().tensor_type();
        text += " " + info.name() + ":" + std::to_string(tensor.elem_type());
        for (const auto& extent : tensor.shape().dim()) {
          text += infos == &graph.output() ? ",?"
                  : extent.has_dim_value() ? "," + std::to_string(extent.dim_value())
                                           : "," + extent.dim_param();
        }
      }
    }
    return text;
  };
  if (described(before.graph()) != described(after.graph())) {
    throw std::runtime_error("the interface" + described(before.graph()) + " became" +
                             described(after.graph()));
  }
}

inline bool is_finite(const Output& output) {
  return std::all_of(output.numbers.begin(), output.numbers.end(),
                     [](double number) { return std::isfinite(number); });
}

/// Minus infinity if the shapes differ or a number is not finite.
inline double sqnr_db(const Output& wanted, const Output& found) {
  if (found.shapes != wanted.shapes || !is_finite(found)) {
    return -std::numeric_limits<double>::infinity();
  }
  // An output that is zero but for rounding has no signal to compare with.
  double signal = 1e-6 * static_cast<double>(wanted.numbers.size() + 1);
  double noise = 1e-30;
  for (std::size_t i = 0; i < wanted.numbers.size(); ++i) {
    signal += wanted.numbers[i] * wanted.numbers[i];
    noise += std::pow(wanted.numbers[i] - found.numbers[i], 2);
  }
  return 10 * std::log10(signal / noise);
}

struct Tolerance {
  /// An output with this SQNR is right.
  double enough_db;
  /// One with less is right if it is at most `margin_db` below what jitter of this level gives. A
  /// jump is not proportional to the noise, so jitter that is stronger by the margin is tried too.
  float level;
  double margin_db;
  /// Every operator rounds its operands, as on DLA.
  bool everywhere = false;
};

/// A model, and what it computes as written.
class Reference {
public:
  Reference(onnx::ModelProto model, std::vector<Feed> feeds)
      : model_(std::move(model)), feeds_(std::move(feeds)),
        outputs_(run(model_, feeds_, Mode::as_written)) {}

  [[nodiscard]] const onnx::ModelProto& model() const { return model_; }
  [[nodiscard]] const Outputs& outputs() const { return outputs_; }

  void require_same(const onnx::ModelProto& other, Mode mode, const Tolerance& tolerance) const {
    require_close(run(other, feeds_, mode), to_string(mode), tolerance);
  }

  /// The same shapes and finite numbers, for feeds that the scales were not made for.
  void require_alike(const onnx::ModelProto& other, Mode mode) const {
    require_same(other, mode, {-std::numeric_limits<double>::infinity(), 0, 0});
  }

  void require_close(const Outputs& found, const std::string& how,
                     const Tolerance& tolerance) const {
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      const std::string subject = how + ", output " + outputs_[index].name;
      if (found[index].shapes != outputs_[index].shapes) {
        throw std::runtime_error(subject + " has another shape");
      }
      if (!is_finite(found[index])) {
        throw std::runtime_error(subject + " is not finite");
      }
      const double db = sqnr_db(outputs_[index], found[index]);
      double least = tolerance.enough_db;
      for (int seed = 0; seed < 32 && db < least; ++seed) {
        const double stronger_db = seed < 16 ? 0 : tolerance.margin_db;
        const auto level = static_cast<float>(tolerance.level * std::pow(10, stronger_db / 20));
        const Outputs moved = run(Jitter::applied(model_, level, tolerance.everywhere, seed),
                                  feeds_, Mode::as_written);
        least = std::min(least, sqnr_db(outputs_[index], moved[index]) - tolerance.margin_db +
                                    stronger_db);
      }
      if (db < least) {
        throw std::runtime_error(subject + " has " + std::to_string(std::lround(db)) +
                                 " dB where rounding leaves " + std::to_string(std::lround(least)));
      }
    }
  }

private:
  onnx::ModelProto model_;
  std::vector<Feed> feeds_;
  Outputs outputs_;
};

} // namespace qfuse::testing::random_graphs
