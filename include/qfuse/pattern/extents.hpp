// The pattern for a shape, whose extents may have names.
#pragma once

#include "qfuse/pattern/capture.hpp"
#include "qfuse/pattern/context.hpp"

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace qfuse::detail {

/// A number, `dynamic` or a name, as a template argument.
struct WantedExtent {
  std::int64_t number = dynamic;
  std::array<char, 32> letters{};
  std::size_t length = 0;

  template <std::integral T>
  consteval WantedExtent(T extent) : number(static_cast<std::int64_t>(extent)) {}
  template <std::size_t N>
  consteval WantedExtent(const char (&text)[N]) : length(N - 1) { // NOLINT(*-c-arrays)
    static_assert(N <= 33, "qfuse: the name of an extent has at most 32 characters");
    std::copy_n(text, std::min(length, letters.size()), letters.begin());
  }

  [[nodiscard]] constexpr std::string_view name() const { return {letters.data(), length}; }

  [[nodiscard]] std::string to_text() const {
    return length != 0 ? std::string(name()) : number == dynamic ? "?" : std::to_string(number);
  }
};

} // namespace qfuse::detail

namespace qfuse::pattern {

/// A value known to have this shape. An extent is a number, `dynamic` for any, or a name. A name
/// captures an `Extent`, and one that occurs twice must be the same in every run.
template <detail::WantedExtent... Extents> struct shape : detail::Atom<shape<Extents...>> {
  static constexpr detail::Traits traits = [] {
    detail::Traits all;
    for (const std::string_view name : {std::string_view(), Extents.name()...}) {
      if (!name.empty()) {
        all.captures.add({.name = name, .extent = true}, true);
      }
    }
    return all;
  }();

  template <detail::Matching C, detail::Next K>
  static bool match(C context, detail::Cursor at, const K& next) {
    const Value value = context.value(at);
    const auto before = context.bindings().single;
    [[maybe_unused]] std::int64_t axis = 0;
    const bool fits = value.rank() == std::int64_t{sizeof...(Extents)} &&
                      (bind<Extents>(context, value, axis++) && ...);
    if (context.template require<shape>(fits, at, next)) {
      return true;
    }
    context.bindings().single = before;
    return false;
  }

  static std::string wanted() {
    std::string list;
    (detail::append_item(list, Extents.to_text()), ...);
    return "shape [" + list + "]";
  }
  static std::string found(Value value) {
    const bool hints = traits.captures.size != 0 && detail::lacks_symbols(value);
    return to_string(value.type()) + (hints ? detail::symbols_hint : "");
  }

private:
  template <detail::WantedExtent Wanted, detail::Matching C>
  static bool bind([[maybe_unused]] C context, Value value, std::int64_t axis) {
    if constexpr (Wanted.length == 0) {
      return Wanted.number == dynamic || value.extent(axis) == Wanted.number;
    } else {
      constexpr const detail::Captures& table = C::Bindings::table;
      constexpr std::size_t index = table.find(Wanted.name());
      static_assert(table.list[index].count != detail::Count::many,
                    "qfuse: an extent inside a repeated step cannot have a name");
      detail::Id& slot = context.bindings().single[index];
      const detail::Id own = detail::Symbols::packed(value.symbolic_extent(axis));
      return slot == detail::nothing ? (slot = own, true) : slot == own;
    }
  }
};

} // namespace qfuse::pattern
