// The definitions of loading, saving and local functions.
#pragma once

#include "qfuse/model/api-inl.hpp"
#include "qfuse/model/files/output-inl.hpp"
#include "qfuse/model/files/text-inl.hpp"
#include "qfuse/model/functions/functions-inl.hpp"
#include "qfuse/model/onnx-inl.hpp"
#include "qfuse/model/opsets/kernel_gaps-inl.hpp"
