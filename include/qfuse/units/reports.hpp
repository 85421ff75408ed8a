// The definitions of tables, pictures, summaries and JSON.
#pragma once

#include "qfuse/measure/comparison_json-inl.hpp"
#include "qfuse/plan/explain-inl.hpp"
#include "qfuse/plan/picture-inl.hpp"
#include "qfuse/quantize/summary-inl.hpp"
#include "qfuse/quantize/summary_json-inl.hpp"
