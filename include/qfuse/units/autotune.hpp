// The definitions of `autotune`.
#pragma once

#include "qfuse/autotune/api-inl.hpp"
#include "qfuse/autotune/autotune-inl.hpp"
