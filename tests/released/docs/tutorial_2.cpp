#include <qfuse/qfuse.hpp>

using namespace qfuse;
using namespace qfuse::pattern;

// x * Sigmoid(x) = QuickGelu(x) with alpha 1
constexpr auto silu = rule<"silu", op<"Mul", either_order<as<"x">, op<"Sigmoid", as<"x">>>>>(
    [](const auto& match, Editor& edit) {
      edit.fuse(match, "com.microsoft::QuickGelu", {match["x"_c]}, {{"alpha", 1.0}});
    });

// -(-x) = x
constexpr auto double_negation = rule<"double-negation", op<"Neg", op<"Neg", as<"x">>>>(
    [](const auto& match, Editor& edit) { edit.replace(match.root(), match["x"_c]); });

std::size_t tidy(Model& model) { return rewrite(model.graph, rules(silu, double_negation)).total(); }
