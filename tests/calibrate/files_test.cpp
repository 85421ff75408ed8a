#include "qfuse/calibrate/cache.hpp"
#include "qfuse/calibrate/statistics_file.hpp"

#include "support/net.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::calibration_files_test {

using doctest::Contains;

TEST_CASE("a cache holds the bits of each scale, and names with colons and spaces") {
  const std::string text = detail::format_calibration_cache({{"x", {-0.5F, 1}}, {" a: b ", {}}});
  CHECK(text == "TRT-8601-EntropyCalibration2\n a: b : 00000000\nx: 3c010204\n");
  CHECK(detail::parse_calibration_cache(text) == Ranges{{"x", {-1, 1}}, {" a: b ", {}}});
  CHECK_THROWS_AS(detail::format_calibration_cache({{"a\nb", {}}}), DataError);
}

TEST_CASE("a saved cache loads as symmetric ranges, and one that is refused leaves no file") {
  const detail::TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "scales.cache";
  CHECK_THROWS_AS(save_calibration_cache({{"a\nb", {}}}, path), DataError);
  CHECK(!std::filesystem::exists(path));
  save_calibration_cache({{"x", {-0.5F, 1}}}, path);
  CHECK(load_calibration_cache(path) == Ranges{{"x", {-1, 1}}});
}

TEST_CASE("a cache may have Windows line ends, a byte-order mark, blank lines and capitals") {
  CHECK(detail::parse_calibration_cache(
            "\xef\xbb\xbf\r\nTRT-100300-MinMaxCalibration\r\n \r\nx: 3C010204 ") ==
        Ranges{{"x", {-1, 1}}});
}

TEST_CASE("a cache may end its lines in carriage returns alone") {
  CHECK(detail::parse_calibration_cache("TRT-1\rx: 3c010204\ry: 3c010204\r") ==
        Ranges{{"x", {-1, 1}}, {"y", {-1, 1}}});
}

TEST_CASE("a broken cache is refused by line") {
  for (const char* line : {"x 3c010204", "x: 3c01020", "x: 3c01020g", "x: 7f800000", "x: bc010204",
                           "x:", "y: 3c010205"}) {
    CHECK_THROWS_WITH_AS(
        detail::parse_calibration_cache("TRT-1\ny: 3c010204\n" + std::string(line)),
        Contains("line 3"), DataError);
  }
  CHECK_THROWS_WITH_AS(detail::parse_calibration_cache("x: 3c010204"), Contains("TRT-"), DataError);
  CHECK_THROWS_AS(detail::parse_calibration_cache(""), DataError);
}

Model tiny(float factor = 2, float alpha = 0.5F) {
  Net net;
  const Value scaled = net.op("Mul", {net.input({1, 4}), net.scalar(factor)});
  return net.finish({net.op("LeakyRelu", {scaled}, {{"alpha", alpha}})});
}

Statistics tiny_statistics(const Model& model = tiny()) {
  Statistics statistics;
  statistics.fingerprint = detail::fingerprint(model.graph);
  statistics.feeds = 1;
  detail::Recorded::in(statistics)["x"].add(Tensor::list<float>({-1, 0, 0.25F, 3}), true);
  return statistics;
}

TEST_CASE("statistics of the first format still load, with the fingerprint that they had") {
  CHECK(load_statistics(QFUSE_TEST_DATA "/statistics_v1.stats") == tiny_statistics());
}

TEST_CASE("statistics of the second format load, with their steady inputs") {
  Statistics statistics = tiny_statistics();
  detail::Recorded::steady(statistics)["x"] = 7;
  CHECK(load_statistics(QFUSE_TEST_DATA "/statistics_v2.stats") == statistics);
}

TEST_CASE("statistics that are cut short, altered or newer are refused") {
  const std::string bytes = detail::format_statistics(tiny_statistics());
  CHECK(bytes.starts_with("qfuse statistics 2\n"));
  CHECK(detail::parse_statistics(bytes) == tiny_statistics());
  for (std::size_t at = 0; at < bytes.size(); at += at < 60 ? 1 : 500) {
    std::string altered = bytes;
    altered[at] = static_cast<char>(altered[at] ^ 1);
    CHECK_THROWS_AS(detail::parse_statistics(altered), DataError);
    CHECK_THROWS_AS(detail::parse_statistics(bytes.substr(0, at)), DataError);
  }
  CHECK_THROWS_WITH(detail::parse_statistics("qfuse statistics 3\n"), Contains("newer"));
}

TEST_CASE("statistics of a model with another weight or attribute do not merge") {
  for (const Model& other : {tiny(3), tiny(2, 0.25F)}) {
    Statistics statistics = tiny_statistics();
    CHECK_THROWS_AS(statistics.merge(tiny_statistics(other)), DataError);
  }
}

} // namespace qfuse::testing::calibration_files_test
