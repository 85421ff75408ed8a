// The user's own onnxruntime as a Runner, through `_runtime.Runtime`.
#pragma once

#include "objects.hpp"
#include "qfuse/adapters/onnxruntime_errors.hpp"
#include "qfuse/adapters/onnxruntime_models.hpp"
#include "qfuse/verbs/caller.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::python {

namespace errors = detail::onnxruntime_errors;
using command::detail::Runtime;

/// Does `work` with the GIL. A failure becomes a `RunError`, from which the library may recover.
/// Ctrl-C passes through.
template <std::invocable Work, std::invocable<std::string_view> Explain>
auto in_runtime(const Work& work, const Explain& explain) {
  const nb::gil_scoped_acquire gil;
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) {
      throw;
    }
    throw RunError(explain(nb::str(error.value()).c_str()));
  }
}

/// Calls a method of the runtime with a model's bytes, its lent weights and `more`.
template <class... More>
  requires(std::copyable<More> && ...)
Shared load_into(const Shared& runtime, const char* method, const Model& model,
                 const More&... more) {
  const detail::LentModel lent(model, numpy_has);
  return in_runtime(
      [&] {
        nb::dict weights;
        for (std::size_t i = 0; i < lent.names.size(); ++i) {
          weights[nb::cast(lent.names[i])] = to_array(lent.weights[i]);
        }
        return share(runtime->attr(method)(nb::bytes(lent.bytes.data(), lent.bytes.size()), weights,
                                           more...));
      },
      [&](std::string_view message) { return errors::cannot_load(message, model); });
}

inline std::vector<Tensor> run_session(const nb::object& session, const Feed& feed) {
  nb::dict arrays;
  for (const auto& [name, tensor] : feed) {
    arrays[nb::cast(name)] = to_array(tensor);
  }
  std::vector<Tensor> results;
  for (const nb::handle result : session.attr("run")(arrays)) {
    results.push_back(to_tensor(result));
  }
  return results;
}

inline Runtime::Session as_session(const Shared& session, const Model& model) {
  return {[session, unnamed = errors::unnamed_nodes(model.graph)](const Feed& feed) {
    return in_runtime(
        [&] { return run_session(*session, feed); },
        [&](std::string_view message) { return errors::cannot_run(message, unnamed); });
  }};
}

/// `make` takes the operator libraries and whether sums may saturate.
inline Runtime make_runtime(const Shared& make, const command::detail::RuntimeOptions& options) {
  bool on_cpu = true;
  bool has_npu = false;
  const Shared runtime = in_runtime(
      [&] {
        const nb::object made = (*make)(options.custom_ops, options.may_saturate);
        on_cpu = nb::cast<bool>(made.attr("on_cpu"));
        has_npu = options.htp_architecture != 0 && nb::cast<bool>(made.attr("has_npu"));
        return share(made);
      },
      [](std::string_view message) { return std::string(message); });
  const auto open = [runtime](const Model& model, const SessionOptions& chosen) {
    return as_session(
        load_into(runtime, "open", model, chosen.threads, chosen.optimize, chosen.lean), model);
  };
  // Other providers compile nodes, and then the runtime cannot save its graph.
  const auto count = [runtime, on_cpu](const Model& model) -> std::optional<std::size_t> {
    if (!on_cpu) {
      return std::nullopt;
    }
    return detail::count_integer_kernels(
        [&](const std::filesystem::path& path) { load_into(runtime, "save_fused", model, path); });
  };
  Runtime made{open, count, on_cpu};
  if (has_npu) {
    made.compile = [runtime, version = options.htp_architecture](const Model& model) {
      const Shared session = load_into(runtime, "compile", model, version);
      const nb::gil_scoped_acquire gil;
      return Compiled{nb::cast<std::string>(session->attr("device")),
                      nb::cast<std::vector<std::string>>(session->attr("on_cpu")),
                      as_session(session, model).run};
    };
  }
  return made;
}

} // namespace qfuse::python
