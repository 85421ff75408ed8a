#include <qfuse/qfuse.hpp>

#include <iostream>

using namespace qfuse::pattern;

using conv_relu = chain<as<"conv", op<"Conv">>, op<"Relu">>;

// It does not fire where something else reads the Conv.
constexpr auto fuse = qfuse::rule<"conv-relu", conv_relu>([](auto& match, qfuse::Editor& edit) {
  const qfuse::Node conv = match["conv"_c];
  const auto fused = edit.fuse(match, "com.microsoft::FusedConv", conv.inputs(), conv.attributes());
  edit.set_attribute(fused, {"activation", "Relu"});
});

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cout << "usage: fuse MODEL OUT\n";
    return 0;
  }
  qfuse::Model model = qfuse::load(argv[1]);
  qfuse::simplify(model);
  std::cout << qfuse::rewrite(model.graph, fuse).total() << " fused\n";
  qfuse::save(model, argv[2]);
}
