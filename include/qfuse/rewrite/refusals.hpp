// Why an edit is refused, in words that name the value and its reader.
#pragma once

#include "qfuse/graph/handles.hpp"
#include "qfuse/support/compiler.hpp"

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

namespace qfuse::detail {

/// As in "'x'", or "the output of an unnamed Add node".
inline std::string describe(Value value) {
  return value.name().empty() && value.producer() ? "the output of " + describe(value.producer())
                                                  : in_quotes(value.name());
}

QFUSE_COLD inline std::string cycle_text(Node reader, Value value) {
  return "it would make a cycle: " + describe(reader) + " would read " + describe(value) +
         ", which depends on it";
}

QFUSE_COLD inline std::string mismatch_text(Value old, Value with) {
  return "it would replace " + describe(old) + ", which is " + to_string(old.type()) +
         ", by a value that is " + to_string(with.type());
}

/// Names a use of one of the erased nodes by something that is not erased itself.
QFUSE_COLD inline std::string still_used_text(const Storage& graph, const std::vector<Id>& erased) {
  std::string text = "it would drop a value that is still used";
  for (const Id id : erased) {
    for (const Value output : Access::node(graph, id).outputs()) {
      for (std::size_t slot = 0; slot < output.use_count(); ++slot) {
        const Node reader = output.use(slot).node;
        if (std::find(erased.begin(), erased.end(), Access::id(reader)) == erased.end()) {
          return text + ": " + describe(output) +
                 (reader ? " is read by " + describe(reader) : " is an output of the graph");
        }
      }
    }
  }
  return text;
}

} // namespace qfuse::detail
