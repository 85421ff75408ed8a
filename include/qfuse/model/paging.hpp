// A large model's weights lie in mapped files, from which the system reads them as they are needed.
// So its rescaled and quantized versions take room on the disk, and only the one in use takes
// memory.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/support/file.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// From this many bytes of weights on, memory counts for more than a little time.
inline constexpr std::size_t large_model = std::size_t{256} << 20U;

inline bool is_large(const Graph& graph) { return weight_bytes(graph) >= large_model; }

/// The files in which the weights of the process lie.
class WeightFiles {
public:
  static std::shared_ptr<const MappedFile> open(const std::filesystem::path& path) {
    auto file = std::make_shared<const MappedFile>(path);
    const std::lock_guard lock(all().mutex_);
    std::erase_if(all().files_, [](const auto& entry) { return entry.second.expired(); });
    all().files_[file->bytes().data()] = file;
    return file;
  }

  static bool hold(const Tensor& weight) {
    const std::lock_guard lock(all().mutex_);
    const auto next = all().files_.upper_bound(weight.bytes().data());
    const auto file = next == all().files_.begin() ? nullptr : std::prev(next)->second.lock();
    return file && std::less()(weight.bytes().data(), file->bytes().data() + file->bytes().size());
  }

  /// Where a large model is at work, hands back the pages that were read, and returns true.
  static bool release_pages() {
    std::vector<std::shared_ptr<const MappedFile>> files;
    std::size_t bytes = 0;
    const std::lock_guard lock(all().mutex_);
    for (const auto& entry : all().files_) {
      if (const auto file = entry.second.lock()) {
        bytes += files.emplace_back(file)->bytes().size();
      }
    }
    if (bytes >= large_model) {
      std::ranges::for_each(files, &MappedFile::release_pages);
    }
    return bytes >= large_model;
  }

  /// The same, and the free heap too.
  static void release_memory() {
    if (release_pages()) {
      os::release_free_heap();
    }
  }

private:
  static WeightFiles& all() {
    static WeightFiles files;
    return files;
  }

  std::mutex mutex_;
  /// By their first bytes.
  std::map<const std::byte*, std::weak_ptr<const MappedFile>> files_;
};

/// While it lives, pages that were read keep leaving memory. A runtime copies each weight as it
/// loads a model, and would otherwise hold them all twice.
class PageSweeper {
public:
  PageSweeper() {
    sweeps_ = std::async(std::launch::async, [ended = end_.get_future()] {
      while (ended.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout) {
        WeightFiles::release_pages();
      }
    });
  }

private:
  std::future<void> sweeps_;
  /// It is destroyed first, which ends the sweeps.
  std::promise<void> end_;
};

/// The same numbers in a private temporary file. A small tensor stays where it is, and so does any
/// for which the disk has no room.
inline Tensor paged(const Tensor& weight) try {
  struct Owner {
    TemporaryFolder folder;
    std::shared_ptr<const MappedFile> file;
  };
  const std::string_view bytes = as_text(weight.bytes());
  if (bytes.size() < 1U << 18U || WeightFiles::hold(weight)) {
    return weight;
  }
  const auto owner = std::make_shared<Owner>();
  const std::filesystem::path path = owner->folder.path() / "weight";
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) {
    return weight;
  }
  owner->file = WeightFiles::open(path);
  // The mapping outlives the name, so a killed process leaves nothing. Windows refuses for now.
  std::error_code in_use;
  std::filesystem::remove_all(owner->folder.path(), in_use);
  return {weight.element_type(), weight.shape(), owner->file->bytes(), owner};
} catch (const FileError&) {
  return weight;
}

/// Does that to the constants of a graph. Those that share their numbers go on doing so.
inline void page_out(Graph& graph) {
  std::map<std::tuple<const std::byte*, ElementType, std::size_t>, Tensor> moved;
  for (Id id = 0; id < graph.id_limit(); ++id) {
    const Tensor* weight = graph[static_cast<ValueId>(id)].constant();
    if (weight == nullptr || !is_numeric(weight->element_type())) {
      continue;
    }
    const auto [place, is_new] =
        moved.try_emplace({weight->bytes().data(), weight->element_type(), weight->size()});
    if (is_new) {
      place->second = paged(*weight);
    }
    if (place->second.bytes().data() != weight->bytes().data()) {
      storage_of(graph).at(id).details->constant =
          std::make_shared<const Tensor>(place->second.reshaped(weight->shape()));
    }
  }
  WeightFiles::release_memory();
}

inline void page_out_if_large(Graph& graph) {
  if (is_large(graph)) {
    page_out(graph);
  }
}

} // namespace qfuse::detail
