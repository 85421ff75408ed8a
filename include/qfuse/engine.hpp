// Graphs, patterns, rules and the rewriter. It needs only Boost's headers.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/rewrite/in_place.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/support/version.hpp"

#include "qfuse/support/compiler_end.hpp"
