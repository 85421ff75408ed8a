// Naming the functions that `Editor::outline` made, beside those of the file.
#pragma once

#include "qfuse/model/onnx.hpp"
#include "qfuse/support/error.hpp"

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// A new node inherits the unparsed fields of the one that it replaces, except for the overload
/// that it calls. Only newer versions of onnx have that field.
template <Message M> void clear_overload([[maybe_unused]] M& node) {
  if constexpr (requires { node.clear_overload(); }) {
    node.clear_overload();
  }
}

/// Functions that differ only in doc strings and metadata must compare equal.
template <Message M> void clear_documentation(M& node) {
  node.clear_doc_string();
  if constexpr (requires { node.clear_metadata_props(); }) {
    node.clear_metadata_props();
  }
}

class LocalFunctions {
public:
  LocalFunctions() = default;
  explicit LocalFunctions(const onnx::ModelProto& file) {
    for (const auto& function : file.functions()) {
      in_file_.insert(function.domain() + "::" + function.name());
    }
    taken_ = in_file_;
  }

  [[nodiscard]] bool is_in_file(Op op) const { return in_file_.contains(op.name()); }

  /// Adds a function unless an equal one has been added, and returns its name, which gets a number
  /// if it is taken.
  std::string add(onnx::FunctionProto function) {
    const auto [entry, fresh] = names_.emplace(function.SerializeAsString(), function.name());
    if (fresh) {
      for (int number = 2; !taken_.insert(function.domain() + "::" + entry->second).second;
           ++number) {
        entry->second = function.name() + "_" + std::to_string(number);
      }
      function.set_name(entry->second);
      added_.push_back(std::move(function));
    }
    return entry->second;
  }

  [[nodiscard]] std::vector<onnx::FunctionProto>& added() { return added_; }

  void note_outlined(Symbol name) { outlined_.insert(name); }
  void note_operator(Symbol name) { operators_.insert(name); }

  /// One outlined name may stand for several functions, since each call holds its own definition. A
  /// node with that name and no definition would be ambiguous, and is refused.
  void refuse_false_calls() const {
    for (const Symbol name : operators_) {
      if (outlined_.contains(name)) {
        throw ModelError(in_quotes(*name) +
                         " names an outlined function, and also a node that does not call it; "
                         "use two names, and change a call with set_input");
      }
    }
  }

private:
  std::set<std::string, std::less<>> in_file_;
  std::set<std::string, std::less<>> taken_;
  /// The name of each added function, by its bytes.
  std::map<std::string, std::string> names_;
  std::vector<onnx::FunctionProto> added_;
  std::set<Symbol> outlined_;
  std::set<Symbol> operators_;
};

} // namespace qfuse::detail
