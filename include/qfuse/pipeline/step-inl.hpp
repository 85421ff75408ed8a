// The definitions for step.hpp.
#pragma once

#include "qfuse/pipeline/step.hpp"
#include "qfuse/support/linkage.hpp"
#include "qfuse/support/text.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse {
namespace detail {

inline void list_steps(const std::vector<Step>& steps, std::vector<const Step*>& all) {
  for (const Step& step : steps) {
    all.push_back(&step);
    list_steps(step.on_trial, all);
  }
}

inline void substitute_steps(std::vector<Step>& steps, std::string_view name,
                             const std::function<std::vector<Step>(const Step&)>& with) {
  for (Step& step : std::exchange(steps, {})) {
    substitute_steps(step.on_trial, name, with);
    std::ranges::move(step.name == name ? with(step) : std::vector{step},
                      std::back_inserter(steps));
  }
}

} // namespace detail

QFUSE_INLINE Pipeline& Pipeline::add(Step step) {
  steps_.push_back(std::move(step));
  return *this;
}

QFUSE_INLINE Pipeline& Pipeline::insert_before(std::string_view name, const Step& step) {
  return substitute(name, [&](const Step& old) { return std::vector{step, old}; });
}

QFUSE_INLINE Pipeline& Pipeline::insert_after(std::string_view name, const Step& step) {
  return substitute(name, [&](const Step& old) { return std::vector{old, step}; });
}

QFUSE_INLINE Pipeline& Pipeline::replace(std::string_view name, const Step& step) {
  return substitute(name, [&](const Step& /*old*/) { return std::vector{step}; });
}

QFUSE_INLINE Pipeline& Pipeline::remove(std::string_view name) {
  return substitute(name, [](const Step& /*old*/) { return std::vector<Step>(); });
}

QFUSE_INLINE std::vector<std::string> Pipeline::names() const {
  std::vector<const Step*> all;
  detail::list_steps(steps_, all);
  std::vector<std::string> list;
  std::ranges::transform(all, std::back_inserter(list), &Step::name);
  return list;
}

QFUSE_INLINE Pipeline&
Pipeline::substitute(std::string_view name,
                     const std::function<std::vector<Step>(const Step&)>& with) {
  if (const std::vector<std::string> known = names(); std::ranges::count(known, name) == 0) {
    throw OptionError("the pipeline has no step " + detail::in_quotes(name) + "; it has " +
                      (known.empty() ? "none" : detail::joined(known)));
  }
  detail::substitute_steps(steps_, name, with);
  return *this;
}

} // namespace qfuse
