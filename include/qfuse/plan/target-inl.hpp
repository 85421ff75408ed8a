// The definitions for target.hpp.
#pragma once

#include "qfuse/plan/target.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {

QFUSE_INLINE Target& Target::remove(std::string_view rule) { return substitute(rule, {}); }

/// Of several rules with one name, the first gets the replacements.
QFUSE_INLINE void Target::substitute(std::vector<Slot>& slots, std::string_view rule,
                                     std::vector<Slot>& with) {
  for (Slot& slot : slots) {
    if (slot.name == rule) {
      slot = {.name = {}, .replacements = std::exchange(with, {})};
    } else {
      substitute(slot.replacements, rule, with);
    }
  }
}

QFUSE_INLINE Target& Target::substitute(std::string_view rule, std::vector<Slot> with) {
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
    substitute(pass.slots, rule, with);
  }
  return *this;
}

QFUSE_INLINE void Target::list_names(const std::vector<Slot>& slots,
                                     std::vector<std::string>& names) {
  for (const Slot& slot : slots) {
    if (!slot.name.empty() && (names.empty() || names.back() != slot.name)) {
      names.emplace_back(slot.name);
    }
    list_names(slot.replacements, names);
  }
}

QFUSE_INLINE std::vector<std::string> Target::rule_names() const {
  std::vector<std::string> names;
  for (const Pass& pass : passes_) {
    list_names(pass.slots, names);
  }
  return names;
}

} // namespace qfuse
