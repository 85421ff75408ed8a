// Models on their way to ONNX Runtime and back. It needs none of that runtime's headers.
#pragma once

#include "qfuse/model/files/save.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace qfuse::detail {

/// A model without the main graph's large weights, which the runtime takes by reference as external
/// initializers. That saves two copies of each, and lifts the limit of 2 GB.
struct LentModel {
  std::string bytes;
  std::vector<std::string> names;
  std::vector<Tensor> weights;

  LentModel(const Model& model, bool (*can_lend)(ElementType)) {
    Exporter exported = export_model(model);
    // The runtime drops a weight that nothing reads, and then fails to find it.
    std::unordered_set<const Tensor*> unread;
    for (std::size_t id = 0; id < model.graph.id_limit(); ++id) {
      if (const Value value = model.graph[static_cast<ValueId>(id)]; value.use_count() == 0) {
        unread.insert(value.constant());
      }
    }
    std::unordered_set<const onnx::TensorProto*> outermost;
    for (const auto& initializer : exported.proto.graph().initializer()) {
      outermost.insert(&initializer);
    }
    std::erase_if(exported.pending, [&](const PendingData& data) {
      if (!outermost.contains(data.proto) || unread.contains(data.tensor) ||
          data.tensor->bytes().size() < 1U << 14U || !can_lend(data.tensor->element_type())) {
        return false;
      }
      data.proto->set_data_location(onnx::TensorProto::EXTERNAL);
      auto& place = *data.proto->add_external_data();
      place.set_key("location");
      place.set_value("lent");
      names.push_back(data.proto->name());
      weights.push_back(*data.tensor);
      return true;
    });
    bytes = Encoding(exported).bytes();
  }
};

inline std::size_t count_integer_kernels(const onnx::GraphProto& graph) {
  constexpr std::array<std::string_view, 9> kernels = {
      "QLinearConv",           "ConvInteger",          "QLinearMatMul",
      "MatMulInteger",         "MatMulIntegerToFloat", "QGemm",
      "DynamicQuantizeMatMul", "MatMulNBits",          "DynamicQuantizeLSTM"};
  std::size_t count = 0;
  for (const auto& node : graph.node()) {
    count += static_cast<std::size_t>(std::count(kernels.begin(), kernels.end(), node.op_type()));
    for (const auto& attribute : node.attribute()) {
      count += attribute.has_g() ? count_integer_kernels(attribute.g()) : 0;
    }
  }
  return count;
}

/// The runtime shows its fused graph only by saving it, which `save_fused` has it do.
inline std::size_t
count_integer_kernels(const std::function<void(const std::filesystem::path&)>& save_fused) {
  const TemporaryFolder folder;
  const std::filesystem::path fused = folder.path() / "fused.onnx";
  save_fused(fused);
  return count_integer_kernels(
      parsed<onnx::ModelProto>(std::string(MappedFile(fused).text())).graph());
}

} // namespace qfuse::detail
