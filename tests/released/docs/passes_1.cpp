#include <qfuse/qfuse.hpp>

#include <iostream>

int main() {
  qfuse::Model model = qfuse::load("model.quant.onnx");
  const qfuse::LowerReport report = qfuse::lower(model, {.channels_last = true});
  for (const auto& node : report.left_in_float) {
    std::cout << node.op << ' ' << node.name << ": " << node.reason << '\n';
  }
  const qfuse::RewriteReport tidied = qfuse::simplify(model, {.passes = {qfuse::Pass::drop_no_ops}});
  std::cout << tidied.count("drop-identity") << " Identity nodes dropped\n";
  qfuse::save(model, "integer.onnx");
}
