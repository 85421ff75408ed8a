#include "qfuse/adapters/trtexec.hpp"
#include "qfuse/model/files/load.hpp"
#include "support/net.hpp"

#include <doctest/doctest.h>

#include <fstream>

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

/// The stand-in that has the option parser of one version.
struct Strict : StandIn {
  explicit Strict(int version, std::vector<std::string> arguments = {})
      : StandIn("TRTEXEC_WARNING='no clocks' TRTEXEC_VERSION=" + std::to_string(version) +
                " exec '" QFUSE_TEST_DATA "/../command/trtexec' \"$@\"") {
    options.arguments = std::move(arguments);
  }

  /// The flags of each call, when a float model is timed and then a quantized one.
  [[nodiscard]] std::vector<std::string> calls() const {
    const Trtexec trtexec(options);
    for (const bool quantized : {false, true}) {
      Net net;
      Value x = net.input({dynamic, 4});
      for (const Op op : quantized ? std::vector<Op>{"QuantizeLinear", "DequantizeLinear"}
                                   : std::vector<Op>{"Mul"}) {
        const Value zero = net.constant(Tensor::scalar(std::int8_t{0}));
        x = quantized ? net.op(op, {x, net.scalar(1), zero}) : net.op(op, {x, x});
      }
      CHECK(trtexec(net.finish({x})) == 1);
    }
    std::vector<std::string> lines;
    std::ifstream log(folder.path() / "trtexec.log");
    for (std::string line; std::getline(log, line);) {
      lines.push_back(line);
    }
    return lines;
  }
};

inline bool has(const std::string& call, const std::string& flag) {
  return (" " + call).find(" " + flag + " ") != std::string::npos;
}

TEST_CASE("the latency is the median time on the GPU, or else that of the Latency line") {
  CHECK(detail::parse_trtexec_latency(summary) == 0.7);
  const std::string without = summary.substr(0, summary.find("[I] GPU"));
  CHECK(detail::parse_trtexec_latency(without) == 1.25);
  CHECK_FALSE(detail::parse_trtexec_latency(without.substr(without.find('\n'))));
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
  CHECK(program() == 0.7);
  const std::string words(detail::MappedFile(program.folder.path() / "words").text());
  CHECK(words.starts_with("--avgRuns=7\n--iterations=7\n--warmUp=200\n--duration=0\n"));
  CHECK(words.find("\n--staticPlugins=my plugin.so\n--shapes=$HOME; *\n--onnx=") !=
        std::string::npos);
  CHECK(count(load(program.folder.path() / "seen.onnx"), "Relu") == 1);
}

TEST_CASE("trtexec gets the flags of its version") {
  const auto old = Strict(8601).calls();
  REQUIRE(old.size() == 3);
  CHECK_FALSE(has(old[1], "--stronglyTyped"));
  CHECK_FALSE(has(old[1], "--int8"));
  CHECK(has(old[2], "--int8"));
  for (const int version : {9300, 100300, 110100}) {
    const auto calls = Strict(version).calls();
    REQUIRE(calls.size() == 2);
    CHECK(has(calls[1], "--stronglyTyped") == (version < 110000));
    CHECK_FALSE(has(calls[1], "--int8"));
  }
}

TEST_CASE("the user's flag takes the place of qfuse's") {
  Strict program(100300, {"--iterations=3", "--stronglyTyped", "--duration=2"});
  program.options.shapes = {{"x", {8, 4}}};
  const std::string call = program.calls().at(0);
  CHECK(has(call, "--iterations=3"));
  CHECK_FALSE(has(call, "--duration=0"));
  CHECK(has(call, "--shapes='x':8x4"));
  program.options.arguments = {"--optShapes=x:2x4"};
  CHECK(program.calls().back().find("--shapes") == std::string::npos);
  program.options.arguments = {"--onnx=other.onnx"};
  CHECK_THROWS_AS(program(), OptionError);
}

TEST_CASE("with the user's --fp16 the baseline is float16, and never int8") {
  for (const char* flag : {"--fp16", "--best"}) {
    const auto calls = Strict(100300, {flag, "--int8"}).calls();
    REQUIRE(calls.size() == 2);
    CHECK(has(calls[0], "--fp16"));
    CHECK_FALSE((has(calls[0], "--int8") || has(calls[0], "--best")));
    CHECK(has(calls[1], "--int8"));
    CHECK_FALSE((has(calls[0], "--stronglyTyped") || has(calls[1], "--stronglyTyped")));
  }
  CHECK_THROWS_WITH_AS(Strict(110100, {"--fp16"})(), doctest::Contains("--high-precision-dtype"),
                       OptionError);
}

TEST_CASE("each warning of trtexec is shown once") {
  Strict program(100300);
  std::vector<std::string> shown;
  program.options.warn = [&](const std::string& text) { shown.push_back(text); };
  CHECK(program.calls().size() == 2);
  CHECK(shown == std::vector<std::string>{"no clocks"});
}

TEST_CASE("trtexec, and what it has started, dies with a qfuse that is killed") {
  // Every descendant holds the pipe open, so it ends only when all of them have.
  detail::Pipe alive("test");
  const pid_t caller = ::fork();
  if (caller == 0) {
    ::dup2(alive.writing.get(), 9);
    ::fcntl(9, F_SETFD, 0);
    detail::ChildProcess child({"/bin/sh", "-c", "sleep 60 & echo >&9; wait"});
    while (child.advance()) {
    }
    ::_exit(0);
  }
  REQUIRE(caller > 0);
  alive.writing = detail::Descriptor();
  char started = 0;
  CHECK(::read(alive.reading.get(), &started, 1) == 1);
  ::kill(caller, SIGKILL);
  detail::reap(caller);
  pollfd ended{alive.reading.get(), POLLIN, 0};
  REQUIRE(::poll(&ended, 1, 20'000) == 1);
  CHECK(::read(alive.reading.get(), &started, 1) == 0);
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
