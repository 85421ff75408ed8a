// An operator library for ONNX Runtime with one operator: Twice, of the domain "my".
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <algorithm>

namespace {

struct Kernel {
  static void Compute(OrtKernelContext* raw) { // NOLINT(*-identifier-naming)
    const Ort::KernelContext context(raw);
    const Ort::ConstValue input = context.GetInput(0);
    const auto info = input.GetTensorTypeAndShapeInfo();
    const auto* numbers = input.GetTensorData<float>();
    std::transform(numbers, numbers + info.GetElementCount(),
                   context.GetOutput(0, info.GetShape()).GetTensorMutableData<float>(),
                   [](float number) { return 2 * number; });
  }
};

// NOLINTBEGIN(*-identifier-naming): the runtime chooses these names.
struct Twice : Ort::CustomOpBase<Twice, Kernel> {
  static void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* /*info*/) {
    return new Kernel;
  }
  static const char* GetName() { return "Twice"; }
  static std::size_t GetInputTypeCount() { return 1; }
  static std::size_t GetOutputTypeCount() { return 1; }
  static ONNXTensorElementDataType GetInputType(std::size_t /*port*/) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }
  static ONNXTensorElementDataType GetOutputType(std::size_t port) { return GetInputType(port); }
};

} // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  static const Twice twice;
  static const Ort::CustomOpDomain domain = [] {
    Ort::CustomOpDomain made("my");
    made.Add(&twice);
    return made;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
// NOLINTEND(*-identifier-naming)
