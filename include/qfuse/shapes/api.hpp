// Symbolic shapes: what a user calls.
#pragma once

#include "qfuse/model/model.hpp"

namespace qfuse {

/// Finds the dynamic extents that are equal in every run, for `Value::symbolic_extent`, and the
/// static ones that follow. Extents of inputs are equal if the file gives them one name. A new
/// value has no symbols until it replaces one, or this runs again.
template <IsModel M> void infer_symbolic_shapes(M& model);

} // namespace qfuse
