// The definitions of calibration, the pipeline and `quantize`.
#pragma once

#include "qfuse/calibrate/activations-inl.hpp"
#include "qfuse/calibrate/api-inl.hpp"
#include "qfuse/calibrate/distribution-inl.hpp"
#include "qfuse/pipeline/context-inl.hpp"
#include "qfuse/pipeline/context_figures-inl.hpp"
#include "qfuse/pipeline/draft-inl.hpp"
#include "qfuse/pipeline/step-inl.hpp"
#include "qfuse/quantize/counts-inl.hpp"
#include "qfuse/quantize/quantize-inl.hpp"
#include "qfuse/runtime/decoders-inl.hpp"
