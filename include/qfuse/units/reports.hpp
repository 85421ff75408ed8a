// The definitions of tables, pictures, summaries, JSON and pages.
#pragma once

#include "qfuse/measure/comparison_json-inl.hpp"
#include "qfuse/page/page-inl.hpp"
#include "qfuse/plan/explain/decisions-inl.hpp"
#include "qfuse/plan/explain/picture-inl.hpp"
#include "qfuse/quantize/loaders-inl.hpp"
#include "qfuse/quantize/summary-inl.hpp"
#include "qfuse/quantize/summary_json-inl.hpp"
