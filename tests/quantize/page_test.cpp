// Reports as pages. tests/python/test_page.py opens one in a browser.
#include "support/net.hpp"

#include <doctest/doctest.h>

#ifdef QFUSE_HAS_ONNXRUNTIME
#include "qfuse/adapters/onnxruntime.hpp"
#endif

namespace qfuse::testing::page_test {

inline bool has(const std::string& page, const std::string& part) {
  return page.find(part) != std::string::npos;
}

TEST_CASE("a page lists the layers under their modules, and names stay text") {
  Net n;
  const Value first = n.linear(n.input({1, 64}), 64, 64);
  const Value second = n.linear(first, 64, 64);
  n.edit().rename(first.producer(), "/block/up/MatMul");
  n.edit().rename(second.producer(), "<img src=x onerror=\"alert(1)\">\xff");
  const QuantizeOptions options{.plan = {.mode = Mode::dynamic}};
  const Summary summary = summarize(quantize(n.finish({second}), options), onnxruntime_cpu());
  CHECK(summary.choices.at(0).module == "/block");
  const std::string page = to_html(summary);
  CHECK(has(page, ">/block</div>"));
  CHECK(has(page, ">up/MatMul</div><div>dynamic<"));
  CHECK(has(page, "&#60;img src=x onerror=&#34;"));
  CHECK_FALSE((has(page, "<img") || has(page, "\xff")));
  CHECK(has(page, "not measured"));
}

TEST_CASE("a layer's module is also found in the metadata that torch.export writes") {
  Net n;
  const Model model = n.finish({n.linear(n.input({1, 64}), 64, 64)});
  onnx::ModelProto proto = to_proto(model);
  onnx::StringStringEntryProto entry;
  entry.set_key("pkg.torch.onnx.name_scopes");
  entry.set_value("['', 'block', 'block.up', 'linear']");
  const std::string bytes = entry.SerializeAsString();
  // Field 9, which onnx 1.12 does not know.
  REQUIRE(proto.mutable_graph()->mutable_node(0)->MergeFromString(
      std::string{'\x4a', static_cast<char>(bytes.size())} + bytes));
  const QuantizeOptions options{.plan = {.mode = Mode::dynamic}};
  CHECK(quantize(parse(proto.SerializeAsString()), options).choices.at(0).module == "block.up");
}

#ifdef QFUSE_HAS_ONNXRUNTIME
TEST_CASE("a page has the search's trade, and the histograms of the worst inputs") {
  Net n;
  const Model model = n.finish({n.conv(n.relu(n.conv(n.relu(n.conv(n.input())))))});
  const std::vector<Feed> feeds = random_feeds(model, 16);
  const Calibrated result =
      quantize(model, OnnxRuntime(), feeds, {.target = tensorrt(), .min_sqnr = 37});
  const Trade trade = result.trade.value();
  CHECK(trade.taken.cost > trade.points.front().cost);
  CHECK(trade.taken.noise < trade.points.front().noise);

  const Model coarse = quantize(model, OnnxRuntime(), feeds, {.target = tensorrt()}).model;
  const Comparison found =
      compare(model, coarse, OnnxRuntime(), feeds, {.most_feeds = 4, .histograms = true});
  CHECK(found.feeds == 4);
  CHECK(found.layer_details.at(0).precision == "int8 by int8");
  const Comparison::Histogram& worst = found.histograms.at(0);
  CHECK(std::reduce(worst.counts.begin(), worst.counts.end()) == 4 * 1024);
  CHECK(worst.range.value().max == doctest::Approx(worst.seen.max).epsilon(0.3));
  const std::string page = to_html(summarize(result, tensorrt()), found);
  CHECK((has(page, "<polyline") && has(page, "Histogram of " + worst.name)));
  const std::string body = page.substr(page.find("</style>"));
  CHECK_FALSE((has(body, "nan") || has(body, "inf")));
}
#endif

} // namespace qfuse::testing::page_test
