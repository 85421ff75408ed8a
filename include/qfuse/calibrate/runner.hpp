// What qfuse needs of a runtime. It has no interpreter of its own.
#pragma once

#include "qfuse/graph/tensor.hpp"
#include "qfuse/model/model.hpp"

#include <concepts>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace qfuse {

/// A tensor for each input of a model, by name.
using Feed = std::map<std::string, Tensor, std::less<>>;

struct SessionOptions {
  /// Threads within one run.
  std::size_t threads = 1;
  /// Let the runtime rewrite the model as it does by default, and not run it as written.
  bool optimize = true;
};

/// A model that is ready to run. `run` returns the graph's outputs in order, and may be called from
/// several threads at once.
template <class S>
concept Session = std::movable<S> && requires(S& session, const Feed& feed) {
  { session.run(feed) } -> std::same_as<std::vector<Tensor>>;
};

/// Opens sessions, which must not depend on the model afterwards. Failures throw `RunError`.
template <class R>
concept Runner = requires(const R& runner, const Model& model, const SessionOptions& options) {
  { runner.open(model, options) } -> Session;
};

} // namespace qfuse
