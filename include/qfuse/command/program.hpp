// What all verbs share: the program's name, its targets and passes, and its console.
#pragma once

#include "qfuse/command/console.hpp"
#include "qfuse/qfuse.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace qfuse::command::detail {

using ModelPass = std::function<RewriteReport(Model&)>;

struct Program {
  std::string name;
  /// Those that were added. They hide built-in ones of the same name.
  std::vector<Target> targets;
  std::map<std::string, ModelPass> passes;
  Console console{name};

  /// The first target that was added, if any.
  [[nodiscard]] std::string default_target(const std::string& otherwise) const {
    return targets.empty() ? otherwise : targets.front().name();
  }

  [[nodiscard]] std::vector<std::string> target_names() const {
    std::vector<std::string> names = {"onnxruntime", "tensorrt", "dla"};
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

} // namespace qfuse::command::detail
