#include "prebuilt.hpp"

namespace qfuse {

template Target basic_target<Target>(std::string, Format);
template Target tensorrt<Target>();
template Target dla<Target>();
template Target onnxruntime_cpu<Target>();

template Calibrated detail::refine<Model>(const Workbench&, const Model&, const Target&,
                                          const QuantizeOptions&);

} // namespace qfuse
