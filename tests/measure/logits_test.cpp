#include "qfuse/measure/fidelity.hpp"

#include "support/int8.hpp"
#include "support/judge.hpp"

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

#include <doctest/doctest.h>

#include <limits>

namespace qfuse::testing::logits_test {

using Names = std::vector<std::string>;

detail::Energy of_logits(const Tensor& want, const Tensor& got) {
  return detail::energy_of_output(want, got, true);
}

TEST_CASE("a classifier goes by its logits less their mean, and a sequence by its distribution") {
  const Floats want{11, 9};
  const Floats got{31.1F, 28.9F};
  CHECK(of_logits({{1, 2}, want}, {{1, 2}, got}).judged_db() == doctest::Approx(20).epsilon(1e-3));
  const detail::Energy sequence = of_logits({{1, 1, 2}, want}, {{1, 1, 2}, got});
  CHECK(sequence.judged_db() == detail::distribution_figures(sequence)->sqnr);
}

TEST_CASE("an offset changes the SQNR of logits, and not their distribution") {
  const Tensor want({1, 2}, Floats{0, 0});
  CHECK(of_logits(want, Tensor({1, 2}, Floats{50, 50})).judged_db() > 120);
  // The probabilities are 1/2 and 1/2, against 3/4 and 1/4.
  const auto figures = detail::distribution_figures(of_logits(
      Tensor({1, 2}, Floats{100, 100}), Tensor({1, 2}, Floats{100 + std::log(3.0F), 100})));
  REQUIRE(figures);
  CHECK(figures->kl_divergence == doctest::Approx(0.5 * std::log(4.0 / 3)).epsilon(1e-4));
  const double overlap = std::sqrt(3.0 / 8) + std::sqrt(1.0 / 8);
  CHECK(figures->sqnr == doctest::Approx(-10 * std::log10(2 - 2 * overlap)).epsilon(1e-4));
}

TEST_CASE("a masked class has no share in a distribution, and NaN ruins one") {
  const float mask = -std::numeric_limits<float>::infinity();
  const Tensor want({1, 3}, Floats{1, mask, 2});
  const auto same = detail::distribution_figures(of_logits(want, want));
  REQUIRE(same);
  CHECK(same->kl_divergence == 0);
  const Tensor broken({1, 3}, Floats{1, mask, std::numeric_limits<float>::quiet_NaN()});
  CHECK(of_logits(want, broken).judged_db() == -300);
}

TEST_CASE("logits are told by their name, a LogSoftmax or a vocabulary, and not by their shape") {
  Net net;
  const Value ids = net.input({1, 4}, "ids", ElementType::int64);
  const Value hidden = net.op("Gather", {net.weight({100, 32}), ids});
  const Value named = net.linear(hidden, 32, 5);
  const Value single = net.linear(hidden, 32, 1);
  net.edit().rename(named, "Start_Logits");
  net.edit().rename(single, "logit");
  const Value words = net.op("Add", {net.linear(hidden, 32, 100), net.weight({100})});
  const Value embedding = net.linear(hidden);
  const Model model =
      net.finish({named, single, words, embedding, net.op("LogSoftmax", {embedding})});
  CHECK(detail::find_logits(model.graph, {}) == detail::Logits{true, false, true, false, true});
  CHECK(detail::find_logits(model.graph, Names{embedding.name()}) ==
        detail::Logits{false, false, false, true, false});
  CHECK(detail::find_logits(model.graph, Names{}) == detail::Logits(5));
  CHECK_THROWS_WITH_AS(detail::find_logits(model.graph, Names{"scores"}),
                       doctest::Contains("Start_Logits"), OptionError);
  CHECK_THROWS_WITH_AS(detail::find_logits(model.graph, Names{"logit"}),
                       doctest::Contains("two classes"), OptionError);
}

#ifdef QFUSE_HAS_ONNXRUNTIME

TEST_CASE("the check, a floor and compare see through an offset in the logits") {
  Net net;
  const Value scores = net.linear(net.op("Mul", {net.input({1, 16, 32}), net.scalar(20)}));
  const Value logits = net.op("Sub", {scores, net.scalar(5000)});
  net.edit().rename(logits, "logits");
  const Model model = net.finish({logits});
  const OnnxRuntime runtime;
  const std::vector<Feed> feeds = random_feeds(model);

  const Calibrated plain = quantize_int8(model, runtime, feeds);
  const CheckResult::Output& checked = plain.check->outputs.at(0);
  REQUIRE(checked.distribution);
  CHECK(*checked.sqnr > 70);
  CHECK(checked.distribution->sqnr < 35);
  CHECK(to_json(summarize(plain, onnxruntime_cpu())).find("kl_divergence") != std::string::npos);
  const Comparison found = compare(model, plain.model, runtime, feeds);
  CHECK(found.output_details.at(0).distribution->sqnr ==
        doctest::Approx(checked.distribution->sqnr));
  CHECK(to_json(found).find("distribution_db") != std::string::npos);

  CHECK(quantize_int8(model, runtime, feeds, {.min_sqnr = 50}).kept_float.size() == 1);
  CHECK(
      quantize_int8(model, runtime, feeds, {.min_sqnr = 50, .logits = Names{}}).kept_float.empty());
}

#endif

} // namespace qfuse::testing::logits_test
