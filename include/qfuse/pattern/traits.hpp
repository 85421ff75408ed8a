// What is known of a pattern at compile time: where it can match and what it captures.
#pragma once

#include "qfuse/graph/signatures.hpp"
#include "qfuse/graph/standard_ops.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>

namespace qfuse::detail {

/// A set of operator ids. All custom operators share one.
struct OpSet {
  std::array<std::uint64_t, 4> words{};

  static constexpr OpSet all() {
    constexpr std::uint64_t full = ~std::uint64_t{0};
    return {{full << first_standard_op, full, full, full}};
  }

  constexpr void insert(std::uint32_t id) { words[id / 64] |= std::uint64_t{1} << id % 64; }
  [[nodiscard]] constexpr bool contains(std::uint32_t id) const {
    return (words[id / 64] >> id % 64 & 1U) != 0;
  }

  /// Whether the signature of some member passes a test.
  template <std::predicate<OpSignature> Test>
  [[nodiscard]] constexpr bool has(const Test& test) const {
    for (std::size_t word = 0; word < words.size(); ++word) {
      for (std::uint64_t ops = words[word]; ops != 0; ops &= ops - 1) {
        const std::size_t id = word * 64 + static_cast<std::size_t>(std::countr_zero(ops));
        if (id < standard_signatures.size() && test(standard_signatures[id])) {
          return true;
        }
      }
    }
    return false;
  }

  /// The only member, or 0.
  [[nodiscard]] constexpr std::uint32_t sole_member() const {
    int members = 0;
    std::size_t id = 0;
    for (std::size_t i = 0; i < words.size(); ++i) {
      members += std::popcount(words[i]);
      id = words[i] == 0 ? id : i * 64 + static_cast<std::size_t>(std::countr_zero(words[i]));
    }
    return members == 1 ? static_cast<std::uint32_t>(id) : 0;
  }

  friend constexpr OpSet operator|(OpSet a, const OpSet& b) {
    for (std::size_t i = 0; i < a.words.size(); ++i) {
      a.words[i] |= b.words[i];
    }
    return a;
  }
  friend constexpr OpSet operator&(OpSet a, const OpSet& b) {
    for (std::size_t i = 0; i < a.words.size(); ++i) {
      a.words[i] &= b.words[i];
    }
    return a;
  }
};

/// How many things a capture holds after a match. A `hidden` one occurs only under a negation.
enum class Count : std::uint8_t { hidden, optional, one, many };

struct Capture {
  std::string_view name;
  Count count = Count::one;
  /// Every occurrence of the name is on an operator pattern, so it captures a Node, not a Value.
  bool node = false;
  /// The name occurs twice on one path, so the second occurrence is compared with the first.
  bool shared = false;
  /// The name occurs inside `output<>`, so its occurrences may reach one node through different
  /// outputs.
  bool any_output = false;
  /// The name stands for an extent.
  bool extent = false;

  /// Whether the binding is a node. If not it is a value, which all occurrences must share.
  [[nodiscard]] constexpr bool keeps_node() const { return node && (!shared || any_output); }
};

struct Captures {
  static constexpr std::size_t capacity = 24;

  std::array<Capture, capacity> list{};
  std::size_t size = 0;
  bool overflowed = false;
  bool shares_a_range = false;
  /// One name stands for an extent and for a value.
  bool mixes_kinds = false;

  /// The index of a name, or `size`.
  [[nodiscard]] constexpr std::size_t find(std::string_view name) const {
    std::size_t index = 0;
    while (index < size && list[index].name != name) {
      ++index;
    }
    return index;
  }

  /// How many of the first `end` captures are ranges.
  [[nodiscard]] constexpr std::size_t ranges_before(std::size_t end) const {
    std::size_t ranges = 0;
    for (std::size_t i = 0; i < end; ++i) {
      ranges += list[i].count == Count::many ? 1U : 0U;
    }
    return ranges;
  }

  /// Adds an occurrence of a name, which holds together with the earlier ones or as an alternative
  /// to them.
  constexpr void add(const Capture& capture, bool together) {
    const std::size_t index = find(capture.name);
    if (index == capacity) {
      overflowed = true;
    } else if (index == size) {
      list[size++] = capture;
    } else {
      Capture& known = list[index];
      const Count most = known.count < capture.count ? capture.count : known.count;
      const bool sometimes = !together && known.count != capture.count && most == Count::one;
      mixes_kinds = mixes_kinds || known.extent != capture.extent;
      known = {known.name,
               sometimes ? Count::optional : most,
               known.node && capture.node,
               known.shared || capture.shared || together,
               known.any_output || capture.any_output,
               known.extent};
      shares_a_range = shares_a_range || (together && most == Count::many);
    }
  }

  constexpr void add(const Captures& other, bool together) {
    for (std::size_t i = 0; i < other.size; ++i) {
      add(other.list[i], together);
    }
    overflowed = overflowed || other.overflowed;
    mixes_kinds = mixes_kinds || other.mixes_kinds;
    shares_a_range = shares_a_range || other.shares_a_range;
  }

  /// Adjusts the counts for a pattern under a negation, an optional step or a repetition.
  constexpr void place_under(Count context) {
    for (std::size_t i = 0; i < size; ++i) {
      Count& count = list[i].count;
      const bool keeps =
          count == Count::hidden || (count == Count::many && context != Count::hidden);
      count = keeps ? count : context;
      shares_a_range = shares_a_range || (count == Count::many && list[i].shared);
    }
  }
};

struct Traits {
  /// The operators at which the pattern can match.
  OpSet roots = OpSet::all();
  Captures captures{};
  /// It matches only what a node produces.
  bool node = false;
  /// It selects one output of that node, so capturing it gives a Value.
  bool picks_output = false;
  /// The name under which it captures its own root, if any.
  std::string_view name{};
  /// Inside `op<>` it constrains the node itself, and takes no operand's place.
  bool clause = false;
  /// It contains a `previous` that no chain within it binds.
  bool links = false;
  /// It is a clause on a parameter, which the node may have as an input.
  bool parameters = false;
  /// As a step of a chain it can cover no node, or several.
  bool skippable = false;
  bool spans = false;
  /// It can begin, or end, with a wildcard.
  bool open_front = false;
  bool open_back = false;
  /// At the root it must be tried at every output of a node.
  bool any_output = false;
  /// How many copies of its continuation a full inlining would make.
  std::uint32_t exits = 1;
  /// How many `either_order` it holds.
  std::uint32_t swaps = 0;
  /// It covers nodes that read its root.
  bool leads_on = false;
  /// It can match an input that is left out.
  bool may_be_absent = false;
  /// It matches nothing that a node produces.
  bool leaf = false;
  /// As a clause, it needs the node to have so many inputs.
  std::size_t least_inputs = 0;
};

inline constexpr std::uint32_t many_exits = 1U << 15U;

/// The traits of parts that must all match, each at a place of its own.
constexpr Traits together(std::initializer_list<const Traits*> parts) {
  Traits all;
  for (const Traits* part : parts) {
    all.captures.add(part->captures, true);
    all.links = all.links || part->links;
    all.swaps += part->swaps;
    all.exits = all.exits * part->exits < many_exits ? all.exits * part->exits : many_exits;
  }
  return all;
}

/// Copies the flags that a pattern has if any of its parts or alternatives has them.
constexpr void inherit_extent(Traits& whole, const Traits& part) {
  whole.parameters = whole.parameters || part.parameters;
  whole.skippable = whole.skippable || part.skippable;
  whole.spans = whole.spans || part.spans;
  whole.leads_on = whole.leads_on || part.leads_on;
  whole.open_front = whole.open_front || part.open_front;
  whole.open_back = whole.open_back || part.open_back;
  whole.picks_output = whole.picks_output || part.picks_output;
  whole.any_output = whole.any_output || part.any_output;
}

/// Parts that all hold at one place.
constexpr Traits conjunction(std::initializer_list<const Traits*> parts) {
  Traits all = together(parts);
  all.clause = all.may_be_absent = parts.size() != 0;
  for (const Traits* part : parts) {
    all.may_be_absent = all.may_be_absent && part->may_be_absent;
    all.leaf = all.leaf || part->leaf;
    all.least_inputs = std::max(all.least_inputs, part->least_inputs);
    all.roots = all.roots & part->roots;
    all.node = all.node || part->node;
    all.name = all.name.empty() ? part->name : all.name;
    all.clause = all.clause && part->clause;
    inherit_extent(all, *part);
  }
  return all;
}

/// Parts of which one holds.
constexpr Traits disjunction(std::initializer_list<const Traits*> parts) {
  Traits any{.roots = {}, .node = true, .clause = true, .exits = 0, .leaf = true};
  for (const Traits* part : parts) {
    any.may_be_absent = any.may_be_absent || part->may_be_absent;
    any.leaf = any.leaf && part->leaf;
    any.captures.add(part->captures, false);
    any.roots = any.roots | part->roots;
    any.node = any.node && part->node;
    any.clause = any.clause && part->clause;
    any.links = any.links || part->links;
    any.swaps += part->swaps;
    inherit_extent(any, *part);
    any.exits = any.exits + part->exits < many_exits ? any.exits + part->exits : many_exits;
  }
  for (std::size_t i = 0; i < any.captures.size; ++i) {
    Capture& capture = any.captures.list[i];
    for (const Traits* part : parts) {
      if (capture.count == Count::one && part->captures.find(capture.name) == part->captures.size) {
        capture.count = Count::optional;
      }
    }
  }
  return any;
}

/// A statement about a node's operands or attributes.
constexpr Traits as_clause(Traits traits) {
  traits.node = traits.clause = true;
  return traits;
}

/// The traits of a part that is matched on its own, without the continuation.
constexpr Traits tested_apart(Traits traits, Count context) {
  traits.captures.place_under(context);
  traits.exits = 1;
  return traits;
}

template <bool Open> constexpr void require_anchors() {
  static_assert(!Open, "qfuse: through<> has nothing to anchor it; put a step that must match on "
                       "each side of it");
}

template <bool OfNode> constexpr void require_node() {
  static_assert(OfNode, "qfuse: this step covers a node, so it needs op<> or any_op<>; to test the "
                        "value between two steps, write all_of<EarlierStep, Test>");
}

template <bool Known> constexpr void require_attributes() {
  static_assert(Known, "qfuse: this operator has no attribute of that name; check its spelling");
}

/// Whether one of some operators can have at least `least` inputs, and at most `most`.
constexpr bool takes_inputs(const OpSet& ops, std::size_t least,
                            std::size_t most = OpSignature::many) {
  return ops.has([=](const OpSignature& op) {
    return (least <= op.most_inputs || op.most_inputs == OpSignature::many) &&
           op.least_inputs <= most;
  });
}

template <bool Fits> constexpr void require_inputs() {
  static_assert(Fits, "qfuse: no valid node can match, since this operator has another number of "
                      "inputs; list them all, or end with more_inputs");
}

/// A function or a lambda. It may be generic, so its parameters are checked only when it is called.
template <class F>
concept Callable = std::is_class_v<F> || std::is_function_v<std::remove_pointer_t<F>>;

struct PatternTag {};

} // namespace qfuse::detail

namespace qfuse {

/// Whatever a caller passes on to its `where<>` and `such_that<>` predicates.
template <class E>
concept Environment = std::is_class_v<E>;

/// A type of the pattern language, or a struct derived from one.
template <class P>
concept Pattern = std::is_base_of_v<detail::PatternTag, P>;

} // namespace qfuse

namespace qfuse::detail {

/// Whether every attribute that P names as a clause belongs to one of these operators.
template <Pattern P> constexpr bool attributes_fit([[maybe_unused]] const OpSet& ops) {
  if constexpr (P::traits.clause && requires { &P::fits; }) {
    return P::fits(ops);
  } else {
    return true;
  }
}

} // namespace qfuse::detail
