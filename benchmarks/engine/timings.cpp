// Times planning and rewriting on residual chains.
#include "graphs.hpp"

#include "qfuse/model/names.hpp"
#include "qfuse/qfuse.hpp"

#include <benchmark/benchmark.h>

namespace qfuse::benchmarks {

/// From a loaded model to a plan, the preparation of the model included.
inline void place_for_tensorrt(benchmark::State& state) {
  Model original{residual_chain(static_cast<std::size_t>(state.range(0)))};
  // Loading finds the names of a model unique, and notes it.
  detail::settle_names(original.graph);
  const Target target = tensorrt();
  Placement placed;
  while (state.KeepRunning()) {
    state.PauseTiming();
    placed = {};
    Model model = original;
    state.ResumeTiming();
    placed = place(std::move(model), target);
  }
  state.counters["decided"] = static_cast<double>(placed.plan.nodes.size());
}

inline void fuse_conv_relu(benchmark::State& state) {
  using namespace pattern;
  const auto fuse =
      rule<"fuse", chain<as<"conv", op<"Conv">>, op<"Relu">>>([](const auto& match, Editor& edit) {
        edit.fuse(match, "com.microsoft::FusedConv", match["conv"_c].inputs());
      });
  const Graph original = residual_chain(10'000);
  Graph graph;
  while (state.KeepRunning()) {
    state.PauseTiming();
    graph = original;
    state.ResumeTiming();
    state.counters["rewrites"] = static_cast<double>(rewrite(graph, fuse).total());
  }
}

/// A user's graph whose vertices are nothing but their operators.
struct OpVertices {
  static Op op(Op vertex) { return vertex; }
  static Op vertex(Node node) { return node.op(); }
  static EdgePorts ports(EdgePorts edge) { return edge; }
  static EdgePorts edge(EdgePorts ports) { return ports; }
};

inline void fuse_in_place(benchmark::State& state) {
  using namespace pattern;
  using Ir =
      boost::adjacency_list<boost::listS, boost::listS, boost::bidirectionalS, Op, EdgePorts>;
  using copies = through<op<"Identity">>;
  using block = chain<as<"conv", op<"Conv">>, copies, op<"BatchNormalization">, copies, op<"Relu">,
                      copies, op<"MaxPool">>;
  Ir ir;
  while (state.KeepRunning()) {
    state.PauseTiming();
    ir.clear();
    for (auto last = add_vertex(Op{}, ir); std::cmp_less(num_vertices(ir), state.range(0));) {
      for (const Op next :
           std::to_array<Op>({"Conv", "BatchNormalization", "Identity", "Relu", "MaxPool"})) {
        const auto added = add_vertex(next, ir);
        add_edge(std::exchange(last, added), added, ir);
      }
    }
    state.ResumeTiming();
    state.counters["rewrites"] = static_cast<double>(
        rewrite(ir, OpVertices{}, rule<"block", block, op<"npu::Block", inputs_of<"conv">>>)
            .total());
  }
}

BENCHMARK(fuse_in_place)
    ->RangeMultiplier(10)
    ->Range(1'000, 1'000'000)
    ->Unit(benchmark::kMillisecond);
BENCHMARK(place_for_tensorrt)
    ->RangeMultiplier(10)
    ->Range(10'000, 1'000'000)
    ->Unit(benchmark::kMillisecond);
BENCHMARK(fuse_conv_relu)->Unit(benchmark::kMillisecond);

} // namespace qfuse::benchmarks

BENCHMARK_MAIN();
