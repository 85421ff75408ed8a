// The command with a user's own targets and pass.
#include <qfuse/command/command.hpp>

namespace extended_command {

using namespace qfuse;
using namespace qfuse::pattern;

inline Target convs_only(const std::string& name, Format format) {
  Target target = basic_target(name, format);
  target.add(Stage::place, rule<"own-conv", op<"Conv">>([](const auto& match, Planner& plan) {
               return plan.quantize(match.root());
             }));
  return target;
}

constexpr auto fuse = rule<"own-fusion", chain<as<"conv", op<"Conv">>, op<"Relu">>>(
    [](const auto& match, Editor& edit) {
      const Node conv = match["conv"_c];
      const Node fused =
          edit.fuse(match, "com.microsoft::FusedConv", conv.inputs(), conv.attributes());
      edit.set_attribute(fused, {"activation", "Relu"});
    });

} // namespace extended_command

int main(int argc, char** argv) {
  using namespace extended_command;
  return Command("npu")
      .add_target(convs_only("small", {}))
      .add_target(convs_only("dla", {.float_weights = true}))
      .add_pass("own-pass", [](Model& model) { return rewrite(model.graph, fuse); })
      .run(argc, argv);
}
