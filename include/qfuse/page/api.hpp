// Reports as pages: what a user calls. A page is one file, with no script and no link to another.
#pragma once

#include "qfuse/measure/comparison.hpp"
#include "qfuse/quantize/api.hpp"

#include <optional>
#include <string>

namespace qfuse {

/// What `qfuse quantize --report FILE.html` writes. A comparison of the result with its source adds
/// each layer's noise, and the histograms.
std::string to_html(const Summary& summary, const std::optional<Comparison>& comparison = {});

/// The same for `qfuse compare`.
std::string to_html(const Comparison& comparison);

} // namespace qfuse
