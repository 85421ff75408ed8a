// The definitions for api.hpp: the verdict, the layers, the search's trade and the worst tensors.
#pragma once

#include "qfuse/page/api.hpp"
#include "qfuse/page/charts.hpp"
#include "qfuse/page/style.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace qfuse {
namespace detail::page {

inline std::string decibels(double db) { return db < 300 ? fixed(db, 1) + " dB" : "exact"; }

inline std::string percent(double share, int decimals) {
  return fixed(100 * share, decimals) + "%";
}

inline Markup card(const char* title, const std::string& figure,
                   const std::vector<std::string>& notes) {
  Markup content = tag("p", title) + tag("div", "figure", figure);
  for (const std::string& note : notes) {
    content += tag("p", note);
  }
  return tag("div", "card", content);
}

/// Of the outputs of a check or of a comparison, the worst of each figure.
template <std::ranges::range Outputs>
Markup accuracy(std::optional<double> db, const Outputs& outputs, const std::string& basis) {
  std::optional<double> top1;
  std::optional<double> divergence;
  for (const auto& output : outputs) {
    top1 = output.top1 ? std::min(*output.top1, top1.value_or(1)) : top1;
    if (output.distribution) {
      divergence = std::max(output.distribution->kl_divergence, divergence.value_or(0));
    }
  }
  std::vector<std::string> notes;
  if (top1) {
    notes.push_back("The same top class as float in " + percent(*top1, 1));
  }
  if (divergence) {
    notes.push_back("KL divergence " + fixed(*divergence, 4));
  }
  notes.push_back(basis);
  return card("Accuracy, as signal to noise",
              db && !std::isnan(*db) ? decibels(*db) : "not measured", notes);
}

inline Markup size(std::size_t bytes, std::size_t in_float) {
  const double share = static_cast<double>(bytes) / static_cast<double>(in_float);
  return card("Size", file_size(bytes),
              {in_float == 0 ? "" : percent(share, 0) + " of float's " + file_size(in_float)});
}

inline std::string beside_float(double ms, double in_float) {
  return percent(ms / in_float, 0) + " of float's " + brief(in_float) + " ms";
}

inline Markup time(const std::optional<CheckResult::Times>& times) {
  if (!times) {
    return card("Time", "not measured", {"That needs samples, and the target's own runtime"});
  }
  const std::string whole = beside_float(times->quantized_ms, times->float_ms);
  if (times->prompt_tokens == 0) {
    return card("Time on one thread", brief(times->quantized_ms) + " ms", {whole});
  }
  return card("Time of a token on one thread", brief(times->quantized_token_ms) + " ms",
              {beside_float(times->quantized_token_ms, times->float_token_ms),
               "A prompt of " + std::to_string(times->prompt_tokens) + " tokens: " + whole});
}

struct Row {
  std::string name;
  std::string module;
  std::string precision;
  std::optional<double> sqnr{};
  std::string remark{};
};

inline Markup noise(std::optional<double> db) {
  constexpr double full_db = 60;
  if (!db || std::isnan(*db)) {
    return {};
  }
  const std::string width = percent(std::clamp(*db / full_db, 0.02, 1.0) / 2, 0);
  return Markup(decibels(*db)) +
         Markup("span", {{"class", *db < 15 ? "meter low" : "meter"}, {"style", "width:" + width}});
}

inline Markup row(const char* kind, const Markup& name, const Markup& precision, const Markup& db,
                  const Markup& remark) {
  return tag("div", kind,
             tag("div", name) + tag("div", precision) + tag("div", db) +
                 tag("div", "faint", remark));
}

/// A browser lays out a block of rows only when it comes into view.
inline Markup layers(const std::vector<Row>& rows, const char* last_column) {
  constexpr std::size_t most_in_block = 100;
  const bool has_noise =
      std::ranges::any_of(rows, [](const Row& own) { return own.sqnr.has_value(); });
  Markup all =
      tag("h2", "Layers") +
      tag("p", has_noise ? "In the model's order. A layer's result has the noise of all that comes "
                           "before it; more dB is better."
                         : "In the model's order.") +
      row("row head", "Layer", "Precision", has_noise ? "Signal to noise" : "", last_column);
  for (std::size_t next = 0; next < rows.size();) {
    const std::string& module = rows[next].module;
    Markup block = module.empty() ? Markup() : tag("div", "path", module);
    for (const std::size_t end = std::min(next + most_in_block, rows.size());
         next < end && rows[next].module == module; ++next) {
      const Row& own = rows[next];
      const bool repeats = !module.empty() && own.name.starts_with(module + "/");
      block += row("row", own.name.substr(repeats ? module.size() + 1 : 0), own.precision,
                   noise(own.sqnr), own.remark);
    }
    all += tag("div", "module", block);
  }
  return rows.empty() ? Markup() : all;
}

inline Markup tensors(const Comparison& comparison) {
  Markup cards;
  for (const Comparison::Histogram& tensor : comparison.histograms) {
    const std::string range = tensor.range ? ", rounded within " + brief(tensor.range->min) +
                                                 " to " + brief(tensor.range->max)
                                           : "";
    cards += tag("div", "card",
                 tag("div", tensor.name) + tag("p", "Read by " + tensor.reader + range) +
                     histogram(tensor));
  }
  return comparison.histograms.empty()
             ? Markup()
             : tag("h2", "Where the noise starts") +
                   tag("p", "The inputs of the nodes that lose most, the worst first. Counts are "
                            "logarithmic, and a calibrated range is orange. One that begins at 0 "
                            "may do a Relu's work.") +
                   tag("div", "cards tensors", cards);
}

inline Markup trade(const Summary& summary) {
  if (!summary.trade || !summary.check || !summary.check->worst || *summary.check->worst >= 300) {
    return {};
  }
  const std::string cost =
      summary.trade->in_bytes ? "bytes of weights" : "cost, from where it began";
  return tag("h2", "The trade") +
         tag("p", "What the last search estimated for each step up in " + cost +
                      ". The dot is the result, as measured.") +
         curve(*summary.trade, *summary.check->worst,
               summary.has_metric ? std::nullopt : summary.floor);
}

inline std::string document(const std::string& title, const Markup& content) {
  return R"(<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">)" +
         tag("title", title).html() + "<style>" + std::string(style) + "</style>" +
         tag("div", "qfuse tex2jax_ignore mathjax_ignore", tag("h1", title) + content).html() +
         "\n";
}

inline std::string basis_of(const Summary& summary) {
  const CheckResult check = summary.check.value_or(CheckResult());
  if (check.feeds == 0) {
    return "That needs samples, and the check";
  }
  return "On " + std::to_string(check.feeds) +
         (check.own_text   ? " self-written"
          : check.held_out ? " held-out"
                           : "") +
         (check.feeds == 1 ? " feed" : " feeds") + (check.times ? "" : ", as written");
}

inline Markup remarks(const Summary& summary) {
  Markup all;
  if (summary.check && summary.check->on_device) {
    const CheckResult::OnDevice& own = *summary.check->on_device;
    all += tag("p", "In " + own.device + ": " + (own.worst ? decibels(*own.worst) + ", and " : "") +
                        (own.on_cpu.empty() ? "no node" : first_few(own.on_cpu)) + " on the CPU");
  }
  for (const auto& [reason, nodes] : summary.float_nodes) {
    all += tag("p", "Left float " + reason + ": " + first_few(nodes));
  }
  for (const std::string& warning : summary.warnings) {
    all += tag("p", "warning", warning);
  }
  return all;
}

} // namespace detail::page

QFUSE_INLINE std::string to_html(const Summary& summary,
                                 const std::optional<Comparison>& comparison) {
  using namespace detail::page;
  std::map<std::string, double> measured;
  for (const Comparison::Entry& layer :
       comparison ? std::span(comparison->layers) : std::span<const Comparison::Entry>()) {
    measured[layer.name] = layer.sqnr;
  }
  std::vector<Row> rows;
  for (const LayerChoice& layer : summary.choices) {
    const auto found = measured.find(layer.node);
    rows.push_back({layer.node, layer.module, to_string(layer.mode),
                    found == measured.end() ? std::nullopt : std::optional(found->second),
                    layer.reason});
  }
  const CheckResult check = summary.check.value_or(CheckResult());
  const detail::Markup verdict = accuracy(check.worst, check.outputs, basis_of(summary)) +
                                 size(summary.bytes, summary.float_bytes) +
                                 detail::page::time(check.times);
  return document((summary.file.empty() ? "" : summary.file + ": ") +
                      std::to_string(summary.quantized_layers) + " of " +
                      std::to_string(summary.layers) + " layers quantized for " + summary.target,
                  detail::tag("div", "cards", verdict) + remarks(summary) + layers(rows, "Reason") +
                      trade(summary) + (comparison ? tensors(*comparison) : detail::Markup()));
}

QFUSE_INLINE std::string to_html(const Comparison& comparison) {
  using namespace detail::page;
  std::vector<Row> rows;
  for (const Comparison::Layer& layer : comparison.layer_details) {
    const auto drop = std::ranges::find(comparison.drops, layer.name, &Comparison::Drop::name);
    rows.push_back({layer.name, layer.module, layer.precision, layer.sqnr,
                    drop == comparison.drops.end()
                        ? ""
                        : "Noise starts here; its input has " + decibels(drop->inputs_sqnr)});
  }
  const std::vector<Comparison::Output>& outputs = comparison.output_details;
  const CheckResult::Times times{.float_ms = comparison.original.milliseconds,
                                 .quantized_ms = comparison.quantized.milliseconds};
  const detail::Markup verdict =
      accuracy(outputs.empty() ? std::nullopt : std::optional(outputs.front().sqnr), outputs,
               "At the worst output, on " + std::to_string(comparison.feeds) + " feeds") +
      size(comparison.quantized.bytes, comparison.original.bytes) + detail::page::time(times);
  return document("A quantized model beside float",
                  detail::tag("div", "cards", verdict) + layers(rows, "") + tensors(comparison));
}

} // namespace qfuse
