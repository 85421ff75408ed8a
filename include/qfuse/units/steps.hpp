// The definitions of the built-in steps.
#pragma once

#include "qfuse/steps/calibrate-inl.hpp"
#include "qfuse/steps/cheapest-inl.hpp"
#include "qfuse/steps/climb-inl.hpp"
#include "qfuse/steps/correct_bias-inl.hpp"
#include "qfuse/steps/default_pipeline-inl.hpp"
#include "qfuse/steps/equalize-inl.hpp"
#include "qfuse/steps/fit_weights-inl.hpp"
#include "qfuse/steps/floor-inl.hpp"
#include "qfuse/steps/four_bit_head-inl.hpp"
#include "qfuse/steps/integers_where_faster-inl.hpp"
#include "qfuse/steps/scale_channels-inl.hpp"
#include "qfuse/steps/search_ranges-inl.hpp"
#include "qfuse/steps/size-inl.hpp"
#include "qfuse/steps/smooth_quant-inl.hpp"
