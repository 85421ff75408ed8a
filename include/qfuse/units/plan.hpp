// The definitions of placement, and the rules that every target starts from.
#pragma once

#include "qfuse/plan/option_checks-inl.hpp"
#include "qfuse/plan/placement-inl.hpp"
#include "qfuse/plan/planner-inl.hpp"
#include "qfuse/plan/scopes-inl.hpp"
#include "qfuse/plan/target-inl.hpp"
#include "qfuse/targets/basic.hpp"

#include <string>

#if defined(QFUSE_IMPLEMENTATION) || defined(QFUSE_SEPARATE_COMPILATION)
template qfuse::Target qfuse::basic_target(std::string, Format);
#endif
