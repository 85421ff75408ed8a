// The definitions of `compare` and `checked_rewrite`.
#pragma once

#include "qfuse/measure/comparison-inl.hpp"
#include "qfuse/runtime/checked_rewrite-inl.hpp"
#include "qfuse/runtime/source-inl.hpp"
