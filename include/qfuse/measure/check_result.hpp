// What `quantize` found when it ran its own result.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

/// How close the probabilities are that two models' logits stand for.
struct DistributionFigures {
  /// In dB, of the square roots of the probabilities.
  double sqnr = 0;
  /// From float's, in nats, as the mean over the rows. Perplexity rises by about this share.
  double kl_divergence = 0;
};

struct CheckResult {
  struct Output {
    std::string name;
    /// In dB, as the target runs the model. Empty if there is no figure.
    std::optional<double> sqnr{};
    /// Why there is none, or what it leaves out.
    std::string remark{};
    /// Empty unless the output holds logits.
    std::optional<DistributionFigures> distribution{};
    /// For logits and probabilities, the share of the rows in which float picks the same class.
    std::optional<double> top1{};
  };

  /// For one feed on one thread.
  struct Times {
    double float_ms = 0;
    /// The float model as `simplify` would write it.
    double simplified_ms = 0;
    double quantized_ms = 0;
    /// For a decoder the feed is a prompt of so many tokens, and the next one is timed too.
    std::size_t prompt_tokens = 0;
    double float_token_ms = 0;
    double quantized_token_ms = 0;
  };

  /// What became of the result under the target's own compiler.
  struct OnDevice {
    /// These two are as in `Compiled`.
    std::string device;
    std::vector<std::string> on_cpu;
    /// The first of the check's feeds, and the SQNR of the worst output on them.
    std::size_t feeds = 0;
    std::optional<double> worst{};
  };

  /// How many feeds of the samples it ran. With none, and none drawn, `obstacle` says why.
  std::size_t feeds = 0;
  std::string obstacle{};
  /// Without caches, and if the options name the outputs that count, only those.
  std::vector<Output> outputs{};
  /// The convolutions and products that run on integers, if the runner is the target's runtime and
  /// can tell.
  std::optional<std::size_t> integer_layers{};
  /// Empty unless the runner is the target's runtime.
  std::optional<Times> times{};
  /// The nodes that were left float because the runtime refused the model or changed its numbers.
  std::vector<std::string> at_fault{};
  /// What it did while they were quantized.
  std::string fault{};
  /// How many feeds it drew, for want of samples. They show a broken model but not an accuracy, so
  /// `outputs` stays empty.
  std::size_t drawn_feeds = 0;
  /// Whether the runtime took the result, even if no feed could be run.
  bool loaded = false;
  /// What the runtime's optimizations do wrong to the float model itself. If that is anything, the
  /// result was judged as written.
  std::string optimizer_fault{};
  /// The outputs that had more noise than signal on the drawn feeds.
  std::vector<std::string> noisy_outputs{};
  /// The places of those `feeds` among the samples, or among the validation samples.
  std::vector<std::size_t> samples{};
  /// Whether nothing was fitted to them. Otherwise the fitting feeds did worse than the held-out
  /// ones, or there were `too_few_samples` to hold any out.
  bool held_out = false;
  bool too_few_samples = false;
  /// The figure that a floor applies to: the SQNR of the worst output as its users read it.
  std::optional<double> worst{};
  /// Whether the feeds are text that the model wrote itself.
  bool own_text = false;
  /// Empty unless the runner can compile for the target.
  std::optional<OnDevice> on_device{};
};

} // namespace qfuse
