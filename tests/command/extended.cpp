// The command with a user's own targets and pass.
#include <qfuse/command/command.hpp>

#include <chrono>
#include <thread>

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

constexpr auto drop_relu = rule<"drop-relu", op<"Relu">>(
    [](const auto& match, Editor& edit) { edit.bypass(match.root()); });

} // namespace extended_command

int main(int argc, char** argv) {
  using namespace extended_command;
  return Command("npu")
      .add_target(convs_only("small", {}))
      .add_target(convs_only("dla", {.float_weights = true}))
      .add_pass("own-pass", [](Model& model) { return rewrite(model.graph, fuse); })
      .add_pass("wrong-pass", [](Model& model) { return rewrite(model.graph, drop_relu); })
      .add_pass("stuck",
                [](Model& /*model*/) {
                  std::this_thread::sleep_for(std::chrono::hours(1));
                  return RewriteReport();
                })
      .run(argc, argv);
}
