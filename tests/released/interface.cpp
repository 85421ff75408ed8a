// Uses the released interface in the ways that a change breaks most easily: interface MODEL
#include <qfuse/adapters/onnxruntime.hpp>
#include <qfuse/qfuse.hpp>

#include <algorithm>
#include <iostream>
#include <stdexcept>

using namespace qfuse;
using namespace qfuse::pattern;

static void require(bool holds, const std::string& what) {
  if (!holds) {
    throw std::runtime_error("it does not hold that " + what);
  }
}

struct MyRunner {
  struct Opened {
    decltype(OnnxRuntime::open(Model{})) session;
    std::vector<Tensor> run(const Feed& feed) { return session.run(feed); }
  };

  Opened open(const Model& model, const SessionOptions& options) const {
    const auto [threads, optimize] = options;
    return {OnnxRuntime::open(model, {.threads = threads, .optimize = optimize})};
  }
};

static Feed ramp(const std::string& input) {
  std::vector<float> pixels(28 * 28);
  for (std::size_t i = 0; i < pixels.size(); ++i) {
    pixels[i] = static_cast<float>(i % 29) / 29;
  }
  return {{input, Tensor({1, 1, 28, 28}, pixels)}};
}

struct MySamples {
  void read(const InputTypes& inputs, const FeedSink& sink) const {
    const auto& [name, type] = inputs.front();
    const auto& [element, shape] = type;
    require(element == ElementType::float32 && shape.has_value(), "the input has a type");
    sink(ramp(name));
  }
  std::size_t count(const InputTypes& /*inputs*/) const { return 1; }
};

static_assert(Runner<MyRunner> && Runner<OnnxRuntime> && Session<MyRunner::Opened>);
static_assert(SampleSource<MySamples> && SampleSource<std::vector<Feed>>);
static_assert(Benchmark<double (*)(const Model&)>);

static Target my_target() {
  const Format format{.activations = ElementType::uint8,
                      .symmetric = false,
                      .integer_bias = true,
                      .saturates = true,
                      .float_weights = false,
                      .run_optimized = false};
  Target target = basic_target("mine", format);
  target.prepare = [](Model& model) { infer_shapes(model); };
  target.finish = [](Model& /*model*/) {};
  target.add(copy_operator<"my-copy", op<"MaxPool">>)
      .add(backbone<"my-backbone", chain<op<"Conv">, op<"BatchNormalization">, op<"Relu">>>)
      .add(exclusion<"my-heads", op<"Gemm">>)
      .add(exclusion<"my-mistake", op<"Conv">>)
      .remove("my-mistake");
  target.add(Stage::place, rule<"my-conv", op<"Conv">>([](const auto& match, Planner& plan) {
               plan.mark(match.root(), Fact::ends_partition);
               return plan.quantize(match.root()) && plan.has(match.root(), Fact::quantized);
             }));
  target.add(Stage::place, rule<"my-fusion", op<"Relu">>([](const auto& match, Planner& plan) {
               if (const Node head = plan.backbone(match.root())) {
                 plan.fuse(match.root(), head);
                 plan.quantize_output(match.root().output());
               }
             }),
             Direction::consumers_first);
  target.add(Stage::share, rule<"my-tie", all_of<op<"MaxPool">, marked<Fact::copy>>>(
                               [](const auto& match, Planner& plan) {
                                 plan.inherit_scale(match.root().output(), match.root().input(0));
                               }));
  return target;
}

/// The same plan, taken apart and put together field by field.
static Plan rebuilt(const Plan& plan) {
  Plan copy{.inputs = {}, .outputs = {}, .ties = {}, .fusions = {}, .exclusions = {}};
  for (const auto& [node, port, by, optional] : plan.inputs) {
    copy.inputs.push_back({.node = node, .port = port, .rule = by, .optional = optional});
  }
  for (const auto& [value, by] : plan.outputs) {
    copy.outputs.push_back({value, by});
  }
  for (const auto& [value, with, inherits, by] : plan.ties) {
    copy.ties.push_back({value, with, inherits, by});
  }
  for (const auto& [node, into, by] : plan.fusions) {
    copy.fusions.push_back({node, into, by});
  }
  for (const auto& [node, by] : plan.exclusions) {
    copy.exclusions.push_back({node, by});
  }
  return copy;
}

static void plans(const Model& model, const Calibrated& result) {
  const Target target = my_target();
  const auto [prepared, plan] = place(model, target);
  require(!plan.inputs.empty() && !plan.outputs.empty() && !plan.ties.empty() &&
              !plan.fusions.empty() && !plan.exclusions.empty(),
          "each of the target's rules acts");
  Ranges ranges;
  for (const auto& [name, range] : result.ranges) {
    const auto [min, max] = range;
    ranges[name] = {.min = min, .max = max};
  }
  require(serialize(apply_plan(prepared, rebuilt(plan), target, ranges)) ==
              serialize(quantize(model, ranges, target).model),
          "a plan that is built by hand gives the same model");

  Target built_in = tensorrt();
  const std::size_t before = built_in.rule_names().size();
  require(built_in.remove("gemv").rule_names().size() < before, "a built-in rule can be removed");
}

static void comparisons(const Model& model, const Model& quantized) {
  const Comparison found = compare(model, quantized, MyRunner(), MySamples(),
                                   {.shapes = {}, .optimize = false, .threads = 1, .progress = {}});
  const auto& [name, sqnr] = found.outputs.at(0);
  const auto [bytes, milliseconds] = found.quantized;
  require(name == "logits" && sqnr > 15, "the result is close to float");
  require(bytes < found.original.bytes && milliseconds > 0, "the result is smaller");
}

static void passes(Model model) {
  const auto [rewrites, left_in_float] =
      lower(model, {.channels_last = false, .standard_only = false, .unsigned_weights = false});
  const auto& [fired, refused] = rewrites;
  require(!fired.empty(), "something is lowered");
  for (const auto& [name, type, reason] : left_in_float) {
    require(!type.empty() && !reason.empty(), name + " has a reason to stay float");
  }
  simplify(model, {.passes = {Pass::fold_constants, pass_named("drop-no-ops")}});
  require(OnnxRuntime::open(model).run(ramp("image")).size() == 1, "the lowered model runs");
  [[maybe_unused]] const SaveOptions saving{.external_data = true, .overwrite_source = true};
  [[maybe_unused]] const RewriteOptions rewriting{.once = true, .bodies = false, .max_rewrites = 1};
}

static void searches(const Model& model) {
  const auto by_size = [](const Model& trial) {
    return static_cast<double>(serialize(trial).size());
  };
  const Tuned tuned = autotune(model, MyRunner(), MySamples(), by_size, {},
                               {.schemes_per_pattern = 0,
                                .timing_runs = 1,
                                .performance_threshold = 1.01,
                                .seed = 1,
                                .time_budget = std::chrono::minutes(1),
                                .node_filter = {},
                                .cache = {},
                                .qdq_baseline = {},
                                .state = {},
                                .checkpoint = [](const TuningState& /*state*/) {}});
  require(tuned.latency_ms < tuned.float_ms, "the search follows the user's benchmark");
}

int main(int /*argc*/, char** argv) try {
  const Model model = load(argv[1]);
  const QuantizeOptions options{
      .target = my_target(),
      .plan = {.nodes_to_exclude = {},
               .nodes_to_quantize = {},
               .op_types_to_exclude = {},
               .op_types_to_quantize = {},
               .shapes = {{"image", {1, 1, 28, 28}}}},
      .method = Method::max,
      .effort = Effort::fast,
      .min_sqnr = {},
      .metric = {},
      .threads = 1,
      .progress = [](std::string_view, std::size_t, std::size_t) { return true; }};
  const Calibrated result = quantize(model, MyRunner(), MySamples(), options);
  require(result.quantized_layers > 0 && result.quantized_layers < result.layers,
          "the Convs are quantized and the Gemm is not");
  const Statistics statistics = calibrate(model, OnnxRuntime(), std::vector{ramp("image")},
                                          {.shapes = {}, .threads = 1, .progress = {}});
  require(quantize(model, statistics, options).quantized_layers == result.quantized_layers,
          "statistics serve as samples do");
  plans(model, result);
  comparisons(model, result.model);
  passes(result.model);
  searches(model);
  std::cout << "All holds\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
