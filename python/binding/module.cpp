// qfuse._core: the command's verbs, on Python's models, samples and runtime. _core.pyi has its
// types.
#include "objects.hpp"
#include "qfuse/command/caller.hpp"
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
using Words = std::vector<std::string>;

inline std::optional<Feed> next_feed(const nb::object& feeds) {
  const nb::gil_scoped_acquire gil;
  const nb::object arrays = nb::module_::import_("builtins").attr("next")(feeds, nb::none());
  if (arrays.is_none()) {
    return std::nullopt;
  }
  Feed feed;
  for (const auto [name, array] : nb::cast<nb::dict>(arrays)) {
    feed[nb::cast<std::string>(name)] = to_tensor(array);
  }
  return feed;
}

/// `source` is a `_samples.Source`.
inline command::detail::Samples samples_from(const Shared& source) {
  const auto start = [source](const InputTypes& inputs) {
    const nb::gil_scoped_acquire gil;
    nb::list described;
    for (const auto& [name, type] : inputs) {
      const nb::object rank = type.shape ? nb::cast(type.shape->size()) : nb::none();
      described.append(nb::make_tuple(name, rank, type.element != ElementType::unknown));
    }
    return share(source->attr("read")(described));
  };
  return {[start](const InputTypes& inputs, const FeedSink& take) {
            const Shared feeds = start(inputs);
            for (auto feed = next_feed(*feeds); feed && take(*feed); feed = next_feed(*feeds)) {
            }
          },
          [count = nb::cast<std::size_t>(source->attr("count"))](const InputTypes& /*inputs*/) {
            return count;
          }};
}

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

/// What ONNX Runtime's quantizer lets a script choose, and the command has no option for.
inline void adjust(Format& format, const std::map<std::string, bool>& choices) {
  const auto choose = [&](const char* name, bool& field) {
    field = choices.contains(name) ? choices.at(name) : field;
  };
  choose("per_channel", format.per_channel);
  choose("symmetric", format.symmetric);
  choose("bodies", format.bodies);
  if (choices.contains("signed_activations")) {
    format.activations = choices.at("signed_activations") ? ElementType::int8 : ElementType::uint8;
  }
  if (choices.contains("unsigned_weights")) {
    format.weights = ElementType::uint8;
    format.saturates = false;
  }
}

/// `job` is a `_call.Job`.
inline Caller caller_for(const nb::object& job) {
  const Shared held = share(job);
  Caller caller = with_runtime(job.attr("runtime"));
  caller.models = nb::cast<std::map<std::string, Model>>(job.attr("take_models")());
  if (!job.attr("samples").is_none()) {
    caller.samples = samples_from(share(job.attr("samples")));
  }
  if (!job.attr("metric").is_none()) {
    caller.metric = [held](const Model& candidate) {
      const nb::gil_scoped_acquire gil;
      return nb::cast<double>(held->attr("score")(Model(candidate)));
    };
  }
  caller.adjust_format = [choices = nb::cast<std::map<std::string, bool>>(job.attr("format"))](
                             Format& format) { adjust(format, choices); };
  // Python raises KeyboardInterrupt in this call, which is how Ctrl-C stops the work.
  caller.progress = [held](std::string_view task, std::size_t done, std::size_t total) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(held->attr("advance")(task, done, total));
  };
  caller.print = [held](Line kind, const std::string& text) {
    const nb::gil_scoped_acquire gil;
    held->attr(kind == Line::warning ? "warnings" : "lines").attr("append")(text);
  };
  caller.keep = [held](Outcome outcome) {
    const nb::gil_scoped_acquire gil;
    held->attr("report") =
        std::visit([](const auto& one) { return to_python(one); }, outcome.report);
    if (outcome.check) {
      held->attr("report").attr("update")(to_python(*outcome.check));
    }
    held->attr("made") = nb::cast(std::move(outcome.model));
  };
  return caller;
}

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
      .def("serialize", [](const Model& model) {
        const std::string bytes = serialize(model);
        return nb::bytes(bytes.data(), bytes.size());
      });
  core.def("parse", [](const nb::bytes& bytes) {
    const std::string_view text(bytes.c_str(), bytes.size());
    const nb::gil_scoped_release released;
    return parse(text);
  });
  core.def("call", [](const Words& words, bool translates, const nb::object& job) {
    Caller caller = caller_for(job);
    const nb::gil_scoped_release released;
    command::detail::call(words, translates, std::move(caller));
  });
  core.def("main", [](const Words& words, const nb::object& runtime) {
    Caller caller = with_runtime(runtime);
    const nb::gil_scoped_release released;
    return command::detail::call_as_main(words, std::move(caller));
  });
}

} // namespace qfuse::python

NB_MODULE(_core, core) { qfuse::python::define(core); } // NOLINT(performance-*, modernize-*)
