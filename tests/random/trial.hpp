// Takes one graph through the library calls behind every verb and target.
#pragma once

#include "qfuse/adapters/onnxruntime.hpp"
#include "qfuse/qfuse.hpp"
#include "qfuse/targets/onnxruntime/workarounds/as_defined.hpp"
#include "random/dice.hpp"
#include "random/generator.hpp"
#include "random/judge.hpp"
#include "random/ledger.hpp"

#include <algorithm>
#include <concepts>
#include <functional>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace qfuse::testing::random_graphs {

class Trial {
public:
  Trial(unsigned seed, Specimen specimen, Ledger& ledger)
      : dice_(~seed), specimen_(std::move(specimen)), ledger_(&ledger) {}

  /// Throws unless the float model is valid, and gives the same finite results optimized and as
  /// written.
  void admit() {
    require_valid(specimen_.model);
    original_.emplace(specimen_.model, specimen_.feeds);
    exact_ =
        uses_float16(specimen_.model.graph()) ? Tolerance{45, 1e-3F, 6} : Tolerance{90, 1e-6F, 6};
    original_->require_same(specimen_.model, Mode::optimized, exact_);
    if (!std::all_of(original_->outputs().begin(), original_->outputs().end(), is_finite)) {
      throw std::runtime_error("an output is not finite");
    }
    for (const Output& output : original_->outputs()) {
      if (std::ranges::count(output.numbers, std::numeric_limits<float>::lowest()) != 0) {
        throw std::runtime_error("a MaxPool's window lies wholly in its padding");
      }
    }
    for (const Feed& feed : specimen_.resized) {
      admit_resized(feed);
    }
  }

  void run_simplifying() {
    step("load", [&] { model_ = parse(specimen_.model.SerializeAsString()); });
    if (!model_) {
      return;
    }
    std::vector<Pass> passes = SimplifyOptions().passes;
    passes.push_back(Pass::pool_to_reduce);
    step("simplify", [&] { simplify_with(passes); });
    step("simplify --passes all", [&] { simplify_with(all_passes()); });
    // Alone or in another order, each pass meets what the others would have removed.
    passes = all_passes();
    std::reverse(passes.begin(), passes.end());
    step("simplify with all passes reversed", [&] { simplify_with(passes); });
    const Pass one = dice_.pick(passes);
    step("simplify with pass " + std::to_string(static_cast<int>(one)),
         [&] { simplify_with({one}); });
    const bool after_all = dice_.percent(50);
    step(after_all ? "simplify --passes all,fuse-transformers"
                   : "simplify --passes fuse-transformers",
         [&] {
           require_exact(checked(*model_, [&](Model& model) {
             simplify(model, {after_all ? all_passes() : std::vector<Pass>()});
             fuse_transformers(model);
           }));
         });
  }

  void run_quantizing() {
    if (!model_) {
      return;
    }
    step("explain", [&] { explain(); });
    step("quantize from statistics", [&] { quantize_from_statistics(); });
    for (const std::string target : {"onnxruntime", "tensorrt", "dla"}) {
      quantize_and_go_on(target);
    }
    const qfuse::Mode mode = dice_.pick({qfuse::Mode::automatic, qfuse::Mode::dynamic,
                                         qfuse::Mode::int8_weights, qfuse::Mode::int4});
    step("quantize --quantize-mode " + to_string(mode), [&] { quantize_without_samples(mode); });
    if (dice_.percent(10)) {
      const std::string target = dice_.pick({"onnxruntime", "tensorrt"});
      step("autotune for " + target, [&] { tune(target); });
    }
  }

  /// Its results have static shapes, and so another interface.
  void run_for_qnn() {
    const qfuse::Mode mode =
        dice_.pick({qfuse::Mode::automatic, qfuse::Mode::int8, qfuse::Mode::int16});
    step("quantize for qnn in " + to_string(mode), [&] {
      PlanOptions plan{.mode = mode};
      for (const auto& [name, tensor] : specimen_.feeds.front()) {
        plan.shapes[name] = tensor.shape();
      }
      const Model model = parse(specimen_.model.SerializeAsString());
      original_->require_same(written_.emplace(to_proto(place(model, qnn(), plan).model)),
                              Mode::as_written, exact_);
      const Calibrated result = quantize(model, OnnxRuntime(), specimen_.feeds,
                                         {.target = qnn(), .plan = plan, .threads = 1});
      require_valid(written_.emplace(to_proto(result.model)));
      count_check(result.check.value());
      ledger_->totals().layers += result.layers;
      ledger_->totals().quantized_layers += result.quantized_layers;
      Tolerance tolerance = eight_bits;
      tolerance.everywhere = true;
      original_->require_close(Reference(*written_, specimen_.feeds).outputs(), "against float",
                               tolerance);
      const auto lists = summarize(result, qnn()).float_nodes;
      if (lists.empty() || !lists.front().reason.starts_with("on the CPU")) {
        ledger_->keep(specimen_, written_);
      }
    });
  }

private:
  /// An integer kernel may be a step off.
  [[nodiscard]] Tolerance steps() const { return {35, exact_.level, 3}; }
  /// Eight bits cost accuracy, so against float only a ruined output counts.
  static constexpr Tolerance eight_bits{6, 1.0F / 128, 10};
  /// The same for int4 and fp8.
  static constexpr Tolerance few_bits{0, 1.0F / 8, 10};

  static bool uses_float16(const onnx::GraphProto& graph) {
    const auto half = [](const auto& node) {
      return std::any_of(node.attribute().begin(), node.attribute().end(), [](const auto& setting) {
        return (setting.name() == "to" && setting.i() == onnx::TensorProto::FLOAT16) ||
               uses_float16(setting.g());
      });
    };
    return std::any_of(graph.node().begin(), graph.node().end(), half) ||
           (graph.input_size() > 0 &&
            graph.input(0).type().tensor_type().elem_type() == onnx::TensorProto::FLOAT16);
  }

  template <std::invocable Step> void step(const std::string& name, const Step& action) {
    ledger_->begin(name);
    written_.reset();
    try {
      action();
    } catch (const std::exception& error) {
      ledger_->find(error.what());
      ledger_->keep(specimen_, written_);
    }
  }

  /// The model as a file would hold it, which has to be valid and to keep the interface.
  onnx::ModelProto written(const Model& result) {
    if (!written_.emplace().ParseFromString(serialize(result))) {
      throw std::runtime_error("the result does not parse");
    }
    require_valid(*written_);
    require_interface(specimen_.model, *written_);
    return *written_;
  }

  /// Keeps a feed with other extents, unless the model does not work with them.
  void admit_resized(const Feed& feed) {
    try {
      Reference reference(specimen_.model, {feed});
      require_as_defined(specimen_.model, feed);
      reference.require_same(specimen_.model, Mode::optimized, exact_);
      resized_.push_back(std::move(reference));
    } catch (const std::runtime_error&) { // NOLINT(bugprone-empty-catch)
    }
  }

  void require_exact(const Model& result) {
    const onnx::ModelProto proto = written(result);
    original_->require_same(proto, Mode::as_written, exact_);
    original_->require_same(proto, Mode::optimized, exact_);
    for (const Reference& reference : resized_) {
      reference.require_same(proto, Mode::optimized, exact_);
    }
  }

  void simplify_with(const std::vector<Pass>& passes) {
    Model result = *model_;
    simplify(result, {passes});
    require_exact(result);
  }

  /// As the command does it, on drawn feeds.
  Model checked(Model model, const std::function<void(Model&)>& change) {
    const RewriteCheck check = checked_rewrite(model, change, OnnxRuntime(), {.threads = 1});
    ++ledger_->totals().checked;
    if (!check.left_out.empty()) {
      ++ledger_->totals().mended;
      ledger_->note("the check left out " + check.left_out.front().rule + ": " +
                    check.left_out.front().fault);
    }
    return model;
  }

  void count_check(const CheckResult& check) {
    if (check.feeds + check.drawn_feeds == 0) {
      throw std::runtime_error("the result was not checked: " + check.obstacle);
    }
    ++ledger_->totals().checked;
    if (!check.at_fault.empty()) {
      ++ledger_->totals().mended;
      ledger_->note("the check left " + check.at_fault.front() + " float: " + check.fault);
    }
  }

  void quantize_without_samples(qfuse::Mode mode) {
    const Calibrated result =
        quantize(*model_, OnnxRuntime(), {.plan = {.mode = mode}, .threads = 1});
    if (!result.check->loaded || result.check->drawn_feeds != 0) {
      count_check(*result.check);
    }
    judged(result.model, "onnxruntime", mode == qfuse::Mode::int4 ? few_bits : eight_bits);
  }

  void explain() {
    const Placement placement =
        place(*model_, target_named(dice_.pick({"onnxruntime", "tensorrt", "dla"})));
    if (to_table(placement).empty() || !to_json(placement).starts_with('{') ||
        to_dot(placement).find("digraph") == std::string::npos) {
      throw std::runtime_error("a listing is malformed");
    }
    original_->require_same(written(placement.model), Mode::as_written, exact_);
  }

  /// ONNX Runtime's optimizations are no concern of a model for another runtime.
  Reference judged(const Model& result, const std::string& target,
                   Tolerance tolerance = eight_bits) {
    tolerance.everywhere = target == "dla";
    Reference quantized(written(result), specimen_.feeds);
    original_->require_close(quantized.outputs(), "against float", tolerance);
    if (target == "onnxruntime") {
      // As written, a packed product with float16 scales does not round its input.
      Reference(to_proto(detail::as_defined(result)), specimen_.feeds)
          .require_same(quantized.model(), Mode::optimized, steps());
      for (const Reference& reference : resized_) {
        reference.require_alike(quantized.model(), Mode::optimized);
      }
    }
    return quantized;
  }

  void quantize_from_statistics() {
    const Statistics statistics =
        calibrate(*model_, OnnxRuntime(), specimen_.feeds, {.threads = 1});
    const Method method = dice_.pick({Method::mse, Method::max});
    judged(quantize(*model_, statistics, {.method = method}).model, "onnxruntime");
  }

  /// `name` gains the words that the command would take.
  QuantizeOptions options_for(const std::string& target, std::string& name) {
    QuantizeOptions options{.target = target_named(target), .threads = 1};
    // These graphs are too small for auto to put many layers on integers.
    if (dice_.percent(70)) {
      options.plan.mode = qfuse::Mode::int8;
      options.min_sqnr = dice_.percent(80) ? std::optional(no_floor) : std::nullopt;
      name += options.min_sqnr ? " --quantize-mode int8 --min-sqnr none" : " --quantize-mode int8";
    }
    const std::int64_t variant = dice_.between(0, 24);
    if (variant == 0) {
      options.effort = Effort::best;
      name += " --effort best";
    } else if (variant == 1) {
      options.min_sqnr = 30;
      name += " --min-sqnr 30";
    } else if (variant <= 5) {
      const auto& nodes = specimen_.model.graph().node();
      const auto& node = nodes[static_cast<int>(dice_.between(0, nodes.size() - 1))];
      if (!node.name().empty()) {
        options.plan.nodes_to_exclude = {node.name()};
        name += " --nodes-to-exclude " + node.name();
      }
    } else if (variant == 18 && target == "tensorrt") {
      options.target->format().high_precision = ElementType::float16;
      name += " --high-precision-dtype fp16";
    } else if (variant >= 19 && target != "dla") {
      options.plan.mode = dice_.pick(options.target->modes());
      name += " --quantize-mode " + to_string(options.plan.mode);
    }
    return options;
  }

  void quantize_and_go_on(const std::string& target) {
    std::string name = "quantize for " + target;
    const QuantizeOptions options = options_for(target, name);
    const bool is_coarse =
        options.plan.mode == qfuse::Mode::int4 || options.plan.mode == qfuse::Mode::fp8;
    const bool is_narrow = options.target->format().high_precision == ElementType::float16;
    std::optional<Calibrated> result;
    std::optional<Reference> quantized;
    step(name, [&] {
      result = quantize(*model_, OnnxRuntime(), specimen_.feeds, options);
      ledger_->totals().layers += result->layers;
      require_true_check(*result);
      ledger_->totals().quantized_layers += result->quantized_layers;
      quantized = judged(is_narrow ? detail::as_defined(result->model) : result->model, target,
                         is_coarse ? few_bits : eight_bits);
    });
    if (!quantized || is_narrow || options.plan.mode == qfuse::Mode::fp8) {
      return;
    }
    if (dice_.percent(5)) {
      step("compare for " + target, [&] { compare_with_float(result->model); });
    }
    if (dice_.percent(10)) {
      step("simplify for " + target, [&] {
        for (const SimplifyOptions& passes : {SimplifyOptions(), SimplifyOptions{all_passes()}}) {
          Model simple = result->model;
          simplify(simple, passes);
          quantized->require_same(written(simple),
                                  target == "onnxruntime" ? Mode::optimized : Mode::as_written,
                                  steps());
        }
      });
    }
    if (target == "onnxruntime") {
      const LowerOptions plain{.standard_only = dice_.percent(20),
                               .unsigned_weights = dice_.percent(20)};
      step("lower", [&] { lower_and_judge(result->model, *quantized, plain); });
      step("lower --channels-last",
           [&] { lower_and_judge(result->model, *quantized, {.channels_last = true}); });
    } else if (dice_.percent(25)) {
      step("lower for " + target, [&] { lower_foreign(result->model, *quantized); });
    }
  }

  /// The check has run, and the runtime runs on integers the layers that were quantized. It may add
  /// a product of two activations that are integers anyway, which gives the same numbers.
  void require_true_check(const Calibrated& result) {
    const CheckResult& check = result.check.value();
    count_check(check);
    const std::size_t expected = result.quantized_layers - result.stored_layers;
    const std::size_t found = check.integer_layers.value_or(expected);
    const auto products = std::ranges::count_if(result.model.graph.nodes(), [](Node node) {
      const Value right = node.input(1);
      return node.is("MatMul") && right.producer() && !right.producer().is("DequantizeLinear");
    });
    if (found < expected || found > expected + products) {
      written(result.model);
      throw std::runtime_error(std::to_string(found) + " layers run on integers, and " +
                               std::to_string(expected) + " are quantized");
    }
  }

  void compare_with_float(const Model& result) const {
    const Comparison comparison =
        compare(*model_, result, OnnxRuntime(), specimen_.feeds, {.threads = 1});
    if (comparison.outputs.size() != original_->outputs().size() ||
        std::any_of(comparison.outputs.begin(), comparison.outputs.end(),
                    [](const auto& entry) { return std::isnan(entry.sqnr); })) {
      throw std::runtime_error("an output has no figure");
    }
  }

  void lower_and_judge(Model model, const Reference& quantized, const LowerOptions& options) {
    const onnx::ModelProto proto =
        written(checked(std::move(model), [&](Model& copy) { lower(copy, options); }));
    quantized.require_same(proto, Mode::as_written, steps());
    quantized.require_same(proto, Mode::optimized, steps());
  }

  /// As written, since the runtime's own fusions of what is left may saturate.
  void lower_foreign(Model model, const Reference& quantized) {
    lower(model, {.channels_last = dice_.percent(50)});
    quantized.require_same(written(model), Mode::as_written, steps());
  }

  void tune(const std::string& target) {
    // A latency that depends on the placement alone, so that the winner is an arbitrary one.
    const auto benchmark = [](const Model& candidate) {
      const std::size_t nodes = candidate.graph.nodes().size();
      return 1.0 + static_cast<double>(nodes * 7919 % 101) / 100;
    };
    const Tuned tuned = autotune(*model_, OnnxRuntime(), specimen_.feeds, benchmark,
                                 {.target = target_named(target), .threads = 1},
                                 {.schemes_per_pattern = 4, .timing_runs = 2});
    judged(tuned.model, target);
  }

  Dice dice_;
  Specimen specimen_;
  Ledger* ledger_;
  std::optional<Model> model_;
  std::optional<Reference> original_;
  /// The same on other extents.
  std::vector<Reference> resized_;
  /// What float rounding may do.
  Tolerance exact_{};
  /// The result of the present step.
  std::optional<onnx::ModelProto> written_;
};

} // namespace qfuse::testing::random_graphs
