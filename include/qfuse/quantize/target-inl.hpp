// The definitions for target.hpp.
#pragma once

#include "qfuse/quantize/target.hpp"

namespace qfuse {

QFUSE_INLINE Target& Target::remove(std::string_view rule) {
  const std::vector<std::string> known = rule_names();
  if (std::find(known.begin(), known.end(), rule) == known.end()) {
    std::string list;
    for (const std::string& name : known) {
      detail::append_item(list, name);
    }
    throw OptionError("target " + detail::in_quotes(name_) + " has no rule " +
                      detail::in_quotes(rule) + "; it has " + list);
  }
  for (Pass& pass : passes_) {
    std::replace(pass.names.begin(), pass.names.end(), rule, std::string_view());
  }
  return *this;
}

QFUSE_INLINE std::vector<std::string> Target::rule_names() const {
  std::vector<std::string> names;
  for (const Pass& pass : passes_) {
    for (const std::string_view name : pass.names) {
      if (!name.empty()) {
        names.emplace_back(name);
      }
    }
  }
  return names;
}

} // namespace qfuse
