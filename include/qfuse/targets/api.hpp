// The built-in targets: what a user calls.
#pragma once

#include "qfuse/plan/target.hpp"
#include "qfuse/targets/groups.hpp"
#include "qfuse/targets/partitions.hpp"

#include <array>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace qfuse {

/// A target that quantizes nothing yet, but knows the copy operators and leaves alone shape
/// arithmetic, masks, and what is quantized already. New targets start here.
template <std::same_as<Target> T = Target> T basic_target(std::string name, Format format = {});

/// uint8 activations, with Q/DQ in the groups that ONNX Runtime fuses into integer kernels. The
/// result is right with default session options, on processors without VNNI too.
template <std::same_as<Target> T = Target> T onnxruntime_cpu();

/// The classes of processor whose integer kernels differ most. Arm is taken to be like `vnni`.
enum class Cpu : std::uint8_t { avx2, vnni };

Cpu this_cpu();

/// `onnxruntime_cpu()` has those for `this_cpu()`.
Ladders onnxruntime_ladders(Cpu cpu);

/// Symmetric int8, with Q/DQ where TensorRT's builder can fuse around it.
template <std::same_as<Target> T = Target> T tensorrt();

/// NVIDIA's Deep Learning Accelerator, which needs a scale for every tensor.
template <std::same_as<Target> T = Target> T dla();

/// The versions of Qualcomm's NPU, the Hexagon Tensor Processor.
inline constexpr std::array htp_architectures = {68, 69, 73, 75, 79, 81};
/// That of Snapdragon X and 8 Gen 2.
inline constexpr int default_htp_architecture = 73;

/// Qualcomm's NPU under ONNX Runtime's QNN provider: static shapes, and every operator on uint8 or
/// uint16.
template <std::same_as<Target> T = Target> T qnn(int architecture = default_htp_architecture);

/// "onnxruntime", "tensorrt", "dla" or "qnn".
template <std::same_as<Target> T = Target> T target_named(std::string_view name);

} // namespace qfuse
