// Measures the table in targets/onnxruntime/rates-inl.hpp. It times made-up networks in each
// precision on one thread, and finds the rates with which the cost model comes closest. It then
// shows how well they foresee the times of the models that are named.
//
//   qfuse-costs [MODEL...]
#include "cost_networks.hpp"

#include <qfuse/adapters/onnxruntime.hpp>
#include <qfuse/measure/costs.hpp>
#include <qfuse/qfuse.hpp>
#include <qfuse/runtime/baseline.hpp>
#include <qfuse/runtime/timing.hpp>
#include <qfuse/targets/onnxruntime/ladders.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <numeric>
#include <span>
#include <vector>

namespace {

using namespace qfuse;
using Table = detail::OnnxRuntimeRates;

/// A row of the table, with the rates that apply to it.
struct Row {
  const char* name;
  Rates Table::* rates;
  std::vector<double Rates::*> used;
};

std::vector<Row> rows() {
  const std::vector pass = {&Rates::call, &Rates::term};
  const std::vector product = {&Rates::call, &Rates::term, &Rates::weight, &Rates::input,
                               &Rates::output};
  const std::vector depthwise = {&Rates::call,   &Rates::term,  &Rates::output,
                                 &Rates::layout, &Rates::pixel, &Rates::ragged_term};
  std::vector convolution = product;
  convolution.insert(convolution.end(), {&Rates::layout, &Rates::pixel, &Rates::ragged_term});
  return {{"convolution", &Table::convolution, convolution},
          {"float_convolution", &Table::float_convolution, convolution},
          {"depthwise", &Table::depthwise, depthwise},
          {"float_depthwise", &Table::float_depthwise, depthwise},
          {"static_product", &Table::static_product, product},
          {"dynamic_product", &Table::dynamic_product, product},
          {"block_product", &Table::block_product, product},
          {"float_product", &Table::float_product, product},
          {"arithmetic", &Table::arithmetic, pass},
          {"float_arithmetic", &Table::float_arithmetic, pass},
          {"movement", &Table::movement, pass},
          {"float_movement", &Table::float_movement, pass},
          {"conversion", &Table::conversion, pass}};
}

std::vector<double*> unknowns_in(Table& table) {
  std::vector<double*> unknowns;
  for (const Row& row : rows()) {
    for (const auto rate : row.used) {
      unknowns.push_back(&(table.*row.rates.*rate));
    }
  }
  return unknowns;
}

/// A model in one mode.
struct Trial {
  Placement placed;
  InputShapes shapes{};
  std::function<void()> run{};
  double nanoseconds = 1e30;

  [[nodiscard]] double estimate(const Ladders& ladders) const {
    static Target target = onnxruntime_cpu();
    target.ladders = ladders;
    const Scopes scopes(placed.model, placed.plan);
    return detail::estimate_time(scopes, placed.plan, target, {scopes, shapes});
  }
};

std::vector<Trial> trials_of(const Model& model, const std::vector<Mode>& modes) {
  const OnnxRuntime runtime;
  const detail::Harness harness(model, runtime, {});
  const detail::Baseline drawn(harness, model,
                               std::to_array<detail::DrawnExtents>({{1, {64, 192, 64, 192}}}), 1);
  drawn.require_feeds();
  const std::vector<Feed> feeds{drawn.feeds().front()};
  std::vector<Trial> trials;

  for (const Mode mode : modes) {
    const QuantizeOptions options{
        .plan = {.mode = mode}, .check = false, .pipeline = Pipeline().add(steps::calibrate())};
    Trial& trial = trials.emplace_back(Trial{place(model, runtime, feeds, options)});
    for (const auto& [name, tensor] : feeds.front()) {
      trial.shapes[name] = tensor.shape();
    }
    const Model built = apply_plan(trial.placed.model, trial.placed.plan, onnxruntime_cpu());
    trial.run = [feed = feeds.front(), session = runtime.open(built)] { session.run(feed); };
  }
  return trials;
}

/// All take turns for a long while, so that each meets the machine at its quietest.
void time_all(std::vector<Trial>& trials, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    for (Trial& trial : trials) {
      trial.run();
      trial.nanoseconds = std::min(trial.nanoseconds, 1e6 * detail::milliseconds_of(trial.run));
    }
  }
}

/// An estimate is linear in the rates. These are its factors, over the measured time.
std::vector<double> factors_of(const Trial& trial) {
  Table table{};
  const std::vector<double*> unknowns = unknowns_in(table);
  for (double* rate : unknowns) {
    *rate = 1;
  }
  const double base = trial.estimate(detail::ladders_at(table));
  std::vector<double> factors;
  for (double* rate : unknowns) {
    *rate = 2;
    factors.push_back((trial.estimate(detail::ladders_at(table)) - base) / trial.nanoseconds);
    *rate = 1;
  }
  return factors;
}

/// Least squares of the relative errors, with positive rates, by coordinate descent.
Table fitted(const std::vector<std::vector<double>>& factors, std::vector<double>& errors) {
  Table table{};
  const std::vector<double*> unknowns = unknowns_in(table);
  errors.assign(factors.size(), -1);
  for (int sweep = 0; sweep < 5000; ++sweep) {
    for (std::size_t k = 0; k < unknowns.size(); ++k) {
      double slope = 0;
      double curvature = 1e-300;
      for (std::size_t i = 0; i < factors.size(); ++i) {
        slope += factors[i][k] * errors[i];
        curvature += factors[i][k] * factors[i][k];
      }
      const double step = std::max(-slope / curvature, 1e-4 - *unknowns[k]);
      *unknowns[k] += step;
      for (std::size_t i = 0; i < factors.size(); ++i) {
        errors[i] += step * factors[i][k];
      }
    }
  }
  return table;
}

Table measured_table() {
  std::vector<Trial> trials;
  for (unsigned seed = 0; seed < 240; ++seed) {
    const bool convolves = seed % 4 != 0;
    const std::vector modes =
        convolves ? std::vector{Mode::floating, Mode::int8}
                  : std::vector{Mode::floating, Mode::int8, Mode::dynamic, Mode::int8_weights};
    const Model model = convolves ? networks::convolutions(seed) : networks::products(seed);
    std::ranges::move(trials_of(model, modes), std::back_inserter(trials));
  }
  time_all(trials, 20);
  std::vector<std::vector<double>> factors;
  std::ranges::transform(trials, std::back_inserter(factors), factors_of);
  std::vector<double> errors;
  const Table table = fitted(factors, errors);
  for (const Row& row : rows()) {
    const Rates& own = table.*row.rates;
    std::printf("    .%s = {%.0f, %.3g, %.3g, %.3g, %.3g, %.3g, %.3g, %.3g},\n", row.name, own.call,
                own.term, own.weight, own.input, own.output, own.layout, own.pixel,
                own.ragged_term);
  }
  std::ranges::sort(errors, {}, [](double error) { return std::fabs(error); });
  std::printf("Of %zu times, half are estimated within %.0f%%, and nine in ten within %.0f%%.\n",
              errors.size(), 100 * std::fabs(errors[errors.size() / 2]),
              100 * std::fabs(errors[errors.size() * 9 / 10]));
  return table;
}

} // namespace

int main(int count, char** words) try {
  const Table table = measured_table();
  for (const char* path : std::span(words, count).subspan(1)) {
    std::vector<Trial> trials = trials_of(load(path), {Mode::floating, Mode::int8});
    time_all(trials, 30);
    const auto estimate = [&](const Ladders& ladders) {
      return trials[1].estimate(ladders) / trials[0].estimate(ladders);
    };
    std::printf("%s: int8 takes %.2f of float's time; these rates give %.2f, the library's %.2f\n",
                path, trials[1].nanoseconds / trials[0].nanoseconds,
                estimate(detail::ladders_at(table)), estimate(onnxruntime_ladders(this_cpu())));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
