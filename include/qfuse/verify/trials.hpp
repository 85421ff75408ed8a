// Feeds, what a source makes of them, and whether another model makes the same, element by element.
#pragma once

#include "qfuse/model/functions/definitions.hpp"
#include "qfuse/runtime/agreement.hpp"
#include "qfuse/shapes/doubtful_shapes.hpp"
#include "qfuse/targets/onnxruntime/workarounds/unsafe_feeds.hpp"
#include "qfuse/verify/rounding_noise.hpp"
#include "qfuse/verify/varied_feeds.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail::drawing {

struct Finding : Agreement {
  /// The one on which it differs.
  Feed feed{};
};

/// As in "x = float32[2] {1.0, -0.5}". Large tensors have only their types.
inline std::string to_text(const Feed& feed) {
  constexpr std::size_t most_shown = 8;
  std::string text;
  for (const auto& [name, tensor] : feed) {
    std::string numbers;
    for (std::size_t i = 0;
         is_numeric(tensor.element_type()) && tensor.size() <= most_shown && i < tensor.size();
         ++i) {
      append_item(numbers, detail::to_text(tensor.at<float>(i)));
    }
    append_item(text, printable(name) + " = " +
                          to_string(Type{tensor.element_type(), tensor.shape()}) +
                          (numbers.empty() ? "" : " {" + numbers + "}"));
  }
  return text;
}

class Trials {
public:
  /// Throws `RunError` if the source does not load. The opener must outlive it.
  Trials(const SessionOpener& opener, const Model& source, double min_sqnr)
      : opener_(&opener), source_(with_definitions(source)),
        session_(opener.open_as_reference(source_)), min_sqnr_(min_sqnr),
        share_(std::pow(10, -min_sqnr / 20)),
        has_tame_constants_(has_tame_constants(source.graph)) {}

  /// A feed on which each output as a whole must also reach the SQNR.
  void add(const Feed& feed) {
    trials_.emplace_back(VariedFeed{feed},
                         checked_outputs(session_(feed), source_.graph.outputs().size()));
    trials_.back().needs_sqnr = true;
  }

  /// Those that the source refuses prove nothing, and are left out.
  void add(std::vector<VariedFeed> feeds) {
    std::erase_if(feeds,
                  [this](const VariedFeed& each) { return is_unsafe(source_, each.feed, false); });
    for (VariedFeed& each : feeds) {
      try {
        std::vector<Tensor> answers =
            checked_outputs(session_(each.feed), source_.graph.outputs().size());
        trials_.emplace_back(std::move(each), std::move(answers));
      } catch (const RunError&) { // NOLINT(bugprone-empty-catch)
      }
    }
  }

  [[nodiscard]] bool empty() const { return trials_.empty(); }

  /// The SQNR is the worst among the feeds that must reach one.
  Finding judge(const Model& model, bool optimize) {
    Finding worst;
    const Trial* current = nullptr;
    const auto failed = [&](const std::string& why) {
      return Finding{{-Agreement::exact, why + (current == nullptr ? "" : where(*current)), false},
                     current == nullptr ? Feed() : current->feed};
    };
    try {
      const Model whole = with_definitions(model);
      const AnySession session = opener_->open(optimize ? whole : as_defined(whole), optimize);
      for (std::size_t index = 0; index < trials_.size() && worst.fault.empty(); ++index) {
        current = &trials_[index];
        if (current->needs_sqnr || !is_unsafe(whole, current->feed, true)) {
          compare(trials_[index], checked_outputs(session(current->feed), current->answers.size()),
                  worst);
        }
      }
    } catch (const RunError& error) {
      return is_misread(current == nullptr ? trials_.front() : *current)
                 ? worst
                 : failed(Baseline::without_advice(error.what()));
    } catch (const ModelError& error) {
      return failed(error.what());
    }
    return worst;
  }

private:
  struct Trial : VariedFeed {
    Trial(VariedFeed varied, std::vector<Tensor> outputs)
        : VariedFeed(std::move(varied)), answers(std::move(outputs)) {}

    std::vector<Tensor> answers;
    bool needs_sqnr = false;
    /// For each element of each output, how far noise moves it. It is found when it is needed.
    std::vector<std::vector<double>> spreads;
  };

  static bool has_tame_constants(const Graph& graph) {
    const auto is_tame = [](float number) { return std::fabs(number) < 100; };
    for (std::size_t id = 0; id < graph.id_limit(); ++id) {
      const Tensor* constant = graph[static_cast<ValueId>(id)].constant();
      if (constant != nullptr && is_floating(constant->element_type()) &&
          !std::ranges::all_of(constant->to_vector<float>(), is_tame)) {
        return false;
      }
    }
    return true;
  }

  static InputShapes shapes_of(const Feed& feed) {
    InputShapes shapes;
    for (const auto& [name, tensor] : feed) {
      shapes[name] = tensor.shape();
    }
    return shapes;
  }

  /// Whether the runtime gives the source another shape than onnx defines.
  [[nodiscard]] bool is_misread(const Trial& trial) const {
    Model sized = specialized(source_, shapes_of(trial.feed));
    forget_doubtful_shapes(sized.graph);
    const auto agrees = [](Value output, const Tensor& answer) {
      return !contradicts(output.type(), {answer.element_type(), answer.shape()});
    };
    return !trial.needs_sqnr && !std::ranges::equal(sized.graph.outputs(), trial.answers, agrees);
  }

  static bool is_unsafe(const Model& model, const Feed& feed, bool trusts_custom) {
    try {
      return unsafe_feeds::is_unsafe(model, shapes_of(feed), trusts_custom);
    } catch (const ModelError&) {
      // The runtime refuses what inference does.
      return false;
    }
  }

  static std::string where(const Trial& trial) {
    return trial.needs_sqnr || trial.feed.empty() ? "" : ", for " + to_text(trial.feed);
  }

  void compare(Trial& trial, const std::vector<Tensor>& found, Finding& worst) {
    const std::vector<Value> outputs = source_.graph.outputs();
    for (std::size_t port = 0; port < outputs.size() && worst.fault.empty(); ++port) {
      const Agreement whole = agreement_of(outputs[port], trial.answers[port], found[port],
                                           {trial.needs_sqnr ? min_sqnr_ : -Agreement::exact});
      if (!whole.fault.empty() && is_misread(trial)) {
        return;
      }
      const std::string fault =
          !whole.fault.empty() ? whole.fault : first_difference(trial, port, found[port]);
      worst.sqnr =
          trial.needs_sqnr || !fault.empty() ? std::min(worst.sqnr, whole.sqnr) : worst.sqnr;
      if (!fault.empty()) {
        worst.fault = fault + where(trial);
        worst.feed = trial.feed;
      }
    }
  }

  /// An element that overflows in the source may become anything. So may a NaN, unless the numbers
  /// are too tame to have overflowed on their way.
  std::string first_difference(Trial& trial, std::size_t port, const Tensor& found) {
    const Tensor& answer = trial.answers[port];
    const std::string name = "output " + in_quotes(source_.graph.outputs()[port].name());
    if (answer == found || !is_numeric(answer.element_type())) {
      return answer == found ? "" : name + " differs";
    }
    constexpr double times_noise = 4;
    const double share = share_for(answer.element_type(), share_);
    // What lies below the least normal number has no precision to speak of, and a large number
    // times one that has underflowed is still small.
    const bool has_large = trial.numbers == Numbers::large || trial.numbers == Numbers::mixed;
    const double least = has_large                                       ? 1e-6
                         : answer.element_type() == ElementType::float16 ? 0x1p-14 * share
                                                                         : 0x1p-100;
    const bool counts_nan = has_tame_constants_ && !are_extreme(trial.numbers);
    const std::vector<double> wanted = answer.to_vector<double>();
    const std::vector<double> given = found.to_vector<double>();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const double error = std::fabs(given[i] - wanted[i]);
      const double allowed = share * std::fabs(wanted[i]) + least;
      const bool is_plainly_right = std::isnan(wanted[i])
                                        ? std::isnan(given[i]) || !counts_nan
                                        : std::isinf(wanted[i]) || error <= allowed;
      if (is_plainly_right) {
        continue;
      }
      if (const double spread = spreads(trial)[port][i];
          !std::isinf(spread) && !(error <= allowed + times_noise * spread)) {
        return "element " + std::to_string(i) + " of " + name + " is " +
               detail::to_text(static_cast<float>(given[i])) + ", not " +
               detail::to_text(static_cast<float>(wanted[i]));
      }
    }
    return {};
  }

  /// It is infinite where noise turns a number into NaN, or back.
  const std::vector<std::vector<double>>& spreads(Trial& trial) {
    if (!trial.spreads.empty()) {
      return trial.spreads;
    }
    for (const Tensor& answer : trial.answers) {
      trial.spreads.emplace_back(answer.size());
    }
    try {
      run_with_noise(trial);
    } catch (const RunError&) {
      // Without it, all that can be asked is that an element moves little beside the others.
      for (std::size_t port = 0; port < trial.answers.size(); ++port) {
        std::ranges::fill(trial.spreads[port], usual_error(trial.answers[port]));
      }
    }
    return trial.spreads;
  }

  [[nodiscard]] double usual_error(const Tensor& answer) const {
    double squares = 0;
    for (std::size_t i = 0; is_floating(answer.element_type()) && i < answer.size(); ++i) {
      const auto number = answer.at<double>(i);
      squares += std::isfinite(number) ? number * number / static_cast<double>(answer.size()) : 0;
    }
    return std::sqrt(squares) * share_for(answer.element_type(), share_);
  }

  void run_with_noise(Trial& trial) {
    constexpr int runs = 24;
    constexpr double share_of_tolerance = 1.0 / 64;
    const bool halves = trial.numbers == Numbers::halves;
    AnySession& noisy = noisy_[halves ? 1 : 0];
    if (!noisy) {
      noisy = opener_->runner()(
          RoundingNoise::added_to(as_defined(source_), share_ * share_of_tolerance, halves),
          {.optimize = false});
    }
    for (int run = 0; run < runs; ++run) {
      const std::vector<Tensor> moved = checked_outputs(noisy(trial.feed), trial.answers.size());
      for (std::size_t port = 0; port < moved.size(); ++port) {
        widen(trial.spreads[port], trial.answers[port], moved[port]);
      }
    }
  }

  static void widen(std::vector<double>& spread, const Tensor& answer, const Tensor& moved) {
    if (!is_numeric(answer.element_type()) || moved.shape() != answer.shape()) {
      return;
    }
    const std::vector<double> before = answer.to_vector<double>();
    const std::vector<double> after = moved.to_vector<double>();
    for (std::size_t i = 0; i < spread.size(); ++i) {
      const double step = std::fabs(after[i] - before[i]);
      spread[i] =
          std::max(spread[i], std::isnan(after[i]) != std::isnan(before[i]) ? Agreement::exact
                              : std::isnan(step)                            ? 0
                                                                            : step);
    }
  }

  const SessionOpener* opener_;
  Model source_;
  AnySession session_;
  double min_sqnr_;
  /// The share of itself by which an element may always change.
  double share_;
  bool has_tame_constants_;
  std::vector<Trial> trials_;
  /// The source with noise, for most feeds and for those of `Numbers::halves`.
  std::array<AnySession, 2> noisy_;
};

} // namespace qfuse::detail::drawing
