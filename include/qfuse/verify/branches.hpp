// The places at which a pattern offers a choice, so that a search can say which it never reached.
#pragma once

#include "qfuse/verify/form.hpp"

#include <cstddef>
#include <set>
#include <string>
#include <vector>

namespace qfuse::detail::drawing {

/// Each is named by the words for it, so a sub-pattern that stands twice counts once.
using Branches = std::set<std::string>;

inline std::vector<std::string> ops_in(std::string_view names) {
  std::vector<std::string> ops;
  for_each_name(names, [&](std::string_view name) { ops.emplace_back(name); });
  return ops;
}

/// As in "Add(x, 1)", down to `depth` operators.
inline std::string to_text(const Form& form, int depth = 3) {
  using enum Form::Kind;
  std::string inner;
  for (const Form& part : form.parts) {
    const std::string text = depth > 0 ? to_text(part, form.kind == node ? depth - 1 : depth) : "";
    if (!text.empty() || (form.kind == node && !part.is_clause && depth > 0)) {
      append_item(inner, text.empty() ? "_" : text, form.kind == one ? " or " : ", ");
    }
  }
  for (const Literal& literal : form.literals) {
    append_item(inner, literal.to_text());
  }
  switch (form.kind) {
  case node:
    return (form.name.empty() ? "any" : form.name) + (inner.empty() ? "" : "(" + inner + ")");
  case name: return inner.empty() ? form.name : inner;
  case attribute:
  case default_attribute:
  case parameter: return form.name + " = " + inner;
  case absent: return "absent";
  case constant: return "constant";
  case list: return "[" + inner + "]";
  default: return inner;
  }
}

/// How many ways a part offers: its alternatives or operators, two orders, or a step and none.
inline std::size_t way_count(const Form& form) {
  switch (form.kind) {
  case Form::Kind::one: return form.parts.size();
  case Form::Kind::node: return form.name.empty() ? 0 : ops_in(form.name).size();
  case Form::Kind::either_order: return 2;
  case Form::Kind::repeat: return form.numbers[0] == 0 && form.numbers[1] != 0 ? 2 : 0;
  default: return 0;
  }
}

inline std::string branch_name(const Form& form, std::size_t way) {
  switch (form.kind) {
  case Form::Kind::one:
    return "alternative " + std::to_string(way + 1) + " of " + std::to_string(form.parts.size()) +
           ": " + to_text(form.parts[way]);
  case Form::Kind::node: return "the operator " + ops_in(form.name)[way];
  case Form::Kind::either_order:
    return "the operands " + to_text(form, 2) + (way == 0 ? " in order" : " swapped");
  default: return "the step " + to_text(form, 2) + (way == 0 ? " left out" : "");
  }
}

/// Adds those that are not among `reached`, without the ones inside them.
inline void list_unreached(const Form& form, const Branches& reached, Branches& unreached) {
  const std::size_t ways = way_count(form);
  std::vector<bool> missed(ways);
  for (std::size_t way = 0; ways > 1 && way < ways; ++way) {
    if (const std::string name = branch_name(form, way); !reached.contains(name)) {
      unreached.insert(name);
      missed[way] = true;
    }
  }
  for (std::size_t index = 0; index < form.parts.size(); ++index) {
    const bool is_cut_off = form.kind == Form::Kind::one
                                ? missed[index]
                                : form.kind == Form::Kind::repeat && ways != 0 && missed[1];
    if (!is_cut_off) {
      list_unreached(form.parts[index], reached, unreached);
    }
  }
}

} // namespace qfuse::detail::drawing
