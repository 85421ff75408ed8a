// Patterns that look at the surroundings of a match, such as the readers of a value. Those nodes
// are not part of the match, so they are never fused.
#pragma once

#include "qfuse/pattern/chain.hpp"
#include "qfuse/pattern/context.hpp"

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

namespace qfuse::detail {

constexpr Traits looking_ahead(Traits seen) {
  return {.captures = seen.captures, .exits = seen.exits, .swaps = seen.swaps};
}

/// Matches P at the reader of one use of a value. The use may be any input, unless P picks one with
/// `previous`.
template <Pattern P, Matching C, Next K>
bool match_reader(C context, Id value, std::size_t slot, const K& next) {
  const Id reader = context.graph().reader(value, slot);
  Id link = value;
  return reader != sink && P::match(context.template without<mode::records>().linked(&link),
                                    {reader, context.graph().output(reader, 0)}, next);
}

/// The uses that one look ahead may visit, which keeps matching linear in the graph.
inline constexpr std::size_t most_uses_ahead = 256;

enum class Walk : std::uint8_t { ended, stopped, too_far };

/// Follows a value through any readers that match Through, and calls `stop(value, slot)` for each
/// other use that it comes to, until that returns true.
template <Pattern Through, Matching C, std::predicate<Id, std::size_t> Stop>
Walk walk_ahead(C context, Id start, const Stop& stop) {
  static_assert(Through::traits.captures.size == 0, "qfuse: the way to a use cannot capture");
  const Storage& graph = context.graph();
  std::array<Id, most_uses_ahead> values{start};
  Id* end = values.data() + 1;
  std::size_t uses = graph.fan_out(start);
  for (const Id* value = values.data(); value != end; ++value) {
    for (std::size_t slot = 0; uses <= most_uses_ahead && slot < graph.fan_out(*value); ++slot) {
      if (!match_reader<Through>(context.trying(), *value, slot, accept)) {
        if (stop(*value, slot)) {
          return Walk::stopped;
        }
        continue;
      }
      const Id reader = graph.reader(*value, slot);
      for (std::size_t port = 0; port < graph.fan_out(reader); ++port) {
        const Id result = graph.output(reader, port);
        if (graph.fan_out(result) != 0 && std::find(values.data(), end, result) == end &&
            (uses += graph.fan_out(result)) <= most_uses_ahead) {
          *end++ = result;
        }
      }
    }
  }
  return uses <= most_uses_ahead ? Walk::ended : Walk::too_far;
}

} // namespace qfuse::detail

namespace qfuse::pattern {

/// P must match, but its nodes stay as they are, so others may share them.
template <Pattern P> struct in_context : detail::PatternTag {
  static constexpr detail::Traits traits = P::traits;

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    return P::match(context.template without<detail::mode::records>(), at, next);
  }
  template <detail::Matching C, detail::NextAt K>
  static bool step(C context, detail::Cursor at, const K& next) {
    return P::step(context.template without<detail::mode::records>(), at, next);
  }
  template <detail::Matching C, detail::NextAt K>
  static bool advance(C context, detail::Id from, const K& next) {
    return P::advance(context.template without<detail::mode::records>(), from, next);
  }
};

/// A value with at least one reader that matches.
template <Pattern P> struct read_by : detail::Atom<read_by<P>> {
  static constexpr detail::Traits traits = detail::looking_ahead(P::traits);

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    const std::size_t uses = context.value(at).use_count();
    return context.template require<read_by>(uses > context.graph().at(at.value).exported, at, [&] {
      for (std::size_t slot = 0; slot < uses; ++slot) {
        if (detail::match_reader<P>(context, at.value, slot, next)) {
          return true;
        }
      }
      return false;
    });
  }
  static std::string wanted() { return "a reader"; }
  static std::string found(Value /*value*/) { return "none"; }
};

/// A value that is read, is no graph output, and has only readers that match. Captures inside are
/// ranges.
template <Pattern P> struct only_read_by : detail::Atom<only_read_by<P>> {
  static constexpr detail::Traits traits =
      detail::looking_ahead(detail::tested_apart(P::traits, detail::Count::many));

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    const Value value = context.value(at);
    const bool inner = value.use_count() != 0 && !value.is_graph_output();
    if (!context.template require<only_read_by>(
            inner, at, [&] { return all(context.trying(), at.value) && next(); })) {
      return false;
    }
    if constexpr (C::collects && traits.captures.size != 0) {
      all(context, at.value);
    }
    return true;
  }
  static std::string wanted() { return "uses by nodes alone"; }
  static std::string found(Value value) {
    return value.is_graph_output() ? "a graph output" : "none";
  }

private:
  template <detail::Matching C> static bool all(C context, detail::Id value) {
    for (std::size_t slot = 0; slot < context.graph().fan_out(value); ++slot) {
      if (!detail::match_reader<P>(context, value, slot, detail::accept)) {
        return false;
      }
    }
    return true;
  }
};

/// A value whose every use, past any nodes that match Through, is a reader that matches P. Captures
/// in P are ranges. It fails if that takes more than 256 uses.
template <Pattern Through, Pattern P> struct every_use : detail::Atom<every_use<Through, P>> {
  static constexpr detail::Traits traits =
      detail::looking_ahead(detail::tested_apart(P::traits, detail::Count::many));

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    const bool holds = at.value != detail::nothing && all(context.trying(), at.value);
    if (!context.template require<every_use>(holds, at, next)) {
      return false;
    }
    if constexpr (C::collects && traits.captures.size != 0) {
      all(context, at.value);
    }
    return true;
  }
  static std::string wanted() { return "only uses that end in the pattern"; }
  static std::string found(Value /*value*/) { return "another"; }

private:
  template <detail::Matching C> static bool all(C context, detail::Id start) {
    return detail::walk_ahead<Through>(context, start, [&](detail::Id value, std::size_t slot) {
             return !detail::match_reader<P>(context, value, slot, detail::accept);
           }) == detail::Walk::ended;
  }
};

/// The same for at least one of the first 256 uses. At the root, it may start from any result.
template <Pattern Through, Pattern P> struct some_use : detail::Atom<some_use<Through, P>> {
  static constexpr detail::Traits traits = [] {
    detail::Traits all = detail::looking_ahead(P::traits);
    all.any_output = true;
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    const auto fits = [&](detail::Id value, std::size_t slot) {
      return detail::match_reader<P>(context, value, slot, next);
    };
    return (at.value != detail::nothing &&
            detail::walk_ahead<Through>(context, at.value, fits) == detail::Walk::stopped) ||
           context.template require<some_use>(false, at, detail::accept);
  }
  static std::string wanted() { return "a use that ends in the pattern"; }
  static std::string found(Value /*value*/) { return "none"; }
};

/// A value whose readers match these steps, as they would in `forward`.
template <Pattern... Steps> struct feeds : detail::Atom<feeds<Steps...>> {
  static constexpr detail::Traits traits = detail::looking_ahead(forward<Steps...>::traits);

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    detail::require_anchors<forward<Steps...>::traits.open_back>();
    return forward<Steps...>::advance(context.template without<detail::mode::records>(), at.value,
                                      [&](detail::Id /*end*/) { return next(); });
  }
};

} // namespace qfuse::pattern
