// qfuse-random-graphs: takes seeded graphs through every verb and target, and prints what fails.
#include "qfuse/model/onnx.hpp"
#include "random/generator.hpp"
#include "random/ledger.hpp"
#include "random/trial.hpp"

#include <CLI/CLI.hpp>
#include <onnx/defs/schema.h>

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <iostream>
#include <string>
#include <system_error>

namespace qfuse::testing::random_graphs {
namespace {

constexpr unsigned seconds_for_a_graph = 300;

struct Options {
  unsigned first = 0;
  unsigned count = 0;
  std::string keep;
  bool discards = false;
  bool clutter = false;
  bool for_qnn = false;
};

/// The newest that both onnx and the runtime know.
std::int64_t newest_opset() {
  for (int opset = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;;
       --opset) {
    onnx::ModelProto model = empty_model(opset);
    *model.mutable_graph()->add_input() = value_info("x", ElementType::float32, {1});
    *model.mutable_graph()->add_node() = node_proto("Identity", {"x"}, {"y"});
    *model.mutable_graph()->add_output() = value_info("y", ElementType::float32, {1});
    try {
      run(model, {}, Mode::as_written);
      return opset;
    } catch (const std::runtime_error&) {
      if (opset == 9) {
        throw;
      }
    }
  }
}

/// Goes on from the ledger's seed until enough graphs have counted.
void work(const Options& options, Ledger& ledger, std::int64_t opset) {
  for (Totals& totals = ledger.totals(); totals.graphs < options.count; ++totals.seed) {
    ::alarm(seconds_for_a_graph);
    totals.step = {};
    Trial trial(totals.seed, generate(totals.seed, opset, options.clutter), ledger);
    try {
      trial.admit();
    } catch (const std::exception& error) {
      ++totals.discarded;
      if (options.discards) {
        ledger.note(std::string("discarded: ") + error.what());
      }
      continue;
    }
    ++totals.graphs;
    if (options.for_qnn) {
      trial.run_for_qnn();
      continue;
    }
    trial.run_simplifying();
    if (!options.clutter) {
      trial.run_quantizing();
    }
  }
}

/// The work is done by a child process, so that a crash or a hang is one more finding.
void supervise(const Options& options, Ledger& ledger) {
  const std::int64_t opset = newest_opset();
  for (Totals& totals = ledger.totals(); totals.graphs < options.count; ++totals.seed) {
    const pid_t child = ::fork();
    if (child == 0) {
      work(options, ledger, opset);
      ledger.begin("exit");
      std::exit(0);
    }
    int status = 0;
    if (child < 0 || ::waitpid(child, &status, 0) < 0) {
      throw std::system_error(errno, std::generic_category(), "cannot run a child process");
    }
    if (status == 0) {
      return;
    }
    const std::string cause = WIFSIGNALED(status)
                                  ? "ended by signal " + std::to_string(WTERMSIG(status))
                                  : "ended with status " + std::to_string(WEXITSTATUS(status));
    if (totals.step.front() == '\0') {
      ++totals.discarded;
      ledger.note("discarded: the float model's run " + cause);
    } else {
      ledger.find(cause);
      ledger.keep(generate(totals.seed, opset, options.clutter), std::nullopt);
    }
  }
}

int search(const Options& options) {
  void* shared =
      ::mmap(nullptr, sizeof(Totals), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "cannot share memory");
  }
  Totals& totals = *new (shared) Totals{.seed = options.first};
  Ledger ledger(totals, options.keep);
  supervise(options, ledger);
  std::cout << totals.graphs << " graphs (" << totals.discarded << " more discarded), "
            << totals.quantized_layers << " of " << totals.layers << " layers quantized, "
            << totals.mended << " of " << totals.checked << " results mended by the check, "
            << totals.findings << " findings\n";
  return totals.findings == 0 ? 0 : 1;
}

} // namespace
} // namespace qfuse::testing::random_graphs

int main(int argc, char** argv) {
  // The generator asks onnx itself, which may have no operators until qfuse has registered them.
  qfuse::detail::schema_registry();
  qfuse::testing::random_graphs::Options options;
  CLI::App app("Takes seeded graphs through every verb and target, and prints what fails");
  app.add_option("first", options.first, "The first seed")->required();
  app.add_option("count", options.count, "How many graphs, not counting discarded ones")
      ->required();
  app.add_option("--keep", options.keep, "A folder for the models and samples of findings");
  app.add_flag("--discards", options.discards, "Say why each discarded graph does not count");
  app.add_flag("--clutter", options.clutter, "Only simplify, on graphs with many needless nodes");
  app.add_flag("--qnn", options.for_qnn,
               "Only quantize for qnn, and also keep the results that leave nothing to the CPU");
  CLI11_PARSE(app, argc, argv);
  try {
    return qfuse::testing::random_graphs::search(options);
  } catch (const std::exception& error) {
    std::cerr << "qfuse-random-graphs: " << error.what() << '\n';
    return 2;
  }
}
