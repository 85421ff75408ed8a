// The command's verbs. Each adds itself to the parser, with its options and what it does.
#pragma once

#include "console.hpp"

#include "qfuse/qfuse.hpp"

#include <CLI/CLI.hpp>

namespace qfuse::cli {

void add_quantize(CLI::App& app, Console& console);
void add_explain(CLI::App& app, Console& console);
void add_calibrate(CLI::App& app, Console& console);
void add_compare(CLI::App& app, Console& console);
void add_simplify(CLI::App& app, Console& console);
void add_lower(CLI::App& app, Console& console);
void add_autotune(CLI::App& app, Console& console);

} // namespace qfuse::cli
