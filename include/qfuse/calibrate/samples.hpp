// How samples become checked feeds of one size.
#pragma once

#include "qfuse/calibrate/layout.hpp"
#include "qfuse/calibrate/runner.hpp"
#include "qfuse/calibrate/source.hpp"
#include "qfuse/model/inference.hpp"
#include "qfuse/rewrite/editor.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

inline InputTypes input_types(const Model& model, const InputShapes& shapes = {}) {
  Graph inputs_only;
  edit_graph(inputs_only, [&](Editor& edit) {
    for (const Value input : model.graph.inputs()) {
      edit.add_input(input.name(), input.type());
    }
  });
  for (const auto& [name, shape] : shapes) {
    fix_input_shape(inputs_only, name, shape);
  }
  InputTypes types;
  for (const Value input : inputs_only.inputs()) {
    types.emplace_back(input.name(), input.type());
  }
  return types;
}

inline InputShapes shapes_of(const Feed& feed) {
  InputShapes shapes;
  for (const auto& [name, tensor] : feed) {
    shapes[name] = tensor.shape();
  }
  return shapes;
}

/// The piece at `index` of a tensor that is a row of them, in place.
inline Tensor piece_of(const Tensor& whole, const Shape& piece, std::size_t index) {
  const std::size_t size =
      static_cast<std::size_t>(element_count(piece).value()) * bit_width(whole.element_type()) / 8;
  return {whole.element_type(), piece,
          whole.bytes().subspan(whole.shape().empty() ? 0 : index * size, size),
          std::make_shared<const Tensor>(whole)};
}

inline Tensor owning(ElementType type, Shape shape, std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {type, std::move(shape), std::as_bytes(std::span(*owner)), owner};
}

/// What is wrong with `given` as a sample that becomes `converted`, or nothing.
inline std::string fault_in(const Tensor& given, const Tensor& converted) {
  if (given.element_type() == converted.element_type()) {
    const bool plain = given.element_type() == ElementType::float32;
    const auto is_finite = [](float number) { return std::isfinite(number); };
    if (!is_floating(given.element_type()) ||
        (plain && std::all_of(given.view<float>().begin(), given.view<float>().end(), is_finite))) {
      return {};
    }
  }
  const std::vector<double> before = given.to_vector<double>();
  const std::vector<double> after = converted.to_vector<double>();
  const bool may_round = is_floating(converted.element_type());
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (!std::isfinite(before[i])) {
      return std::string(std::isnan(before[i]) ? "NaN" : "an infinity") +
             "; remove or mend that sample";
    }
    if (may_round ? !std::isfinite(after[i]) : after[i] != before[i]) {
      return std::to_string(before[i]) + ", which the input's " +
             to_string(converted.element_type()) + " cannot hold";
    }
  }
  return {};
}

/// Turns feeds of any batch size and type into those of one sample, or of the model's fixed batch.
/// So no result depends on how the samples were batched.
class Recutter {
public:
  Recutter(const InputTypes& inputs, const FeedSink& taker)
      : inputs_(&inputs), taker_(&taker), batch_(batch_extent(inputs).value_or(1)) {}

  bool take(const Feed& feed) {
    const Layout layout = lay_out(shapes_of(feed), *inputs_, true);
    for (std::size_t index = 0; index < layout.count && open_; ++index) {
      Feed piece;
      for (const auto& [name, shape] : layout.pieces) {
        piece[name] = checked(name, feed.at(name), shape, index);
      }
      // A stacked feed may itself be a batch.
      if (lay_out(layout.pieces, *inputs_, true).count != 1) {
        take(piece);
      } else {
        gather(piece);
      }
    }
    return open_;
  }

  void finish() const {
    if (samples_ == 0) {
      throw DataError("there are no samples; calibration needs at least one");
    }
    if (open_ && rows_ != 0) {
      throw DataError(std::to_string(samples_) + " samples do not fill whole batches of " +
                      std::to_string(batch_) + ", which the model takes; give a multiple of that");
    }
  }

private:
  [[nodiscard]] Tensor checked(const std::string& name, const Tensor& whole, const Shape& shape,
                               std::size_t index) const {
    const ElementType type = find_named(*inputs_, name)->element;
    if (!is_numeric(type) || !is_numeric(whole.element_type())) {
      throw DataError("input " + in_quotes(name) + " takes " + to_string(type) + " and is given " +
                      to_string(whole.element_type()) + "; qfuse feeds only tensors of numbers");
    }
    const Tensor given = piece_of(whole, shape, index);
    Tensor converted = given.cast(type);
    if (const std::string fault = fault_in(given, converted); !fault.empty()) {
      throw DataError("sample " + std::to_string(samples_) + " of input " + in_quotes(name) +
                      " holds " + fault);
    }
    return converted;
  }

  void gather(const Feed& piece) {
    if (batch_ <= 1) {
      ++samples_;
      open_ = (*taker_)(piece);
      return;
    }
    const auto has_rows = [](const auto& entry) { return !entry.second.shape().empty(); };
    const std::int64_t rows =
        std::find_if(piece.begin(), piece.end(), has_rows)->second.shape().front();
    for (std::int64_t row = 0; row < rows && open_; ++row) {
      for (const auto& [name, tensor] : piece) {
        append_row(name, tensor, row, rows);
      }
      ++samples_;
      if (++rows_ == batch_) {
        Feed full;
        for (auto& [name, part] : std::exchange(pending_, {})) {
          full[name] =
              owning(find_named(*inputs_, name)->element, part.shape, std::move(part.bytes));
        }
        rows_ = 0;
        open_ = (*taker_)(full);
      }
    }
  }

  void append_row(const std::string& name, const Tensor& tensor, std::int64_t row,
                  std::int64_t rows) {
    Pending& part = pending_[name];
    const std::string_view bytes = as_text(tensor.bytes());
    Shape shape = tensor.shape();
    if (shape.empty()) {
      part.bytes = bytes;
      return;
    }
    if (std::exchange(shape.front(), batch_) != rows || (rows_ != 0 && shape != part.shape)) {
      throw DataError("sample " + std::to_string(samples_) + " of input " + in_quotes(name) +
                      " has shape " + to_string(tensor.shape()) + ", unlike the rest of its batch");
    }
    const std::size_t size = bytes.size() / static_cast<std::size_t>(rows);
    part.bytes += bytes.substr(static_cast<std::size_t>(row) * size, size);
    part.shape = std::move(shape);
  }

  struct Pending {
    Shape shape;
    std::string bytes;
  };

  const InputTypes* inputs_;
  const FeedSink* taker_;
  std::int64_t batch_;
  std::map<std::string, Pending> pending_;
  std::int64_t rows_ = 0;
  std::size_t samples_ = 0;
  bool open_ = true;
};

/// Any source of samples, fitted to a model. The source must outlive it.
class Samples {
public:
  Samples(const AnySource& source, const Model& model, const InputShapes& shapes = {})
      : inputs_(input_types(model, shapes)), count_(source.count(inputs_)), source_(source) {}

  void read(const FeedSink& taker) const {
    Recutter recutter(inputs_, taker);
    source_.read(inputs_, [&](const Feed& feed) { return recutter.take(feed); });
    recutter.finish();
  }

  [[nodiscard]] Feed first() const {
    Feed found;
    read([&](const Feed& feed) {
      found = feed;
      return false;
    });
    return found;
  }

  /// About how many feeds `read` gives, or 0 if the source does not say.
  [[nodiscard]] std::size_t expected() const { return count_; }

private:
  InputTypes inputs_;
  std::size_t count_;
  AnySource source_;
};

#if QFUSE_DEFINITIONS
QFUSE_INLINE Feed first_feed(const AnySource& source, const Model& model,
                             const InputShapes& shapes) {
  return Samples(source, model, shapes).first();
}
#endif

} // namespace qfuse::detail
