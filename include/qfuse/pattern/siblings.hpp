// A pattern with several roots: the readers of one value.
#pragma once

#include "qfuse/pattern/chain.hpp"
#include "qfuse/pattern/context.hpp"

#include <cstddef>
#include <string>

namespace qfuse::pattern {

/// All the readers of one value that match these steps, if there are two or more. The value matches
/// `Source`. The steps lead on from it as in `forward`, and captures in them are ranges, with an
/// item for each reader. It matches at the first of those readers.
template <Pattern Source, Pattern First, Pattern... Rest>
struct siblings : detail::Atom<siblings<Source, First, Rest...>> {
  static_assert(First::traits.node && !First::traits.spans,
                "qfuse: siblings<Source, Reader, ...> needs one node as its reader");
  static constexpr detail::Traits traits = [] {
    const detail::Traits branch =
        detail::tested_apart(forward<First, Rest...>::traits, detail::Count::many);
    detail::Traits all = detail::together({&Source::traits, &branch});
    all.roots = First::traits.roots;
    all.node = all.leads_on = true;
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    detail::require_anchors<forward<First, Rest...>::traits.open_back>();
    return First::step(context.trying().in_step(2), at, [&](detail::Id source) {
      return source != detail::nothing && onward<3, Rest...>(context.trying(), at.value) &&
             leads(context.trying(), source, at) &&
             Source::match(context.in_step(1).linked(context.link), context.cursor(source),
                           [&] { return next() && gather(context, source); });
    });
  }
  static std::string wanted() { return "a second such reader"; }
  static std::string found(Value /*value*/) { return "none"; }

private:
  struct IsFirst {
    static std::string wanted() { return "the first of the siblings"; }
    static std::string found(Value /*value*/) { return "a later one"; }
  };

  template <std::size_t Step, detail::Matching C>
  static bool onward(C /*context*/, detail::Id /*end*/) {
    return true;
  }
  template <std::size_t Step, Pattern Here, Pattern... Later, detail::Matching C>
  static bool onward(C context, detail::Id from) {
    detail::require_node<Here::traits.node>();
    return Here::advance(context.in_step(Step), from,
                         [&](detail::Id to) { return onward<Step + 1, Later...>(context, to); });
  }

  /// Whether the steps match from one use of the source. A node that reads it twice counts once.
  template <detail::Matching C> static bool branch(C context, detail::Id source, std::size_t slot) {
    const detail::Storage& graph = context.graph();
    const detail::Id reader = graph.reader(source, slot);
    if (reader == detail::sink) {
      return false;
    }
    const detail::Cursor at{reader, graph.output(reader, 0)};
    return First::step(context.in_step(2), at, [&](detail::Id link) {
      return link == source && graph.first_slot(reader, source) == slot &&
             onward<3, Rest...>(context, at.value);
    });
  }

  /// Whether the root, at which the steps match, is the first of two or more such readers.
  template <detail::Matching C> static bool leads(C context, detail::Id source, detail::Cursor at) {
    const std::size_t own = context.graph().first_slot(at.node, source);
    for (std::size_t slot = 0; slot < context.graph().fan_out(source); ++slot) {
      if (slot != own && branch(context, source, slot)) {
        if constexpr (C::traces) {
          // This is the reason, however far the other readers got.
          context.state->trace->best_depth = slot > own ? context.state->trace->best_depth : 0;
        }
        return context.template require<IsFirst>(slot > own, at, detail::accept);
      }
    }
    return context.template require<siblings>(false, context.cursor(source), detail::accept);
  }

  /// Fills the ranges in the order of the readers. Nodes are listed backwards, as everywhere.
  template <detail::Matching C> static bool gather(C context, detail::Id source) {
    const std::size_t uses = context.graph().fan_out(source);
    if constexpr (C::collects) {
      for (std::size_t slot = 0; slot < uses; ++slot) {
        branch(context.template without<detail::mode::records>(), source, slot);
      }
    }
    if constexpr (C::records) {
      for (std::size_t slot = uses; slot-- > 0;) {
        branch(context.template without<detail::mode::collects>(), source, slot);
      }
    }
    return true;
  }
};

} // namespace qfuse::pattern
