// qfuse simplify: rewrites that leave a model's results as they are.
#pragma once

#include "qfuse/command/program.hpp"
#include "qfuse/command/rewriting.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::command::detail {

/// As in ", a, b".
inline std::string added_pass_names(const Program& program) {
  std::string names;
  for (const auto& entry : program.passes) {
    names += ", " + entry.first;
  }
  return names;
}

struct SimplifyCommand {
  Rewriting rewriting;
  std::vector<std::string> passes;

  /// Built-in passes that are named in a row make one step, and take turns until none finds more.
  [[nodiscard]] std::vector<ModelPass> steps(const Program& program) const {
    std::vector<ModelPass> chosen;
    std::vector<Pass> row = passes.empty() ? SimplifyOptions().passes : std::vector<Pass>();
    const auto end_row = [&] {
      chosen.emplace_back([options = SimplifyOptions{std::exchange(row, {})}](Model& model) {
        return simplify(model, options);
      });
    };
    std::map<std::string, ModelPass> whole = program.passes;
    whole.emplace("fuse-transformers", fuse_transformers<Model>);
    for (const std::string& name : passes) {
      if (const auto added = whole.find(name); added != whole.end()) {
        end_row();
        chosen.emplace_back([pass = added->second](Model& model) {
          RewriteReport report = pass(model);
          infer_shapes(model);
          return report;
        });
        continue;
      }
      if (name == "all") {
        const std::vector<Pass> all = all_passes();
        std::ranges::remove_copy(all, std::back_inserter(row), Pass::matmul_to_gemm);
        continue;
      }
      try {
        row.push_back(pass_named(name));
      } catch (const OptionError& error) {
        throw CLI::ValidationError(
            "--passes", error.what() + (", all, fuse-transformers" + added_pass_names(program)));
      }
    }
    // Fusions look for MatMuls, so this part of "all" waits for the passes that follow it.
    if (std::ranges::find(passes, "all") != passes.end()) {
      row.push_back(Pass::matmul_to_gemm);
    }
    end_row();
    return chosen;
  }

  void run(Program& program) const {
    const std::vector<ModelPass> chosen = steps(program);
    RewriteReport report;
    Rewriting::Result result = rewriting.run(program, [&](Model& model) {
      report = {};
      for (const ModelPass& step : chosen) {
        report += step(model);
      }
    });
    say_rules(program.console, report);
    rewriting.conclude(result, program.console);
    if (program.keeps()) {
      program.caller.keep({report, std::move(result.model), result.check});
    }
  }
};

inline void add_simplify(CLI::App& app, Program& program) {
  const auto command = std::make_shared<SimplifyCommand>();
  CLI::App* verb = app.add_subcommand("simplify", "Fold constants and remove needless operators");
  command->rewriting.add_to(*verb, program, "The ONNX model");
  verb->add_option("--passes", command->passes,
                   "Passes, with commas between. The default is fold-constants, fold-batch-norm, "
                   "drop-no-ops, cancel-transposes. 'all' adds inline-functions, fold-tables, "
                   "fold-shapes, fold-pads, fold-into-layers, merge-duplicates, merge-reshapes, "
                   "merge-slices, merge-arithmetic, fold-bodies, matmul-to-gemm. Only when named: "
                   "pool-to-reduce, fuse-transformers" +
                       added_pass_names(program))
      ->delimiter(',')
      ->allow_extra_args(false);
  verb->callback([command, &program] { command->run(program); });
}

} // namespace qfuse::command::detail
