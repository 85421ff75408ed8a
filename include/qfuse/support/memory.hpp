// Memory for large graphs. Walking one misses the TLB at nearly every node,
// unless it lies in huge pages.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory_resource>

// <sys/mman.h> has this internal mask, and onnx/defs/parser.h an enumerator of the same name.
#undef MAP_TYPE

namespace qfuse::detail {

/// A hint, for memory that has not been written yet. Where there are no huge pages it does nothing.
inline void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t size) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t page = std::size_t{2} << 20U;
  if (const std::size_t lead = (0 - reinterpret_cast<std::uintptr_t>(start)) % page;
      size >= lead + page) {
    ::madvise(static_cast<std::byte*>(start) + lead, (size - lead) / page * page, MADV_HUGEPAGE);
  }
#endif
}

/// Hands out memory in order, and frees all of it at once.
class Arena {
public:
  void* allocate(std::size_t size) { return blocks_.allocate(size, alignof(void*)); }

private:
  struct Source final : std::pmr::memory_resource {
    void* do_allocate(std::size_t size, std::size_t alignment) override {
      void* block = std::pmr::new_delete_resource()->allocate(size, alignment);
      prefer_huge_pages(block, size);
      return block;
    }
    void do_deallocate(void* block, std::size_t size, std::size_t alignment) override {
      std::pmr::new_delete_resource()->deallocate(block, size, alignment);
    }
    [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
      return this == &other;
    }
  };

  Source source_;
  std::pmr::monotonic_buffer_resource blocks_{&source_};
};

} // namespace qfuse::detail
