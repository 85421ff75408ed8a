// The definitions of `apply_plan`.
#pragma once

#include "qfuse/emit/half_conversion-inl.hpp"
#include "qfuse/emit/insertion-inl.hpp"
