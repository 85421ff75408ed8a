// What a placement rule acts on: the plan so far, and what earlier rules found out.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/pattern/match.hpp"
#include "qfuse/plan/format.hpp"
#include "qfuse/plan/plan.hpp"

#include <algorithm>
#include <any>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeindex>
#include <utility>
#include <vector>

namespace qfuse {

/// What rules tell one another about a node or a value.
enum class Fact : std::uint8_t {
  copy,             ///< A node that wildcards see through.
  shape_arithmetic, ///< A node that computes with extents, where rounding would change a shape.
  excluded,         ///< A node that stays float.
  requested,        ///< A node that the user named, so it is quantized even if it gains nothing.
  quantized,        ///< A node with a quantized input, or a value that has a Q/DQ pair.
  after_quantized,  ///< A node whose output comes from a quantized kernel, perhaps through copies.
  before_quantized, ///< A value that a quantized kernel may read, perhaps through others.
  ends_partition,   ///< A node after which nothing more is fused.
  optional,         ///< A node that calibration may leave float, since no layer depends on it.
  own_mode,         ///< A node whose mode was chosen for it, and not for the whole model.
};

namespace detail {
struct PlannerAccess;

template <FixedString Name> struct NamedFact {
  static constexpr std::string_view name = Name.view();
};
} // namespace detail

/// A fact of your own. It is the same wherever it has the same name.
template <detail::FixedString Name> inline constexpr detail::NamedFact<Name> fact{};

namespace detail {
/// A node that is `Fact::requested` by a search, and not by the user.
inline constexpr auto on_trial = fact<"on-trial">;
} // namespace detail

template <class F>
concept IsFact = std::same_as<std::remove_cv_t<F>, Fact> || requires { F::name; };

/// Each decision is recorded under the name of the rule that is running, and taken back if that
/// declines.
class Planner {
public:
  template <std::derived_from<detail::Handle> H, IsFact F = Fact>
  [[nodiscard]] bool has(H subject, F fact) const {
    return (notes(subject).facts & bit(fact)) != 0;
  }
  template <std::derived_from<detail::Handle> H, IsFact F = Fact> void mark(H subject, F fact) {
    if (subject && !has(subject, fact)) {
      if constexpr (!std::same_as<F, Fact>) {
        declare(F::name);
      }
      change(subject).facts |= bit(fact);
    }
  }

  [[nodiscard]] const Format& format() const { return *format_; }
  /// What the target's table says of a node's operator.
  [[nodiscard]] OpInfo info(Node node) const { return (*operators_)[node.op()]; }

  /// The mode that a node is to be in. It is never `automatic`, which starts from `int8`.
  [[nodiscard]] Mode mode(Node node) const { return notes(node).mode; }

  /// All that is asked of a node, with its mode and its block size.
  [[nodiscard]] Precision precision(Node node) const {
    const Notes& own = notes(node);
    return {own.mode, own.block_size, own.stored_only, own.four_bit_weights, own.zero_points};
  }
  /// The block size that was asked for a node's weight, or 0.
  [[nodiscard]] std::int64_t block_size(Node node) const { return notes(node).block_size; }

  /// Puts a node in another mode than the options give it, such as one that has a kernel for it.
  /// The block size that was asked for then no longer holds.
  void set_mode(Node node, Mode mode);

  /// Keeps a node float.
  void exclude(Node node);
  /// The same for a cause that the summary tells, such as `Cause::no_kernel`.
  void exclude(Node node, Cause cause) {
    const Cause usual = std::exchange(cause_, cause);
    exclude(node);
    cause_ = usual;
  }

  /// Keeps one input float.
  void exclude_input(Node node, std::size_t port) { change(node).facts |= input_bit(port); }

  /// Keeps a node float because it would gain nothing, unless the user asked for it by name.
  void skip(Node node) {
    if (!has(node, Fact::requested)) {
      exclude(node);
    }
  }

  /// Quantizes a node's data inputs: the data and the weight of a linear operator, the variable
  /// operands of a variadic one, and otherwise the first. Does nothing, and returns false, unless
  /// all can be.
  bool quantize(Node node);

  /// Quantizes one input, unless it or its node is excluded, or it is quantized already or not
  /// float. In a mode without samples, an activation needs a spec with parameters at run time.
  bool quantize_input(Node node, std::size_t port);

  /// Quantizes a node's output for every use, unless the kernel that it is in, or else the node, is
  /// excluded or in a mode without samples.
  bool quantize_output(Value value);

  /// How a value, or one input of a node, will be quantized if it is.
  [[nodiscard]] Spec spec(Value value) const;
  [[nodiscard]] Spec spec(Node node, std::size_t port) const;

  /// Sets that, and quantizes nothing by itself. A value's spec holds for each reader that has none
  /// of its own.
  void set_spec(Value value, const Spec& spec);
  void set_spec(Node node, std::size_t port, const Spec& spec);

  /// Gives a value this range in place of a calibrated one, at whatever type it is read.
  void fix_range(Value value, Range range);

  /// Gives two values one scale, which covers both.
  void share_scale(Value value, Value with);

  /// Gives a value the scale of another.
  void inherit_scale(Value value, Value from);

  /// Notes that the runtime runs `node` inside the kernel of `head`. A head is in its own
  /// partition.
  void fuse(Node node, Node head);

  /// The head of the partition that a node is in, or null.
  [[nodiscard]] Node partition(Node node) const { return at(notes(node).partition); }

  /// Notes that a node is part of a chain that can fuse into the linear operator `head`.
  void set_backbone(Node node, Node head) { change(node).backbone = head.id(); }
  [[nodiscard]] Node backbone(Node node) const { return at(notes(node).backbone); }

  /// The number of nodes on the longest path from the graph's inputs to this one.
  [[nodiscard]] std::size_t depth(Node node) const { return notes(node).depth; }

  /// An index of the whole graph, such as a rule needs to find nodes that no edge leads to. It is
  /// built when it is first asked for, and once for each plan.
  template <std::constructible_from<const Graph&> A> [[nodiscard]] const A& analysis() const {
    std::any& found = analyses_[typeid(A)];
    return found.has_value() ? std::any_cast<const A&>(found) : found.emplace<A>(*source_);
  }

private:
  friend detail::PlannerAccess;

  struct Notes {
    /// The built-in facts, then the named ones, then the excluded inputs.
    std::uint64_t facts = 0;
    std::uint32_t depth = 0;
    NodeId partition{};
    NodeId backbone{};
    /// The length of the log once it had the latest spec for this vertex.
    std::uint32_t specs = 0;
    std::int32_t block_size = 0;
    Mode mode = Mode::int8;
    bool stored_only = false;
    bool four_bit_weights = false;
    bool zero_points = false;
  };

  /// An entry of the log, from whose end a declined rule's decisions are easily taken back.
  struct Decision {
    enum class Kind : std::uint8_t {
      input,
      output,
      share,
      inherit,
      fusion,
      exclusion,
      value_spec,
      input_spec,
      precision,
    };

    Kind kind;
    Cause cause;
    detail::Id subject;
    /// A port, or the id of another node or value.
    std::size_t other;
    std::string_view rule;
    /// For a spec, its place in `specs_`, and what `Notes::specs` was before it.
    std::uint32_t spec = 0;
    std::uint32_t earlier = 0;
  };

  static constexpr std::size_t first_named = 16;
  static constexpr std::size_t first_input = 56;

  Planner(const Graph& graph, const Format& format, const OpTable& operators);

  static std::uint64_t bit(Fact fact) { return std::uint64_t{1} << static_cast<unsigned>(fact); }
  /// None, if no rule has marked anything with it.
  template <detail::FixedString Name>
  [[nodiscard]] std::uint64_t bit(detail::NamedFact<Name> /*fact*/) const {
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (names_[i] == Name.view()) {
        return std::uint64_t{1} << (first_named + i);
      }
    }
    return 0;
  }
  /// The inputs from the eighth on share a bit.
  static std::uint64_t input_bit(std::size_t port) {
    return std::uint64_t{1} << std::min<std::size_t>(first_input + port, 63);
  }
  void declare(std::string_view fact);
  static bool is_float(Value value) {
    return value.element_type() == ElementType::float32 ||
           value.element_type() == ElementType::float16;
  }

  [[nodiscard]] bool admits(Node node, std::size_t port) const;

  [[nodiscard]] const Notes& notes(const detail::Handle& subject) const {
    return notes_[detail::Access::id(subject)];
  }

  /// Every change goes through here, before it adds to the log.
  Notes& change(const detail::Handle& subject) {
    const detail::Id id = detail::Access::id(subject);
    if (may_decline_) {
      remember(id);
    }
    return notes_[id];
  }
  void remember(detail::Id id);
  void take_back();
  void record(Decision::Kind kind, const detail::Handle& subject, std::size_t other = 0);
  void record_spec(Decision::Kind kind, const detail::Handle& subject, std::size_t port,
                   const Spec& spec);
  [[nodiscard]] GraphPlan plan() const;

  [[nodiscard]] Node at(NodeId id) const {
    return detail::Access::node(*graph_, static_cast<detail::Id>(id));
  }

  const Graph* source_;
  const detail::Storage* graph_;
  const Format* format_;
  const OpTable* operators_;
  std::vector<std::string_view> names_;
  std::vector<detail::Id> order_;
  /// The operators in that order, so that a pass touches only nodes for which it has a rule.
  std::vector<std::uint8_t> ops_;
  std::vector<Notes> notes_;
  std::string_view rule_;
  bool may_decline_ = false;
  Cause cause_ = Cause::rule;
  std::vector<Decision> log_;
  std::vector<Spec> specs_;
  mutable std::map<std::type_index, std::any> analyses_;

  struct Earlier {
    detail::Id id;
    Notes notes;
  };
  /// What the running rule has overwritten, and how long the log was before it.
  std::vector<Earlier> overwritten_;
  std::size_t kept_ = 0;
};

namespace detail {

struct PlannerAccess {
  static Planner make(const Graph& graph, const Format& format, const OpTable& operators) {
    return {graph, format, operators};
  }
  static const Storage& graph(const Planner& planner) { return *planner.graph_; }
  static const std::vector<Id>& order(const Planner& planner) { return planner.order_; }
  static const std::vector<std::uint8_t>& ops(const Planner& planner) { return planner.ops_; }
  /// The text must outlive the planner.
  static void run_as(Planner& planner, std::string_view rule, bool may_decline = false,
                     Cause cause = Cause::rule) {
    planner.rule_ = rule;
    planner.cause_ = cause;
    planner.may_decline_ = may_decline;
  }

  /// Keeps or takes back what was decided since the last call.
  static bool conclude(Planner& planner, bool accepted) {
    if (!planner.overwritten_.empty()) {
      accepted ? planner.overwritten_.clear() : planner.take_back();
    }
    return accepted;
  }

  /// What the options ask for. It is no decision until a rule quantizes the node.
  static void ask(Planner& planner, Node node, const Precision& precision) {
    Planner::Notes& notes = planner.change(node);
    notes.mode = precision.mode == Mode::automatic ? Mode::int8 : precision.mode;
    notes.block_size = static_cast<std::int32_t>(precision.block_size);
    notes.stored_only = precision.stored_only;
    notes.four_bit_weights = precision.four_bit_weights;
    notes.zero_points = precision.zero_points;
  }

  /// The same for one node, with a reason that the plan keeps if the node ends in that mode.
  static void give(Planner& planner, Node node, const Precision& precision, Cause cause,
                   std::string_view reason) {
    run_as(planner, reason, false, cause);
    ask(planner, node, precision);
    planner.mark(node, Fact::own_mode);
    planner.record(Planner::Decision::Kind::precision, node);
    planner.exclude(precision.mode == Mode::floating ? node : Node{});
  }

  static void exclude(Planner& planner, Node node, Cause cause, std::string_view reason) {
    run_as(planner, reason, false, cause);
    planner.exclude(node);
  }

  static GraphPlan plan(const Planner& planner) { return planner.plan(); }
};

// Nearly every rule asks these, so they are tests of their own, which inline where where<> calls.
template <IsFact auto F, bool OfNode> struct HasFact : Test<HasFact<F, OfNode>, OfNode> {
  static bool holds(Matching auto context, Cursor at) {
    const Planner& plan = *context.state->environment;
    return OfNode ? plan.has(context.node(at), F) : plan.has(context.value(at), F);
  }
  static std::string wanted() { return OfNode ? "a marked node" : "a marked value"; }
};

template <Mode... Modes> struct IsInMode : Test<IsInMode<Modes...>, true> {
  static bool holds(Matching auto context, Cursor at) {
    const Planner& plan = *context.state->environment;
    const Mode mode = plan.mode(context.node(at));
    return ((mode == Modes) || ...);
  }
  static std::string wanted() { return "a node in that mode"; }
};

template <OpClass Class> struct IsOfClass : Test<IsOfClass<Class>, true> {
  static bool holds(Matching auto context, Cursor at) {
    const Planner& plan = *context.state->environment;
    return plan.info(context.node(at)).is(Class);
  }
  static std::string wanted() { return "an operator of that class"; }
};

} // namespace detail

namespace pattern {

/// In a placement rule, a node of which an earlier rule noted a fact.
template <IsFact auto F> using marked = any_op<detail::HasFact<F, true>>;

/// The same for a value.
template <IsFact auto F> using marked_value = detail::HasFact<F, false>;

/// In a placement rule, a node whose operator the target's table puts in a class.
template <OpClass Class> using of_class = any_op<detail::IsOfClass<Class>>;

/// In a placement rule, a node that is to be in one of these modes.
template <Mode... Modes> using in_mode = any_op<detail::IsInMode<Modes...>>;

} // namespace pattern
} // namespace qfuse
