// Running a model whose custom operators have only the definitions that `define_operators` gave.
#pragma once

#include "qfuse/model/functions/function_table.hpp"

#include <string>

namespace qfuse::detail {

/// Why the definitions cannot be run in a graph of these opsets; empty if they can.
inline std::string conflict_of_definitions(const Model& model, const Opsets& opsets) {
  FunctionTable functions(Model{Graph(), {.unparsed = model.envelope.definitions, .sources = {}}});
  std::string conflict;
  for (std::size_t index = 0; conflict.empty() && index < functions.size(); ++index) {
    conflict = functions.opset_conflict(functions.at(index), opsets);
  }
  return conflict;
}

/// The same model, in which each definition is a local function.
inline Model with_definitions(Model model) {
  if (const std::string conflict = conflict_of_definitions(model, storage_of(model.graph).opsets);
      !conflict.empty()) {
    throw OptionError("a defined operator cannot run in this model: " + conflict);
  }
  // Serialized messages merge when they are joined.
  model.envelope.unparsed += std::exchange(model.envelope.definitions, {});
  return model;
}

} // namespace qfuse::detail
