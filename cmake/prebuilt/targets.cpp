#include "prebuilt.hpp"

namespace qfuse {

template Target basic_target<Target>(std::string, Format);
template Target tensorrt<Target>();
template Target dla<Target>();
template Target onnxruntime_cpu<Target>();

} // namespace qfuse
