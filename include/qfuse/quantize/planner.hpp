// What a placement rule acts on: the plan so far, and what earlier rules found out.
#pragma once

#include "qfuse/graph/graph.hpp"
#include "qfuse/ops/op_classes.hpp"
#include "qfuse/pattern/match.hpp"
#include "qfuse/quantize/plan.hpp"
#include "qfuse/support/linkage.hpp"

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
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
  filled,           ///< A value that holds a fill, such as -1e9, beside its data.
  near_pole,        ///< A value on its way to a logarithm or a divisor, where 0 gives infinity.
};

namespace detail {
struct PlannerAccess;
} // namespace detail

/// Each decision is recorded under the name of the rule that is running, and taken back if that
/// declines.
class Planner {
public:
  template <std::derived_from<detail::Handle> H>
  [[nodiscard]] bool has(H subject, Fact fact) const {
    return (notes(subject).facts & bit(fact)) != 0;
  }

  template <std::derived_from<detail::Handle> H> void mark(H subject, Fact fact) {
    if (subject && !has(subject, fact)) {
      change(subject).facts |= bit(fact);
    }
  }

  /// Keeps a node float.
  void exclude(Node node);

  /// Keeps a node float because it would gain nothing, unless the user asked for it by name.
  void skip(Node node) {
    if (!has(node, Fact::requested)) {
      exclude(node);
    }
  }

  /// Quantizes a node's data inputs: both operands of a linear operator, the variable operands of
  /// an arithmetic one, and otherwise the first. Does nothing, and returns false, unless all can
  /// be.
  bool quantize(Node node);

  /// Quantizes one input, unless the node is excluded or the value is no float tensor of data.
  bool quantize_input(Node node, std::size_t port);

  /// Quantizes a node's output for every use, unless the kernel that it is in, or else the node, is
  /// excluded.
  bool quantize_output(Value value);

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

private:
  friend detail::PlannerAccess;

  struct Notes {
    unsigned facts = 0;
    std::uint32_t depth = 0;
    NodeId partition{};
    NodeId backbone{};
  };

  explicit Planner(const Graph& graph);

  static unsigned bit(Fact fact) { return 1U << static_cast<unsigned>(fact); }

  static bool is_float(Value value) {
    return value.element_type() == ElementType::float32 ||
           value.element_type() == ElementType::float16;
  }

  /// What holds for every target. Scalars and vectors are parameters and extents, and not data.
  [[nodiscard]] bool admits(Node node, std::size_t port) const;

  [[nodiscard]] const Notes& notes(const detail::Handle& subject) const {
    return notes_[detail::Access::id(subject)];
  }

  /// Every decision goes through here.
  Notes& change(const detail::Handle& subject) {
    const detail::Id id = detail::Access::id(subject);
    const Earlier earlier{id, notes_[id]};
    overwritten_.push_back(earlier);
    return notes_[id];
  }
  void keep();
  void take_back();

  [[nodiscard]] Node at(NodeId id) const {
    return detail::Access::node(*graph_, static_cast<detail::Id>(id));
  }

  const detail::Storage* graph_;
  std::vector<detail::Id> order_;
  /// The operators in that order, so that a pass touches only nodes for which it has a rule.
  std::vector<std::uint8_t> ops_;
  std::vector<Notes> notes_;
  std::string_view rule_;
  Plan plan_;

  struct Earlier {
    detail::Id id;
    Notes notes;
  };
  /// What the running rule has overwritten, and how long the plan's lists were before it.
  std::vector<Earlier> overwritten_;
  std::array<std::size_t, 5> kept_{};
};

namespace detail {

struct PlannerAccess {
  static Planner make(const Graph& graph) { return Planner(graph); }
  static const Storage& graph(const Planner& planner) { return *planner.graph_; }
  static const std::vector<Id>& order(const Planner& planner) { return planner.order_; }
  static const std::vector<std::uint8_t>& ops(const Planner& planner) { return planner.ops_; }
  static void run_as(Planner& planner, std::string_view rule) { planner.rule_ = rule; }

  /// Keeps or takes back what was decided since the last call.
  static bool conclude(Planner& planner, bool accepted) {
    if (!planner.overwritten_.empty()) {
      accepted ? planner.keep() : planner.take_back();
    }
    return accepted;
  }

  static Plan take(Planner& planner) {
    for (Plan::Input& input : planner.plan_.inputs) {
      input.optional = planner.has(planner.at(input.node), Fact::optional);
    }
    return std::move(planner.plan_);
  }
};

template <Fact F, std::derived_from<Handle> H> bool has_fact(H subject, const Planner& plan) {
  return plan.has(subject, F);
}

} // namespace detail

namespace pattern {

/// In a placement rule, a node of which an earlier rule noted a fact.
template <Fact F> using marked = any_op<where<detail::has_fact<F, Node>, "a marked node">>;

/// The same for a value.
template <Fact F> using marked_value = where<detail::has_fact<F, Value>, "a marked value">;

} // namespace pattern
} // namespace qfuse
