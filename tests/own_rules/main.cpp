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

/// The rules for which it draws no graph.
const std::set<std::string> out_of_reach = {};

class Checks {
public:
  VerifyOptions options;
  std::vector<std::string> only;
  bool lists_unreached = false;
  int failures = 0;

  template <RuleOrSet Rules> void check(const std::string& name, const ModelPass& pass) {
    if (!only.empty() && std::ranges::count(only, name) == 0) {
      return;
    }
    const auto start = std::chrono::steady_clock::now();
    const Verification result = verify_pass<Rules>(pass, OnnxRuntime{}, options);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    bool passes = result.example.empty();
    for (const std::string& part : result.unreached) {
      const bool is_whole = part.ends_with(": all of it");
      passes =
          passes && (!is_whole || out_of_reach.contains(part.substr(6, part.find('\'', 6) - 6)));
    }
    std::cout << name << ": " << forms_of<Rules>().size() << " rules, " << result.graphs
              << " graphs, " << result.unreached.size() << " parts unreached, "
              << fixed(time.count(), 1) << " s\n";
    for (const std::string& part :
         lists_unreached ? result.unreached : std::vector<std::string>()) {
      std::cout << "  " << part << '\n';
    }
    std::cout << (passes ? "" : "FAILED: " + result.message + "\n") << std::flush;
    failures += passes ? 0 : 1;
  }

  template <RuleOrSet Rules> void check(Pass pass) {
    check<Rules>(to_string(pass), [pass](Model& model) { return simplify(model, {{pass}}); });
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
  checks.check<decltype(fusions::normalization_rules<M>())>("normalization", fuse_transformers<M>);
  checks.check<decltype(fusions::rotary_rules<M>())>("rotary", fuse_transformers<M>);
  checks.check<decltype(fusions::attention_rules<M>())>("attention", fuse_transformers<M>);
}

/// Stands for a rule that is made where it is applied.
template <FixedString Name, Pattern P> using named = decltype(rule<Name, P>);

inline void check_workarounds(Checks& checks) {
  using M = Model;
  using namespace onnxruntime_rewrites;
  checks.check<decltype(product_guards<M>())>("products", guard_products<M>);
  checks.check<decltype(power_guards<M>())>("powers", guard_powers<M>);
  checks.check<decltype(every_axis_rules<M>())>("every-axis", spell_out_axes<M>);
  checks.check<decltype(gate_rules<M>())>(
      "gates", [](Model& model) { return rewrite(model.graph, gate_rules<M>()); });
  checks.check<decltype(einsum_rule)>(
      "einsum", [](Model& model) { return rewrite(model.graph, einsum_rule); });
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
    checks.check<named<"raise", changing>>("opset-" + std::to_string(opset), [opset](Model& model) {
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
  check_workarounds(checks);
  check_opsets(checks);
  return checks.failures == 0 ? 0 : 1;
}
