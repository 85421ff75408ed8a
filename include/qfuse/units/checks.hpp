// The definitions of `compare`, `verify` and `checked_rewrite`.
#pragma once

#include "qfuse/measure/comparison-inl.hpp"
#include "qfuse/runtime/checked_rewrite-inl.hpp"
#include "qfuse/runtime/source-inl.hpp"
#include "qfuse/runtime/verify-inl.hpp"
