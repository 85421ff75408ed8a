// Work whose instructions callgrind counts: patterns beside hand-written matchers, and a pass that
// matches nothing with 50 rules beside one. instructions.py runs it and prints the table.
#include "graphs.hpp"
#include "matchers.hpp"

#include <valgrind/callgrind.h>

#include <array>
#include <iostream>
#include <string>
#include <utility>

namespace qfuse::benchmarks {

template <std::invocable Work> auto counted(const std::string& name, const Work& work) {
  CALLGRIND_ZERO_STATS;
  const auto result = work();
  CALLGRIND_DUMP_STATS_AT(name.c_str());
  return result;
}

/// Both kinds of matcher are inlined whole, so that neither loses to the size of this unit.
template <std::uint32_t (*Matcher)(Node)>
[[gnu::noinline, gnu::flatten]] std::uint64_t scan(const std::vector<Node>& nodes) {
  std::uint64_t sum = 0;
  for (const Node node : nodes) {
    sum += Matcher(node);
  }
  return sum;
}

template <Pattern P, std::uint32_t (*ByHand)(Node)>
bool compare(const std::string& name, const std::vector<Node>& nodes) {
  const auto found = counted(name + ":subject", [&] { return scan<by_pattern<P>>(nodes); });
  return found != 0 && found == counted(name + ":baseline", [&] { return scan<ByHand>(nodes); });
}

/// Rule N looks for standard operator 4N after a Det, so the roots are spread over ONNX, and some
/// are in the graph.
template <std::size_t N> struct SpelledOp {
  static constexpr std::string_view name = detail::standard_ops[N * 4 + 3];
  static constexpr auto text = []<std::size_t... I>(std::index_sequence<I...>) {
    constexpr char letters[] = {name[I]..., '\0'}; // NOLINT(modernize-avoid-c-arrays)
    return detail::FixedString(letters);
  }(std::make_index_sequence<name.size()>{});
};

template <std::size_t... N>
std::size_t idle_pass(Graph& graph, std::index_sequence<N...> /*rules*/) {
  const auto drop = [](const auto& match, Editor& edit) { edit.bypass(match.root()); };
  return rewrite(graph, rules(rule<"idle", chain<op<"Det">, op<SpelledOp<N>::text>>>(drop)...))
      .total();
}

inline bool count_all() {
  Graph graph = mixed_graph(100'000);
  const std::vector<Node> nodes = graph.nodes();
  return compare<conv_relu, conv_relu_by_hand>("Conv and Relu", nodes) &&
         compare<backbone, backbone_by_hand>("backbone with wildcard", nodes) &&
         compare<silu, silu_by_hand>("SiLU diamond", nodes) &&
         compare<gelu, gelu_by_hand>("GELU", nodes) &&
         compare<residual, residual_by_hand>("residual block", nodes) &&
         counted("50 rules against 1:subject",
                 [&] { return idle_pass(graph, std::make_index_sequence<50>{}); }) == 0 &&
         counted("50 rules against 1:baseline",
                 [&] { return idle_pass(graph, std::make_index_sequence<1>{}); }) == 0;
}

} // namespace qfuse::benchmarks

int main() {
  if (!qfuse::benchmarks::count_all()) {
    std::cerr << "a pattern and its hand-written matcher disagree\n";
    return 1;
  }
}
