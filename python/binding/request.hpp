// Fills a verb's request from Python's arguments.
#pragma once

#include "objects.hpp"
#include "qfuse/verbs/option.hpp"

#include <nanobind/stl/map.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace qfuse::python {

using command::detail::FormatChange;
using command::detail::MetricFloor;
using command::detail::NodeModes;
using command::detail::Option;
using command::detail::SampleInput;
using command::detail::Setter;
using command::detail::Verb;
using command::detail::Words;

inline std::string with_underscores(std::string_view name) {
  std::string keyword(name);
  std::ranges::replace(keyword, '-', '_');
  return keyword;
}

/// How a message names an option, as in "effort='best'".
inline std::string as_keyword(std::string_view option, std::string_view value) {
  static const std::map<std::string_view, std::string> own = {
      {"calibration-data", "samples"}, {"no-check", "check=False"}, {"no-logits", "logits=[]"}};
  return own.contains(option)
             ? own.at(option)
             : with_underscores(option) + (value.empty() ? "" : "='" + std::string(value) + "'");
}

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

inline std::string path_in(nb::handle value) {
  const auto bytes = nb::cast<nb::bytes>(value);
  return {bytes.c_str(), bytes.size()};
}

/// What an option takes, from what `_call.call` makes of its keyword.
template <std::movable T> T from_python(const Option& option, nb::handle value) {
  const bool is_text = nb::isinstance<nb::str>(value);
  if constexpr (std::same_as<T, bool>) {
    return static_cast<bool>(nb::bool_(value));
  } else if constexpr (std::same_as<T, Words>) {
    return is_text ? Words{nb::cast<std::string>(value)} : nb::cast<Words>(value);
  } else if constexpr (std::same_as<T, InputShapes>) {
    return is_text ? command::detail::parse_shapes(option.name, nb::cast<std::string>(value))
                   : nb::cast<InputShapes>(value);
  } else if constexpr (std::same_as<T, NodeModes>) {
    return nb::cast<NodeModes>(nb::list(nb::cast<nb::dict>(value).attr("items")()));
  } else if constexpr (std::same_as<T, SampleInput>) {
    return nb::isinstance<nb::bytes>(value)
               ? SampleInput{path_in(value)}
               : SampleInput{{}, samples_from(share(nb::borrow(value)))};
  } else if constexpr (std::same_as<T, MetricFloor>) {
    return {[metric = share(value[0])](const Model& candidate) {
              const nb::gil_scoped_acquire gil;
              return nb::cast<double>((*metric)(Model(candidate)));
            },
            nb::cast<double>(value[1])};
  } else if constexpr (std::same_as<T, FormatChange>) {
    return [choices = nb::cast<std::map<std::string, bool>>(value)](Format& format) {
      adjust(format, choices);
    };
  } else {
    return nb::cast<T>(value);
  }
}

/// None and False leave an option as it is.
inline void fill(const Verb& verb, const nb::list& models, const nb::dict& keywords) {
  for (std::size_t i = 0; i < verb.operands.size(); ++i) {
    if (nb::isinstance<nb::bytes>(models[i])) {
      verb.operands[i].model->path = path_in(models[i]);
    } else {
      verb.operands[i].model->held = nb::cast<Model>(models[i]);
    }
  }
  for (const Option& option : verb.options) {
    const nb::object value = keywords.attr("get")(with_underscores(option.name));
    if (value.is_none() || value.is(Py_False)) {
      continue;
    }
    try {
      std::visit(
          [&]<std::movable T>(const Setter<T>&) { option.set(from_python<T>(option, value)); },
          option.setter);
    } catch (const nb::cast_error&) {
      throw command::detail::UsageError(option.name,
                                        std::string("it cannot be ") + nb::repr(value).c_str());
    }
  }
}

} // namespace qfuse::python
