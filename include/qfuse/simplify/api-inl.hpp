// The definitions for api.hpp.
#pragma once

#include "qfuse/simplify/api.hpp"
#include "qfuse/simplify/simplify.hpp"
#include "qfuse/support/linkage.hpp"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

namespace detail {

inline std::vector<std::pair<Pass, std::string_view>> pass_names() {
  std::vector<std::pair<Pass, std::string_view>> names;
  for_each_pass([&](Pass pass, std::string_view name, const auto& /*run*/) {
    names.emplace_back(pass, name);
  });
  return names;
}

} // namespace detail

QFUSE_INLINE std::vector<Pass> all_passes() {
  std::vector<Pass> passes;
  for (const auto& entry : detail::pass_names()) {
    passes.push_back(entry.first);
  }
  std::erase(passes, Pass::pool_to_reduce);
  return passes;
}

QFUSE_INLINE std::string to_string(Pass pass) {
  for (const auto& [each, name] : detail::pass_names()) {
    if (each == pass) {
      return std::string(name);
    }
  }
  return "pass number " + std::to_string(static_cast<int>(pass));
}

QFUSE_INLINE Pass pass_named(std::string_view name) {
  std::string known;
  for (const auto& [pass, each] : detail::pass_names()) {
    if (each == name) {
      return pass;
    }
    detail::append_item(known, each);
  }
  throw OptionError("there is no pass " + detail::in_quotes(name) + "; choose from " + known);
}

} // namespace qfuse
