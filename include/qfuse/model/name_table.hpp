// A set of vertices by name. Loading and saving look up every name, and a std::unordered_map would
// allocate for each.
#pragma once

#include "qfuse/graph/vertex.hpp"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Open addressing, at most half full. The names must outlive the table.
class NameTable {
public:
  explicit NameTable(std::size_t expected = 0) : slots_(std::bit_ceil(2 * expected + 2)) {
    entries_.reserve(expected);
  }

  /// The vertex of that name, or `nothing`.
  [[nodiscard]] Id find(std::string_view name) const {
    const Slot slot = slots_[position(name, hash(name))];
    return slot.entry == 0 ? nothing : entries_[slot.entry - 1].id;
  }

  /// False if the name is taken.
  bool insert(std::string_view name, Id id) {
    const std::uint32_t code = hash(name);
    Slot& slot = slots_[position(name, code)];
    if (slot.entry != 0) {
      return false;
    }
    entries_.push_back({name, id});
    slot = {code, static_cast<std::uint32_t>(entries_.size())};
    if (2 * entries_.size() > slots_.size()) {
      for (const Slot old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (old.entry != 0) {
          slots_[position(entries_[old.entry - 1].name, old.code)] = old;
        }
      }
    }
    return true;
  }

private:
  struct Entry {
    std::string_view name;
    Id id;
  };
  struct Slot {
    std::uint32_t code = 0;
    /// From 1, or 0 if the slot is free.
    std::uint32_t entry = 0;
  };

  static std::uint32_t hash(std::string_view name) {
    return static_cast<std::uint32_t>(std::hash<std::string_view>{}(name));
  }

  /// The slot that holds a name, or else the free one that would.
  [[nodiscard]] std::size_t position(std::string_view name, std::uint32_t code) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = code & mask;
    while (slots_[at].entry != 0 &&
           (slots_[at].code != code || entries_[slots_[at].entry - 1].name != name)) {
      at = (at + 1) & mask;
    }
    return at;
  }

  std::vector<Slot> slots_;
  std::vector<Entry> entries_;
};

} // namespace qfuse::detail
