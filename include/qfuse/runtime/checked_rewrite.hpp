// Exact rewrites whose result is run before it is kept: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/source.hpp"
#include "qfuse/support/progress.hpp"

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace qfuse {

struct CheckOptions {
  /// Shapes for dynamic inputs.
  InputShapes shapes{};
  /// Feeds that run at once; 0 is one for each processor.
  std::size_t threads = 0;
  Progress progress{};
};

struct RewriteCheck {
  /// A rewrite that was not made.
  struct LeftOut {
    std::string rule;
    /// As in "Relu node 'relu1'". Empty if the rule was left out everywhere.
    std::string node;
    /// What went wrong with it.
    std::string fault;
  };

  /// How many feeds were run. With none, `obstacle` says why.
  std::size_t feeds = 0;
  /// Whether they were drawn, for want of samples.
  bool drawn = false;
  /// Whether the runtime took the result. It is false only if it does not take the source either.
  bool loaded = false;
  std::string obstacle{};
  /// The worst output's, in dB. It is infinite for equal numbers.
  double sqnr = 0;
  std::vector<LeftOut> left_out{};
  /// What the runtime's optimizations do wrong to the source itself. If that is anything, the
  /// result was judged as written.
  std::string optimizer_fault{};
};

namespace detail {

RewriteCheck rewrite_checked(Model& model, const std::function<void(Model&)>& change,
                             const AnyRunner& runner, const AnySource& samples,
                             const CheckOptions& options);

} // namespace detail

/// Applies `change`, which must keep the model's results, and runs the outcome beside the source on
/// the first few samples. Rules that change the numbers, or whose result the runtime refuses, are
/// left out. To find them `change` is called again, and its last call is the one that counts.
/// Throws `RunError`, and leaves the model as it was, if that does not help.
template <Runner R, SampleSource S>
RewriteCheck checked_rewrite(Model& model, const std::function<void(Model&)>& change,
                             const R& runner, const S& samples, const CheckOptions& options = {}) {
  return detail::rewrite_checked(model, change, runner, samples, options);
}

/// The same on drawn feeds, at two sets of dynamic extents.
template <Runner R>
RewriteCheck checked_rewrite(Model& model, const std::function<void(Model&)>& change,
                             const R& runner, const CheckOptions& options = {}) {
  return detail::rewrite_checked(model, change, runner, {}, options);
}

} // namespace qfuse
