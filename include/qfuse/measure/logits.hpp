// Which outputs are logits, and how far apart the distributions are that two sets of them stand
// for. Most of a logit's size can be an offset that Softmax drops, so their own SQNR says little.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/ops/masks.hpp"
#include "qfuse/support/error.hpp"
#include "qfuse/support/text.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace qfuse::detail {

/// Sums over rows, each of which is a distribution p of the reference and q of the other model.
struct Divergence {
  double rows = 0;
  /// Of (sqrt p - sqrt q)^2. The signal, which is the sum of p, is 1 in each row.
  double noise = 0;
  /// Of p log (p / q).
  double kullback_leibler = 0;

  Divergence& operator+=(const Divergence& other) {
    *this = {rows + other.rows, noise + other.noise, kullback_leibler + other.kullback_leibler};
    return *this;
  }
};

/// The square roots of a row's probabilities. False if it has NaN or no finite largest logit.
inline bool root_shares(std::span<const float> logits, std::span<float> roots, double& log_total) {
  const float top = std::ranges::max(logits);
  double total = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    // Smaller shares would be subnormal numbers, which are slow and count for nothing.
    roots[i] = std::exp(std::max((logits[i] - top) / 2, -40.0F));
    total += double{roots[i]} * roots[i];
  }
  const auto factor = static_cast<float>(1 / std::sqrt(total));
  for (float& root : roots) {
    root *= factor;
  }
  log_total = top + std::log(total);
  return std::isfinite(log_total);
}

/// The two have one shape, with the classes along its last axis.
inline Divergence divergence_of(const Tensor& want, const Tensor& got) {
  const Tensor first = want.cast(ElementType::float32);
  const Tensor second = got.cast(ElementType::float32);
  const auto classes = static_cast<std::size_t>(want.shape().back());
  std::vector<float> p(classes);
  std::vector<float> q(classes);
  Divergence sum;
  for (std::size_t start = 0; start < want.size(); start += classes) {
    const std::span wanted = first.view<float>().subspan(start, classes);
    const std::span found = second.view<float>().subspan(start, classes);
    double log_p = 0;
    double log_q = 0;
    if (!root_shares(wanted, p, log_p) || !root_shares(found, q, log_q)) {
      continue;
    }
    Divergence row{.rows = 1};
    for (std::size_t i = 0; i < classes; ++i) {
      row.noise += double{p[i] - q[i]} * (p[i] - q[i]);
      // The floor keeps the term of a masked class finite.
      row.kullback_leibler +=
          double{p[i]} * p[i] *
          (std::max(wanted[i] - log_p, -80.0) - std::max(found[i] - log_q, -80.0));
    }
    row.kullback_leibler = std::max(row.kullback_leibler, 0.0);
    sum += row;
  }
  return sum;
}

inline bool has_classes(const Tensor& tensor) {
  return is_floating(tensor.element_type()) && !tensor.shape().empty() && tensor.shape().back() > 1;
}

/// Whether a tensor is a classifier's result: a few rows, each a set of probabilities.
inline bool is_distribution(const Tensor& tensor) {
  if (tensor.element_type() != ElementType::float32 || tensor.shape().empty() ||
      tensor.shape().back() < 2) {
    return false;
  }
  const auto width = static_cast<std::size_t>(tensor.shape().back());
  if (tensor.size() > 64 * width) {
    return false;
  }
  for (std::span rest = tensor.view<float>(); !rest.empty(); rest = rest.subspan(width)) {
    double sum = 0;
    for (const float share : rest.first(width)) {
      sum += share < 0 ? 2 : share;
    }
    if (!(std::fabs(sum - 1) < 1e-3)) {
      return false;
    }
  }
  return true;
}

inline Tensor logarithms(const Tensor& shares) {
  std::vector<float> numbers = shares.to_vector<float>();
  for (float& number : numbers) {
    number = std::log(std::max(number, 0.0F) + 1e-12F);
  }
  return {shares.shape(), std::move(numbers)};
}

/// Logits less the mean of their row, which Softmax ignores.
inline Tensor centred(const Tensor& logits) {
  std::vector<float> numbers = logits.to_vector<float>();
  const auto classes = static_cast<std::size_t>(logits.shape().back());
  for (std::span rest(numbers); !rest.empty(); rest = rest.subspan(classes)) {
    double sum = 0;
    for (const float number : rest.first(classes)) {
      sum += is_ordinary(number) ? number : 0;
    }
    for (float& number : rest.first(classes)) {
      number -= static_cast<float>(sum / static_cast<double>(classes));
    }
  }
  return {logits.shape(), std::move(numbers)};
}

/// Whether a graph, or a body in it, looks its rows up in a table of this many.
inline bool has_vocabulary(const Graph& graph, std::int64_t size) {
  return std::ranges::any_of(graph.nodes(), [size](Node node) {
    const Value table = node.input(0);
    return (node.is("Gather") && node.attribute<std::int64_t>("axis", 0) == 0 &&
            table.constant() != nullptr && table.rank() == 2 && table.extent(0) == size &&
            table.extent(1) < size && node.input(1).constant() == nullptr) ||
           std::ranges::any_of(node.attributes(), [size](const Attribute& attribute) {
             return attribute.body() != nullptr && has_vocabulary(*attribute.body(), size);
           });
  });
}

/// An embedding has the shape of a classifier's logits, so a shape alone proves nothing. These do:
/// the output's name, a LogSoftmax that makes it, or a layer that gives one score for each word.
inline bool seems_logits(const Graph& graph, Value output) {
  if (!is_floating(output.element_type()) || output.extent(-1) == 1 || output.rank() == 0) {
    return false;
  }
  Node source = output.producer();
  while (source.is("Identity") || source.is("Cast") || source.is("Reshape") ||
         (source.is("Add") && (source.input(0).constant() || source.input(1).constant()))) {
    source = source.input(source.input(0).constant() != nullptr ? 1 : 0).producer();
  }
  if (source.is("LogSoftmax")) {
    const auto axis = source.attribute<std::int64_t>("axis", source.opset() < 13 ? 1 : -1);
    return source == output.producer() && (axis == -1 || axis == output.rank() - 1);
  }
  // With more axes, the classes of an image's pixels lie along the second.
  if (output.rank() > 3 || source.is("Softmax") || source.is("Sigmoid")) {
    return false;
  }
  std::string name = output.name();
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return name.find("logit") != std::string::npos ||
         ((source.is("MatMul") || source.is("Gemm")) && has_vocabulary(graph, output.extent(-1)));
}

/// For each output of a model, whether it holds logits. Those past the end do not.
using Logits = std::vector<bool>;

/// `named` is the user's list, if there is one.
inline Logits find_logits(const Graph& graph,
                          const std::optional<std::vector<std::string>>& named) {
  const std::vector<Value> outputs = graph.outputs();
  Logits logits;
  std::vector<std::string> names;
  for (const Value output : outputs) {
    logits.push_back(!named && seems_logits(graph, output));
    names.push_back(output.name());
  }
  for (const std::string& name : named.value_or(std::vector<std::string>())) {
    const auto place = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    if (place == names.size()) {
      throw OptionError(in_quotes(name) + " is given as logits, but the model's outputs are " +
                        printable(joined(names)));
    }
    if (const Value output = outputs[place];
        !is_floating(output.element_type()) || output.rank() == 0 || output.extent(-1) == 1) {
      throw OptionError("output " + in_quotes(name) + " is " + to_string(output.type()) +
                        ", and logits are floats with two classes or more along the last axis; "
                        "leave it out of the list");
    }
    logits[place] = true;
  }
  return logits;
}

} // namespace qfuse::detail
