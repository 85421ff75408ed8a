// qfuse simplify: rewrites that leave a model's results as they are.
#pragma once

#include "qfuse/verbs/program.hpp"
#include "qfuse/verbs/rewriting.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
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

struct Simplify {
  Rewriting rewriting;
  Words passes;

  std::vector<Operand> operands() { return {{"model", &rewriting.source, "The ONNX model"}}; }

  Options options(const Program& program) {
    const std::vector<Pass> usual = SimplifyOptions().passes;
    std::array<Words, 2> names;
    for (const Pass pass : all_passes()) {
      names.at(std::ranges::count(usual, pass)).push_back(to_string(pass));
    }
    return rewriting.options() +
           Options{option("passes", passes,
                          "Passes, with commas between. The default is " + joined(names[1]) +
                              ". 'all' adds " + joined(names[0]) +
                              ". Only when named: pool-to-reduce, fuse-transformers, fuse-decoder" +
                              added_pass_names(program))
                       .with_commas()};
  }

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
    whole.emplace("fuse-decoder", fuse_decoder<Model>);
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
        throw UsageError("passes", error.what() + (", all, fuse-transformers, fuse-decoder" +
                                                   added_pass_names(program)));
      }
    }
    // Fusions look for MatMuls, so this part of "all" waits for the passes that follow it.
    if (std::ranges::find(passes, "all") != passes.end()) {
      row.push_back(Pass::matmul_to_gemm);
    }
    end_row();
    return chosen;
  }

  Outcome run(Program& program) {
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
    return {report, std::move(result.model), result.check};
  }
};

} // namespace qfuse::command::detail
