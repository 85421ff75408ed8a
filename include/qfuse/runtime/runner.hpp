// What qfuse needs of a runtime. It has no interpreter of its own.
#pragma once

#include "qfuse/graph/tensor.hpp"
#include "qfuse/model/model.hpp"

#include <concepts>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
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
  /// Memory counts for more than speed, so none is kept between runs. The model's large weights
  /// have become inputs.
  bool lean = false;
};

/// A model that is ready to run. `run` returns the graph's outputs in order, and may be called from
/// several threads at once.
template <class S>
concept Session = std::movable<S> && requires(S& session, const Feed& feed) {
  { session.run(feed) } -> std::same_as<std::vector<Tensor>>;
};

/// A model as the compiler of an accelerator has made it.
struct Compiled {
  /// For people, as in "Qualcomm's emulator of v73".
  std::string device;
  /// The nodes that the compiler has left to the CPU.
  std::vector<std::string> on_cpu;
  std::function<std::vector<Tensor>(const Feed&)> run;
};

/// Opens sessions, which must not depend on the model afterwards. Failures throw `RunError`.
/// An optional `integer_layers(model)` counts the convolutions and products that the runtime runs
/// on integers once it has optimized a model. It may return an empty `std::optional`. So may an
/// optional `compile(model)`, which gives the result of `quantize` as `Compiled` for its target.
template <class R>
concept Runner = requires(const R& runner, const Model& model, const SessionOptions& options) {
  { runner.open(model, options) } -> Session;
};

namespace detail {

using AnySession = std::function<std::vector<Tensor>(const Feed&)>;

/// Any runner, by reference.
class AnyRunner {
public:
  template <Runner R> AnyRunner(const R& runner) : runner_(&runner), open_(open_with<R>) {
    if constexpr (requires(const Model& model) { runner.integer_layers(model); }) {
      count_ = [](const void* erased, const Model& model) -> std::optional<std::size_t> {
        return static_cast<const R*>(erased)->integer_layers(model);
      };
    }
    if constexpr (requires(const Model& model) { runner.compile(model); }) {
      compile_ = [](const void* erased, const Model& model) -> std::optional<Compiled> {
        return static_cast<const R*>(erased)->compile(model);
      };
    }
  }

  AnySession operator()(const Model& model, const SessionOptions& options) const {
    return open_(runner_, model, options);
  }

  [[nodiscard]] bool counts_integer_layers() const { return count_ != nullptr; }
  [[nodiscard]] std::optional<std::size_t> integer_layers(const Model& model) const {
    return count_ == nullptr ? std::nullopt : count_(runner_, model);
  }

  [[nodiscard]] std::optional<Compiled> compile(const Model& model) const {
    return compile_ == nullptr ? std::nullopt : compile_(runner_, model);
  }

private:
  template <Runner R>
  static AnySession open_with(const void* erased, const Model& model,
                              const SessionOptions& options) {
    const R& runner = *static_cast<const R*>(erased);
    using Opened = decltype(runner.open(model, options));
    return [session = std::make_shared<Opened>(runner.open(model, options))](const Feed& feed) {
      return session->run(feed);
    };
  }

  const void* runner_;
  AnySession (*open_)(const void*, const Model&, const SessionOptions&);
  std::optional<std::size_t> (*count_)(const void*, const Model&) = nullptr;
  std::optional<Compiled> (*compile_)(const void*, const Model&) = nullptr;
};

} // namespace detail
} // namespace qfuse
