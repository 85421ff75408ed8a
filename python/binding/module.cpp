// qfuse._core: the verbs, on Python's models, samples and runtime. _core.pyi has its
// types.
#include "objects.hpp"
#include "qfuse/verbs/option.hpp"
#include "request.hpp"
#include "runtime.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace qfuse::python {

using command::detail::Caller;
using command::detail::Line;
using command::detail::Outcome;
using command::detail::Words;

inline nb::object to_python(const std::string& json) {
  return nb::module_::import_("json").attr("loads")(json);
}

inline nb::object to_python(const RewriteReport& report) {
  nb::dict entries;
  entries["fired"] = report.fired;
  entries["refused"] = report.refused;
  return entries;
}

inline nb::object to_python(const LowerReport& report) {
  nb::list nodes;
  for (const auto& [name, op, reason] : report.left_in_float) {
    nodes.append(
        std::map<std::string, std::string>{{"node", name}, {"op", op}, {"reason", reason}});
  }
  nb::object entries = to_python(report.rewrites);
  entries["left_in_float"] = nodes;
  return entries;
}

inline nb::object to_python(const Tuned& tuned) {
  nb::dict entries;
  entries["layers"] = tuned.layers;
  entries["quantized_layers"] = tuned.quantized_layers;
  entries["latency_ms"] = tuned.latency_ms;
  entries["float_ms"] = tuned.float_ms;
  entries["rules_ms"] = tuned.rules_ms;
  entries["measurements"] = tuned.measurements;
  return entries;
}

inline nb::object to_python(const RewriteCheck& check) {
  nb::list left_out;
  for (const auto& [rule, node, fault] : check.left_out) {
    left_out.append(
        std::map<std::string, std::string>{{"rule", rule}, {"node", node}, {"fault", fault}});
  }
  nb::dict entries;
  entries["checked_feeds"] = check.drawn ? 0 : check.feeds;
  entries["drawn_feeds"] = check.drawn ? check.feeds : 0;
  entries["left_out"] = left_out;
  return entries;
}

inline Caller with_runtime(const nb::object& make) {
  return {.runtime =
              [held = share(make)](const command::detail::RuntimeOptions& options) {
                return make_runtime(held, options);
              },
          .lacks_runtime =
              nb::module_::import_("importlib.util").attr("find_spec")("onnxruntime").is_none()};
}

/// `job` is a `_call.Job`.
inline Caller caller_for(const nb::object& job) {
  const Shared held = share(job);
  Caller caller = with_runtime(job.attr("runtime"));
  caller.shows_pages = nb::cast<bool>(job.attr("shows_pages"));
  // Python raises KeyboardInterrupt in this call, which is how Ctrl-C stops the work.
  caller.progress = [held](std::string_view task, std::size_t done, std::size_t total) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(held->attr("advance")(task, done, total));
  };
  caller.print = [held](Line kind, const std::string& text) {
    const nb::gil_scoped_acquire gil;
    held->attr(kind == Line::warning ? "warnings" : "lines").attr("append")(text);
  };
  return caller;
}

/// Gives the report, the model or None, and the page. It takes the models out of their list, so
/// that float weights can be freed as they are quantized.
inline nb::tuple call(const std::string& verb, nb::list models, const nb::dict& keywords,
                      const nb::object& job) {
  const Spelling spelling(as_keyword);
  Caller caller = caller_for(job);
  caller.keeps = true;
  Outcome outcome;
  {
    const nb::gil_scoped_release released;
    outcome = command::detail::call(verb, std::move(caller), [&](const Verb& request) {
      const nb::gil_scoped_acquire gil;
      fill(request, models, keywords);
      models.clear();
    });
  }
  nb::object report = std::visit([](const auto& one) { return to_python(one); }, outcome.report);
  if (outcome.check) {
    report.attr("update")(to_python(*outcome.check));
  }
  return nb::make_tuple(report, std::move(outcome.model), outcome.page);
}

inline nb::bytes bytes_of(const Model& model) {
  const std::string bytes = serialize(model);
  return nb::bytes(bytes.data(), bytes.size());
}

/// A model's bytes, and the files that it may not be saved over.
using Pickled = std::pair<nb::bytes, std::vector<std::filesystem::path>>;

template <std::derived_from<std::exception> Kind>
nb::object define_error(const nb::module_& core, const char* name, nb::handle base) {
  return nb::exception<Kind>(core, name, base);
}

inline void define_errors(const nb::module_& core) {
  // The translator that is registered last is tried first.
  const nb::object base = define_error<Error>(core, "Error", PyExc_Exception);
  define_error<FileError>(core, "FileError", base);
  define_error<ModelError>(core, "ModelError", base);
  define_error<DataError>(core, "DataError", base);
  define_error<OptionError>(core, "OptionError", base);
  define_error<RewriteError>(core, "RewriteError", base);
  define_error<RunError>(core, "RunError", base);
  define_error<Interrupted>(core, "Interrupted", base);
}

inline void define(nb::module_& core) {
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
  core.attr("version") = version;
  define_errors(core);
  nb::class_<Model>(core, "Model")
      .def(
          "save",
          [](const Model& model, const std::filesystem::path& path, bool external_data) {
            return save(model, path, {.external_data = external_data});
          },
          WithoutGil())
      .def("serialize", bytes_of)
      .def("__getstate__",
           [](const Model& model) {
             Pickled state(bytes_of(model), model.envelope.protected_files);
             std::ranges::copy(source_files(model), std::back_inserter(state.second));
             return state;
           })
      .def("__setstate__", [](Model& room, const Pickled& state) {
        Model model = parse({state.first.c_str(), state.first.size()});
        protect(model, state.second);
        new (&room) Model(std::move(model));
      });
  core.def("parse", [](const nb::bytes& bytes) {
    const std::string_view text(bytes.c_str(), bytes.size());
    const nb::gil_scoped_release released;
    return parse(text);
  });
  core.def("call", call);
  core.def(
      "call_as_modelopt",
      [](const Words& words, nb::handle source, const nb::object& job) {
        const Spelling spelling(as_keyword);
        const auto samples = source.is_none()
                                 ? std::nullopt
                                 : std::optional(samples_from(share(nb::borrow(source))));
        Caller caller = caller_for(job);
        const nb::gil_scoped_release released;
        command::detail::call_as_modelopt(words, std::move(caller), samples);
      },
      nb::arg(), nb::arg().none(), nb::arg());
  core.def("main", [](const Words& words, const nb::object& runtime) {
    Caller caller = with_runtime(runtime);
    const nb::gil_scoped_release released;
    return command::detail::call_as_main(words, std::move(caller));
  });
}

} // namespace qfuse::python

NB_MODULE(_core, core) { qfuse::python::define(core); } // NOLINT(performance-*, modernize-*)
