// The whole command for the target of npu.hpp, as in: npu explain model.onnx
#include "npu.hpp"

#include <qfuse/command/command.hpp>

int main(int argc, char** argv) {
  return qfuse::Command("npu").add_target(npu::target()).run(argc, argv);
}
