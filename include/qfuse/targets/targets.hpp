// The built-in targets.
#pragma once

#include "qfuse/targets/api.hpp"

#include <concepts>
#include <string_view>

namespace qfuse {

template <std::same_as<Target> T> T target_named(std::string_view name) {
  if (name == "onnxruntime") {
    return onnxruntime_cpu<T>();
  }
  if (name == "tensorrt") {
    return tensorrt<T>();
  }
  if (name == "dla") {
    return dla<T>();
  }
  if (name == "qnn") {
    return qnn<T>();
  }
  throw OptionError("there is no target " + detail::in_quotes(name) +
                    "; choose onnxruntime, tensorrt, dla or qnn");
}

} // namespace qfuse
