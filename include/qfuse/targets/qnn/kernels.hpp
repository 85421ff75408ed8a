// Each node runs in 8 bits or in 16, and has DQ on all its data and Q on its results. Between two
// widths the NPU converts.
#pragma once

#include "qfuse/targets/groups.hpp"
#include "qfuse/targets/qnn/operators.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

namespace qfuse::detail::qnn_rules {

using namespace builtin;

/// A value that its producer writes as integers.
inline constexpr auto rounded = fact<"rounded">;
/// A value that a node of 16 bits reads, perhaps through nodes that keep its scale.
inline constexpr auto read_wide = fact<"read-wide">;
/// The same for 8 bits.
inline constexpr auto read_narrow = fact<"read-narrow">;

inline bool is_wide(Value value, const Planner& plan) {
  return plan.has(value, rounded) && plan.spec(value).type == ElementType::uint16;
}

inline Spec spec_for(Mode mode) {
  return {.type = mode == Mode::int16 ? ElementType::uint16 : ElementType::uint8,
          .symmetric = false};
}

/// It must have seen the readers of the node's results.
struct NoteReaders {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    const bool follows = plan.info(node).is(OpClass::selection);
    const auto passes = [&](auto fact) {
      return std::ranges::any_of(node.outputs(), [&](Value out) { return plan.has(out, fact); });
    };
    const bool wide = follows ? passes(read_wide) : plan.mode(node) == Mode::int16;
    const bool narrow = follows ? passes(read_narrow) : !wide;
    for (const Value input : node.inputs()) {
      plan.mark(wide ? input : Value{}, read_wide);
      plan.mark(narrow ? input : Value{}, read_narrow);
    }
  }
};

/// A node that only moves numbers has the width of its input, or at the model's inputs that of its
/// widest reader. It stays float behind a float node.
struct FollowInput {
  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Value input = match.root().input(0);
    const bool wide = input.is_graph_input() ? plan.has(input, read_wide) : is_wide(input, plan);
    plan.set_mode(match.root(), wide ? Mode::int16 : Mode::int8);
    return input.is_graph_input() || plan.has(input, rounded);
  }
};

/// Between nodes of 16 bits, one of 8 would take two conversions and spare no 16-bit number.
struct Bridge {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    const Value result = match["activation"_c].value_or(node).output();
    const auto is_wide_or_fixed = [&](Value input) {
      return !is_floating(input.element_type()) || input.constant() != nullptr ||
             is_wide(input, plan);
    };
    if (plan.has(result, read_wide) && !plan.has(result, read_narrow) &&
        (!plan.has(node, Fact::own_mode) || plan.has(node, on_trial)) &&
        std::ranges::all_of(node.inputs(), is_wide_or_fixed)) {
      plan.set_mode(node, Mode::int16);
    }
  }
};

/// The inputs that are no settings. A layer's bias takes its scale from the other two.
inline std::vector<std::size_t> data_ports(Node node, const Planner& plan) {
  const bool has_settings = plan.info(node).is(OpClass::selection) || node.is("Clip") ||
                            (node.is("Pow") && node.input(1).constant() != nullptr);
  const std::size_t count = has_settings                          ? 1
                            : plan.info(node).is(OpClass::linear) ? 2
                                                                  : node.input_count();
  std::vector<std::size_t> ports;
  for (std::size_t port = 0; port < count; ++port) {
    if (is_floating(node.input(port).element_type())) {
      ports.push_back(port);
    }
  }
  return ports;
}

/// Quantizes a node's data and its results, in the width of its mode.
struct QuantizeKernel {
  /// Whether a product takes two operands of 16 bits, as it does from v73 on.
  bool has_wide_products;

  template <Pattern P> bool operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    const std::vector<std::size_t> ports = data_ports(node, plan);
    const auto quantize_input = [&](std::size_t port) {
      plan.set_spec(node, port, input_spec(node, port, plan));
      return plan.quantize_input(node, port);
    };
    const auto quantize_output = [&](Value result) {
      plan.set_spec(result, spec_for(plan.mode(node)));
      plan.mark(result, rounded);
      return plan.quantize_output(result);
    };
    return !ports.empty() && std::ranges::all_of(ports, quantize_input) &&
           std::ranges::all_of(node.outputs(), quantize_output);
  }

private:
  [[nodiscard]] Spec input_spec(Node node, std::size_t port, const Planner& plan) const {
    const bool is_layer = plan.info(node).is(OpClass::linear);
    const bool is_constant = node.input(port).constant() != nullptr;
    Spec spec = spec_for(plan.mode(node));
    if (is_layer && is_constant && port == 1) {
      spec = plan.spec(node, port);
      spec.type = plan.precision(node).four_bit_weights ? ElementType::int4 : spec.type;
    } else if (is_constant && (is_layer || node.is("PRelu"))) {
      spec = spec_for(Mode::int8);
    } else if (node.is("MatMul") && port == 1 && plan.mode(node) == Mode::int16) {
      spec = has_wide_products ? Spec{.type = ElementType::int16} : spec_for(Mode::int8);
    }
    return spec;
  }
};

/// The result takes its activation's scale, so that Q does the activation's work.
struct AbsorbActivation {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    if (const std::optional<Node> activation = match["activation"_c]) {
      const Value result = activation->output();
      plan.fuse(*activation, match.root());
      plan.set_spec(result, plan.spec(match.root().output()));
      plan.mark(result, rounded);
      plan.quantize_output(result);
      plan.inherit_scale(match.root().output(), result);
    }
  }
};

struct KeepScale {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    for (const Value result : match.root().outputs()) {
      plan.inherit_scale(result, match.root().input(0));
    }
  }
};

/// A lookup cannot rescale, so a table has one scale, which its rows keep.
struct KeepTableScale {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    const Node node = match.root();
    const auto [least, most] =
        std::ranges::minmax(node.input(0).constant()->template view<float>());
    plan.fix_range(node.output(), {std::min(least, 0.0F), std::max(most, 1e-6F)});
    plan.set_spec(node, 0, plan.spec(node.output()));
  }
};

/// Other inputs than the samples may reach either end.
template <int Least> struct FixRange {
  template <Pattern P> void operator()(const Match<P>& match, Planner& plan) const {
    plan.fix_range(match.root().output(), {Least, 1});
  }
};

inline bool is_unfused(Node node, const Planner& plan) { return !plan.partition(node); }

using lookup = op<"Gather", all_of<constant, element<ElementType::float32>>, any>;
using movement = all_of<of_class<OpClass::selection>, integer_operator>;
using kernel = with_activation<
    all_of<integer_operator, none_of<of_class<OpClass::selection>>, any_op<where<is_unfused>>>>;

} // namespace qfuse::detail::qnn_rules
