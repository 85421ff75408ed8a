// Naming parts of a match, and reading them afterwards.
#pragma once

#include "qfuse/pattern/context.hpp"
#include "qfuse/pattern/predicates.hpp"
#include "qfuse/support/compiler.hpp"
#include "qfuse/support/fixed_string.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace qfuse::detail {

template <FixedString> struct CaptureName {};

/// Whether a capture is a value with dynamic extents of which nothing has been inferred.
template <std::copyable Captured> bool lacks_symbols([[maybe_unused]] const Captured& captured) {
  if constexpr (std::same_as<Captured, Value>) {
    return captured.shape() && !element_count(*captured.shape()) &&
           Access::vertex(captured).details->symbols == nullptr;
  } else {
    return false;
  }
}

inline constexpr const char* symbols_hint =
    " (dynamic extents compare equal only after infer_symbolic_shapes)";

/// The most copies of a continuation that inlining one pattern may make.
inline constexpr std::size_t most_copies = 8;

/// The ids of one range capture. Most are short, and then take no allocation.
class IdRange {
public:
  [[nodiscard]] Id operator[](std::size_t index) const {
    return index < first_.size() ? first_[index] : others_[index - first_.size()];
  }

  void push_back(Id id) {
    if (size_ < first_.size()) {
      first_[size_] = static_cast<std::uint32_t>(id);
    } else {
      append(others_, id);
    }
    ++size_;
  }

  /// Out of line, so that the code which reads a match stays small.
  template <Callable F> [[nodiscard, gnu::noinline]] auto mapped(const F& handle) const {
    std::vector handles(size_, handle(nothing));
    for (std::size_t index = 0; index < size_; ++index) {
      handles[index] = handle((*this)[index]);
    }
    return handles;
  }

  QFUSE_NOINLINE void reverse() {
    IdRange reversed;
    for (std::size_t index = size_; index-- > 0;) {
      reversed.push_back((*this)[index]);
    }
    *this = std::move(reversed);
  }

private:
  std::array<std::uint32_t, 7> first_{};
  std::uint32_t size_ = 0;
  std::vector<Id> others_;
};

/// The values bound to the capture names of pattern P, indexed as in its traits. A search keeps
/// only the single ones, which can then stay in registers, and fills the ranges of its result.
template <Pattern P, bool WithRanges = true> struct Bindings {
  static constexpr const Captures& table = P::traits.captures;
  static constexpr bool is_small =
      P::traits.swaps < most_copies && P::traits.exits << P::traits.swaps <= most_copies;
  static_assert(WithRanges || !table.overflowed,
                "qfuse: a pattern can have at most 24 capture names");
  static_assert(WithRanges || !table.shares_a_range,
                "qfuse: a name inside a repeated step is a range, and cannot be used twice");

  static_assert(WithRanges || !table.mixes_kinds,
                "qfuse: one name cannot stand for an extent and for a value");

  std::array<Id, table.size> single{};
  [[no_unique_address]] std::array<IdRange, WithRanges ? table.ranges_before(table.size) : 0>
      ranges{};

  /// A capture, in the type that it has in `Part`, which is P or a part of it.
  template <Pattern Part, FixedString Name> [[nodiscard]] auto get(const Storage& graph) const {
    constexpr const Captures& own = Part::traits.captures;
    constexpr std::size_t place = own.find(Name.view());
    constexpr bool known = place < own.size && own.list[place].count != Count::hidden;
    static_assert(known, "qfuse: the pattern has no capture of this name");
    if constexpr (known) {
      constexpr std::size_t index = table.find(Name.view());
      const auto handle = [&](Id id) {
        if constexpr (own.list[place].extent) {
          return Symbols::unpacked(id);
        } else if constexpr (own.list[place].node) {
          return Access::node(graph, table.list[index].keeps_node() ? id : graph.at(id).producer);
        } else {
          return Access::value(graph, id);
        }
      };
      if constexpr (own.list[place].count == Count::many) {
        constexpr std::size_t range = table.ranges_before(index);
        return ranges[range].mapped(handle);
      } else if constexpr (own.list[place].count == Count::optional) {
        return single[index] == nothing ? std::nullopt : std::optional(handle(single[index]));
      } else {
        return handle(single[index]);
      }
    } else {
      return Value{};
    }
  }
};

} // namespace qfuse::detail

namespace qfuse::pattern {

/// Captures what P matches. A name that occurs twice must match the same thing in both places.
template <detail::FixedString Name, Pattern P = any> struct as : detail::PatternTag {
  static_assert(!P::traits.skippable, "qfuse: a step that may cover no node cannot be named; name "
                                      "what is inside it, as in maybe<as<\"x\", P>>");
  static constexpr detail::Traits traits = [] {
    detail::Traits all = P::traits;
    all.captures.add({.name = Name.view(), .node = all.node && !all.picks_output}, true);
    all.name = Name.view();
    all.clause = false;
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    return P::match(context, at, [&] { return bind(context, at, next); });
  }
  template <detail::Matching C, detail::NextAt K>
  static bool step(C context, detail::Cursor at, const K& next) {
    return P::step(context, at,
                   [&](detail::Id link) { return bind(context, at, [&] { return next(link); }); });
  }
  template <detail::Matching C, detail::NextAt K>
  static bool advance(C context, detail::Id from, const K& next) {
    return P::advance(context, from, [&](detail::Id to) {
      return bind(context, context.cursor(to), [&] { return next(to); });
    });
  }

  static std::string wanted() { return "the same " + detail::in_quotes(Name.view()); }
  static std::string found(Value value) {
    return detail::in_quotes(value.name()) +
           (value.constant() != nullptr ? ", another constant (same_constant<> compares contents)"
                                        : "");
  }

private:
  template <detail::Matching C, detail::Next K>
  static bool bind(C context, detail::Cursor at, const K& next) {
    constexpr const detail::Captures& table = C::Bindings::table;
    constexpr std::size_t index = table.find(Name.view());
    constexpr detail::Capture capture = table.list[index];
    const detail::Id id = capture.keeps_node() ? at.node : at.value;
    if constexpr (capture.count == detail::Count::many) {
      const bool matched = next();
      if (C::collects && matched) {
        constexpr std::size_t range = table.ranges_before(index);
        context.state->ranges[range].push_back(id);
      }
      return matched;
    } else {
      detail::Id& slot = context.bindings().single[index];
      const detail::Id before = capture.shared ? slot : detail::nothing;
      if (before != detail::nothing && before != id) {
        if constexpr (C::traces) {
          return context.template require<as>(false, at, next);
        }
        return false;
      }
      slot = id;
      if (next()) {
        return true;
      }
      slot = before;
      return false;
    }
  }
};

/// Matches P if a predicate on the named captures returns true, and otherwise backtracks into P.
/// The predicate may take the environment as its last argument.
template <Pattern P, auto Predicate, detail::FixedString... Names>
struct such_that : detail::PatternTag {
  static constexpr detail::Traits traits = P::traits;

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    return P::match(context, at, [&] { return check(context, at, next); });
  }
  template <detail::Matching C, detail::NextAt K>
  static bool step(C context, detail::Cursor at, const K& next) {
    return P::step(context, at,
                   [&](detail::Id link) { return check(context, at, [&] { return next(link); }); });
  }
  template <detail::Matching C, detail::NextAt K>
  static bool advance(C context, detail::Id from, const K& next) {
    return P::advance(context, from, [&](detail::Id to) {
      return check(context, context.cursor(to), [&] { return next(to); });
    });
  }

  static std::string wanted() {
    std::string list;
    (detail::append_item(list, detail::in_quotes(Names.view())), ...);
    return "a predicate on " + list + " to hold";
  }
  static std::string found(Value /*value*/) { return "that it does not"; }

private:
  template <detail::Matching C, detail::Next K>
  static bool check(C context, detail::Cursor at, const K& next) {
    constexpr const detail::Captures& table = C::Bindings::table;
    static_assert(((table.list[table.find(Names.view())].count != detail::Count::many) && ...),
                  "qfuse: such_that<> cannot read a capture inside a repeated step");
    const bool holds = ask(*context.state->environment,
                           context.bindings().template get<P, Names>(context.graph())...);
    if constexpr (C::traces) {
      if (!holds &&
          (detail::lacks_symbols(context.bindings().template get<P, Names>(context.graph())) ||
           ...)) {
        return context.template require<WithHint>(false, at, next);
      }
    }
    return context.template require<such_that>(holds, at, next);
  }

  struct WithHint {
    static std::string wanted() { return such_that::wanted(); }
    static std::string found(Value value) { return such_that::found(value) + detail::symbols_hint; }
  };

  // Out of line, or flattening a matcher would also inline all that the predicate calls.
  template <Environment E, std::copyable... Captured>
  QFUSE_NOINLINE static bool ask([[maybe_unused]] E& environment, const Captured&... captures) {
    if constexpr (std::invocable<decltype(Predicate), const Captured&...>) {
      return Predicate(captures...);
    } else if constexpr (std::invocable<decltype(Predicate), const Captured&..., E&>) {
      return Predicate(captures..., environment);
    } else {
      static_assert(std::is_void_v<E>, "qfuse: such_that<> needs a function that takes its "
                                       "captures, and after them at most the environment");
      return false;
    }
  }
};

/// Names a capture by a template parameter, as in `match[captured<Name>]`.
template <FixedString Name> inline constexpr detail::CaptureName<Name> captured{};

/// Names a capture, as in `match["conv"_c]`.
template <detail::FixedString Name> constexpr detail::CaptureName<Name> operator""_c() {
  return {};
}

} // namespace qfuse::pattern
