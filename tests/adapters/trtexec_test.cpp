#include "qfuse/adapters/trtexec.hpp"
#include "qfuse/model/load.hpp"
#include "support/net.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::trtexec_test {

static_assert(Benchmark<Trtexec>);

const std::string summary = "[12/25/2026-12:00:00] [I] Latency: min = 1 ms, max = 3 ms, mean = 2 "
                            "ms, median = 1.25 ms, percentile(90%) = 2 ms\r\n"
                            "[12/25/2026-12:00:00] [I] H2D Latency: min = 1 ms, max = 1 ms, mean = "
                            "1 ms, median = 0.5 ms\r\n"
                            "[12/25/2026-12:00:00] [I] GPU Compute Time: min = 1 ms, max = 1 ms, "
                            "mean = 1 ms, median = 0.7 ms\r\n";

/// A shell script in the place of trtexec.
struct StandIn {
  detail::TemporaryFolder folder;
  TrtexecOptions options{.program = folder.path() / "trt exec"};

  explicit StandIn(const std::string& body) {
    detail::write_file(options.program, "#!/bin/sh\ncd \"$(dirname \"$0\")\"\n" + body + "\n");
    std::filesystem::permissions(options.program, std::filesystem::perms::owner_all);
  }

  double operator()() const {
    Net net;
    return Trtexec(options)(net.finish({net.relu(net.input())}));
  }
};

TEST_CASE("the latency is the median of the Latency line alone") {
  CHECK(detail::parse_trtexec_latency(summary) == 1.25);
  CHECK_FALSE(detail::parse_trtexec_latency(summary.substr(summary.find('\n'))));
  for (const char* median : {"", "nan ms", "-1 ms", "1e999 ms", "1 s"}) {
    CHECK_FALSE(
        detail::parse_trtexec_latency(std::string("[I] Latency: min = 1 ms, median = ") + median));
  }
}

TEST_CASE("trtexec gets the model, and each argument as one word that no shell has read") {
  StandIn program(
      "printf '%s\\n' \"$@\" > words; for last; do :; done; cp \"${last#--onnx=}\" seen.onnx\n"
      "head -c 200000 /dev/zero; echo; echo '" +
      summary + "'");
  program.options.timing_runs = 7;
  program.options.plugins = {"my plugin.so"};
  program.options.arguments = {"--shapes=$HOME; *"};
  CHECK(program() == 1.25);
  const std::string words(detail::MappedFile(program.folder.path() / "words").text());
  CHECK(words.starts_with("--avgRuns=7\n--iterations=7\n--warmUp=200\n--stronglyTyped\n"));
  CHECK(words.find("\n--staticPlugins=my plugin.so\n--shapes=$HOME; *\n--onnx=") !=
        std::string::npos);
  CHECK(count(load(program.folder.path() / "seen.onnx"), "Relu") == 1);
}

TEST_CASE("a failure of trtexec shows its own words") {
  using doctest::Contains;
  CHECK_THROWS_WITH_AS(StandIn("echo start; echo '[E] no device' >&2; echo end; exit 3")(),
                       Contains("exited with status 3\n  [E] no device"), RunError);
  CHECK_THROWS_WITH_AS(StandIn("printf 'a\\033b'")(), Contains("printed no latency\n  a\\u001bb"),
                       RunError);
  CHECK_THROWS_WITH_AS(StandIn("kill -9 $$")(), Contains("signal 9"), RunError);
  StandIn missing("");
  missing.options.program += "-missing";
  CHECK_THROWS_WITH_AS(missing(), Contains("cannot start"), RunError);
}

TEST_CASE("a trtexec that hangs is ended by the timeout, or by the caller") {
  StandIn program("exec sleep 600");
  program.options.timeout = std::chrono::milliseconds(1);
  CHECK_THROWS_WITH_AS(program(), doctest::Contains("timeout"), RunError);
  program.options.timeout = std::chrono::duration<double>(NAN);
  CHECK_THROWS_AS(program(), OptionError);
  program.options.timeout = std::chrono::hours(1);
  program.options.progress = [](auto...) { return false; };
  CHECK_THROWS_AS(program(), Interrupted);
}

} // namespace qfuse::testing::trtexec_test
