// qfuse-own-rules: takes the built-in exact rules through `verify`, each as its pass applies it.
#include "qfuse/adapters/onnxruntime.hpp"
#include "qfuse/fusions/transformers.hpp"
#include "qfuse/qfuse.hpp"
#include "qfuse/simplify/simplify.hpp"
#include "qfuse/targets/onnxruntime/prepare.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <set>
#include <string>
#include <vector>

namespace qfuse::testing::own_rules {

using namespace pattern;
using namespace detail;

/// It draws no body, no node that nothing reads, and so no graph for these.
const std::set<std::string> out_of_reach = {"fold-if", "drop-dead-node"};

/// The actions of these look beyond their patterns. They are drawn from examples.
const std::set<std::string> by_example = {
    "merge-nodes",        "share-list",        "merge-concats",
    "share-transpose",    "cancel-transposes", "matmul-to-gemm",
    "flax-layer-norm",    "keras-layer-norm",  "rotary",
    "rotary-interleaved", "fence-transpose"};

class Checks {
public:
  VerifyOptions options;
  std::vector<std::string> only;
  bool lists_unreached = false;
  int failures = 0;

  template <RuleOrSet Rules>
  void check(const std::string& name, const ModelPass& pass, bool is_example = false) {
    if (!only.empty() && std::ranges::count(only, name) == 0) {
      return;
    }
    std::vector<RuleForm> forms = forms_of<Rules>();
    std::erase_if(forms, [&](const RuleForm& rule) {
      const std::string own(rule.name);
      return !is_example && (out_of_reach.contains(own) || by_example.contains(own));
    });
    const auto start = std::chrono::steady_clock::now();
    const Verification result = verify_forms(pass, forms, OnnxRuntime{}, options);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::cout << name << ": " << forms.size() << " rules, " << result.graphs << " graphs, "
              << result.unreached.size() << " parts unreached, " << fixed(time.count(), 1)
              << " s\n";
    for (const std::string& part :
         lists_unreached ? result.unreached : std::vector<std::string>()) {
      std::cout << "  " << part << '\n';
    }
    std::cout << (result ? "" : "FAILED: " + result.message + "\n") << std::flush;
    failures += result ? 0 : 1;
  }

  template <RuleOrSet Rules> void check(Pass pass) {
    check<Rules>(to_string(pass), only_this(pass));
  }

  template <FixedString Name, Pattern Example> void check_example(const ModelPass& pass) {
    check<decltype(rule<Name, Example>)>(std::string(Name.view()), pass, true);
  }

  static ModelPass only_this(Pass pass) {
    return [pass](Model& model) { return simplify(model, {{pass}}); };
  }
};

/// Only the types of the rule sets are needed, so their arguments are never made.
template <class T>
  requires std::is_class_v<T>
T& some();

inline void check_simplifying(Checks& checks) {
  using symbolic::Analysis;
  using M = Model;
  checks.check<decltype(rules(folding::rule_set<M>(some<folding::Folder>()),
                              computed_reshape_rule<M>()))>(Pass::fold_constants);
  checks.check<decltype(table_rules<M>(some<folding::Folder>()))>(Pass::fold_tables);
  checks.check<decltype(no_ops::rule_set<M>())>(Pass::drop_no_ops);
  checks.check<decltype(duplicates::merging_rule<M>(some<duplicates::Firsts>()))>(
      Pass::merge_duplicates);
  checks.check<decltype(rules(shapes::rule_set<M>(some<Analysis>()),
                              shapes::sharing_rule<M>(some<shapes::ListSharer>())))>(
      Pass::fold_shapes);
  checks.check<decltype(reshapes::rule_set<M>(some<Analysis>()))>(Pass::merge_reshapes);
  checks.check<decltype(slices::rule_set<M>())>(Pass::merge_slices);
  checks.check<decltype(padding::folding_rule)>(Pass::fold_pads);
  checks.check<decltype(affine::batch_norm_rule<affine::biased_layer>)>(Pass::fold_batch_norm);
  checks.check<decltype(rules(affine::rule_set<M>(), layer_folds::rule_set<M>()))>(
      Pass::fold_into_layers);
  checks.check<decltype(algebra::rule_set<M>())>(Pass::merge_arithmetic);
  checks.check<decltype(rules(layout::merging_rules<M>(),
                              layout::cancelling_rule<M>(some<layout::Canceller>())))>(
      Pass::cancel_transposes);
  checks.check<decltype(gemms::converting_rule<M>(some<Analysis>()))>(Pass::matmul_to_gemm);
  checks.check<decltype(pooling::rule_set<M>())>(Pass::pool_to_reduce);
}

inline void check_fusions(Checks& checks) {
  using M = Model;
  checks.check<decltype(fusions::reshape_rules<M>())>("reshapes", fuse_transformers<M>);
  checks.check<decltype(fusions::gelu_rules<M>())>("gelu", fuse_transformers<M>);
  checks.check<decltype(rules(fusions::normalization_rules<M>(), fusions::skip_rule<M>()))>(
      "normalization", fuse_transformers<M>);
  checks.check<decltype(fusions::rotary_rules<M>())>("rotary", fuse_transformers<M>);
  checks.check<decltype(fusions::attention_rules<M>())>("attention", fuse_transformers<M>);
}

using x = as<"x">;
using fusions::plus;
using fusions::times;

inline void check_simplifying_examples(Checks& checks) {
  const auto only = Checks::only_this;
  using unary = op<"Neg|Softmax|Transpose|ReduceMax|Cast|LeakyRelu", x>;
  checks.check_example<"merge-nodes", op<"Sub", unary, unary>>(only(Pass::merge_duplicates));
  using extents = op<"Concat", op<"Shape", x>, op<"Shape", op<"Relu", x>>>;
  checks.check_example<"share-list", extents>(only(Pass::fold_shapes));
  checks.check_example<"merge-concats", op<"Concat", some_input<op<"Concat">>>>(
      only(Pass::merge_slices));
  using turned = op<"Transpose", x>;
  checks.check_example<"share-transpose", op<"Add", op<"Relu", turned>, turned>>(
      only(Pass::cancel_transposes));
  using between =
      op<"Relu|Add|Mul|Concat|Softmax|ReduceMean|ReduceSum|Pad|Slice|Split|Clip|Where|PRelu|Gather|"
         "ArgMax|Tile|Squeeze|Unsqueeze|Resize|QuantizeLinear">;
  using sandwich = chain<op<"Transpose", rank<2, 4>>, repeat<1, 2, between>, op<"Transpose">>;
  checks.check_example<"cancel-transposes", sandwich>(only(Pass::cancel_transposes));
  using layer = all_of<gemms::reshaped_layer,
                       input<0, op<"Add", op<"MatMul", op<"Reshape|Unsqueeze">, any>, any>>>;
  checks.check_example<"matmul-to-gemm", layer>(only(Pass::matmul_to_gemm));
}

template <std::int64_t Start, std::int64_t End, std::int64_t Step>
using cut = op<"Slice", x, constant_list<Start>, constant_list<End>, constant_list<-1>,
               constant_list<Step>>;

inline void check_fusion_examples(Checks& checks) {
  using mean = as<"mean", fusions::over_last_axis<"ReduceMean", x>>;
  using variance = fusions::over_last_axis<"ReduceMean", op<"Pow", op<"Sub", x, mean>, splat<2>>>;
  using inverse = op<"Reciprocal", op<"Sqrt", op<"Add", variance, splat<1e-5>>>>;
  using k = as<"k", one_of<inverse, times<inverse, all_of<constant, rank<1>>>>>;
  checks.check_example<"flax-layer-norm", times<op<"Sub", x, mean>, k>>(fuse_transformers<Model>);
  using shift = op<"Sub", all_of<constant, rank<1>>, times<mean, k>>;
  checks.check_example<"keras-layer-norm", plus<times<x, k>, shift>>(fuse_transformers<Model>);

  using heads = as<"x", shape<dynamic, dynamic, "tokens", 4>>;
  using half = as<"half", shape<"tokens", 2>>;
  using angles = as<"angles", op<"Concat", half, half, attribute<"axis", -1>>>;
  using halves = op<"Concat", op<"Neg", cut<2, 4, 1>>, cut<0, 2, 1>, attribute<"axis", -1>>;
  using rotation = op<"Add", op<"Mul", heads, op<"Cos", angles>>, times<halves, op<"Sin", angles>>>;
  checks.check_example<"rotary", rotation>(fuse_transformers<Model>);

  using pairs = op<"Reshape",
                   op<"Concat", fusions::column<op<"Neg", cut<1, 4, 2>>>,
                      fusions::column<cut<0, 4, 2>>, attribute<"axis", -1>>,
                   constant_list<0, 0, 0, 4>>;
  using interleaved = op<"Add", op<"Mul", heads, constant_list<1.0, 1.0, 0.5, 0.5>>,
                         times<pairs, constant_list<0.0, 0.0, 0.8, 0.8>>>;
  checks.check_example<"rotary-interleaved", interleaved>(fuse_transformers<Model>);
}

inline void check_workarounds(Checks& checks) {
  using M = Model;
  using namespace onnxruntime_rewrites;
  checks.check<decltype(product_guards<M>())>("products", guard_products<M>);
  using turned = op<"Transpose", shape<2, dynamic, 3>, attribute<"perm", ints<0, 2, 1>>>;
  checks.check_example<"fence-transpose", op<"MatMul", shape<dynamic, 3>, turned>>(
      guard_products<M>);
  checks.check<decltype(power_guards<M>())>("powers", guard_powers<M>);
  checks.check<decltype(every_axis_rules<M>())>("every-axis", spell_out_axes<M>);
  checks.check<decltype(gate_rules<M>())>(
      "gates", [](Model& model) { return rewrite(model.graph, gate_rules<M>()); });
  // The runtime broadcasts a summed axis of one element, which onnx does not allow.
  using sums_three = op<"Einsum", one_of<shape<dynamic, 3>, shape<dynamic, dynamic, 3>>, constant>;
  checks.check_example<"einsum", sums_three>(
      [](Model& model) { return rewrite(model.graph, einsum_rule); });
}

/// The lowerings that only move integers. The others may be a step off, and so are not exact.
inline void check_lowerings(Checks& checks) {
  const ModelPass lowering = [](Model& model) {
    lower(model);
    return RewriteReport();
  };
  using scale = as<"scale", all_of<constant, rank<0>>>;
  using zero = as<"zero", constant>;
  using dequantized = op<"DequantizeLinear", any, scale, zero>;
  checks.check_example<"drop-round-trip", op<"QuantizeLinear", dequantized, scale, zero>>(lowering);
  checks.check_example<"lower-shape", op<"Shape|Size", dequantized>>(lowering);
  checks.check_example<"lower-movement",
                       op<"QuantizeLinear", chain<dequantized, selection_op>, scale, zero>>(
      lowering);
  checks.check_example<"lower-clamp",
                       op<"QuantizeLinear", chain<dequantized, op<"Relu|Clip">>, scale, zero>>(
      lowering);
  checks
      .check_example<"lower-pad", op<"QuantizeLinear", chain<dequantized, op<"Pad">>, scale, zero>>(
          lowering);
}

/// Each step of raising an opset is a rule for one operator.
inline void check_opsets(Checks& checks) {
  using changing =
      op<"Slice|TopK|Dropout|Clip|Pad|Upsample|Resize|Scatter|Softmax|LogSoftmax|Hardmax|Squeeze|"
         "Unsqueeze|"
         "Split|AveragePool|BatchNormalization|ReduceSum|ReduceL1|ReduceL2|ReduceLogSum|"
         "ReduceLogSumExp|"
         "ReduceMax|ReduceMean|ReduceMin|ReduceProd|ReduceSumSquare|GroupNormalization">;
  for (const std::int64_t opset : {11, 13, 21}) {
    checks.check<decltype(rule<"raise", changing>)>(
        "opset-" + std::to_string(opset), [opset](Model& model) {
          if (model.graph.opset() >= opset || opset_limit(model).opset < opset) {
            return RewriteReport();
          }
          raise_opset(model, opset);
          return RewriteReport{{{"raise", 1}}};
        });
  }
}

} // namespace qfuse::testing::own_rules

int main(int argc, char** argv) {
  using namespace qfuse::testing::own_rules;
  Checks checks;
  CLI::App app("Takes the built-in exact rules through verify");
  app.add_option("passes", checks.only, "Only these");
  app.add_option("--graphs", checks.options.draw.graphs, "How many graphs for each rule");
  app.add_option("--seed", checks.options.draw.seed, "The seed");
  app.add_flag("--unreached", checks.lists_unreached, "List the parts that no graph had");
  CLI11_PARSE(app, argc, argv);
  check_simplifying(checks);
  check_fusions(checks);
  check_simplifying_examples(checks);
  check_fusion_examples(checks);
  check_workarounds(checks);
  check_lowerings(checks);
  check_opsets(checks);
  return checks.failures == 0 ? 0 : 1;
}
