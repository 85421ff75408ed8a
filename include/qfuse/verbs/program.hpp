// What all verbs share: the program's name, its targets and passes, its caller and its console.
#pragma once

#include "qfuse/adapters/sample_files.hpp"
#include "qfuse/qfuse.hpp"
#include "qfuse/verbs/caller.hpp"
#include "qfuse/verbs/console.hpp"
#include "qfuse/verbs/linked_runtime.hpp"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace qfuse::command::detail {

using ModelPass = std::function<RewriteReport(Model&)>;

/// Refuses, before long work, an output that cannot be written or would land on an input or on
/// another output. An empty path stands for none. From here on, `save` refuses all but `result`.
inline void claim_outputs(Model& model, const std::vector<std::filesystem::path>& inputs,
                          const std::filesystem::path& result,
                          const std::vector<std::filesystem::path>& others = {}) {
  protect(model, inputs);
  for (const std::filesystem::path& other : others) {
    if (!other.empty()) {
      check_output(other, model);
      protect(model, {other});
    }
  }
  if (!result.empty()) {
    check_output(result, model);
  }
}

/// Whether a report is to be a page, and not JSON.
inline bool is_page(const std::string& report) {
  return report.ends_with(".html") || report.ends_with(".htm");
}

struct Program {
  std::string name;
  /// Those that were added. They hide built-in ones of the same name.
  std::vector<Target> targets{};
  std::map<std::string, ModelPass> passes{};
  Caller caller{};
  Console console{name, caller};

  [[nodiscard]] Runtime runtime(const RuntimeOptions& options) const {
    Runtime runtime = caller.runtime ? caller.runtime(options) : linked_runtime(options);
    runtime.open = [open = runtime.open](const Model& model, const SessionOptions& chosen) {
      const InRuntime loading;
      return Runtime::Session{[session = open(model, chosen)](const Feed& feed) {
        const InRuntime running;
        return session.run(feed);
      }};
    };
    return runtime;
  }

  [[nodiscard]] bool can_run() const {
    return caller.runtime ? !caller.lacks_runtime : has_linked_runtime;
  }

  /// The first target that was added, if any.
  [[nodiscard]] std::string default_target(const std::string& otherwise) const {
    return targets.empty() ? otherwise : targets.front().name();
  }

  [[nodiscard]] std::vector<std::string> target_names() const {
    std::vector<std::string> names = {"onnxruntime", "tensorrt", "dla", "qnn"};
    for (const Target& added : targets) {
      std::erase(names, added.name());
      names.push_back(added.name());
    }
    return names;
  }

  [[nodiscard]] Target target(const std::string& wanted) const {
    const auto added = std::find_if(targets.rbegin(), targets.rend(),
                                    [&](const Target& one) { return one.name() == wanted; });
    return added != targets.rend() ? *added : target_named(wanted);
  }
};

inline void require_output(const std::filesystem::path& output, const Program& program) {
  if (output.empty() && !program.caller.keeps) {
    throw UsageError(Spelling::of("output") + " is required");
  }
}

} // namespace qfuse::command::detail
