// The definitions of `verify` and `overlaps`.
#pragma once

#include "qfuse/verify/overlaps-inl.hpp"
#include "qfuse/verify/verify-inl.hpp"
