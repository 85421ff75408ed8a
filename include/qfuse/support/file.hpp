// Files are read by mapping them, and written atomically.
#pragma once

#include "qfuse/support/error.hpp"
#include "qfuse/support/progress.hpp"
#include "qfuse/support/system.hpp"
#include "qfuse/support/text.hpp"

#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace qfuse::detail {

[[noreturn]] inline void fail_on_file(std::string_view verb, const std::filesystem::path& path,
                                      std::error_code error = {errno, std::generic_category()}) {
  throw FileError("cannot " + std::string(verb) + " " + in_quotes(path.string()) + ": " +
                  error.message());
}

/// A name that no other process will choose.
inline std::string unique_name() {
  std::random_device random;
  return "qfuse-" + std::to_string(random()) + "-" + std::to_string(random());
}

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The file that a write to `path` changes: the end of its chain of symbolic links. It need not
/// exist yet.
inline std::filesystem::path destination_of(std::filesystem::path path) {
  // Linux follows 40 links too. The limit ends a cycle of links.
  for (int links = 0; links < 40; ++links) {
    std::error_code no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, no_link);
    if (no_link) {
      break;
    }
    path = path.parent_path() / target;
  }
  return path;
}

inline std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Whether two paths are one file, or would be once it is written.
inline bool same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  if (a.empty() || b.empty()) {
    return false;
  }
  std::error_code missing;
  const std::filesystem::path first = destination_of(a);
  const std::filesystem::path second = destination_of(b);
  return std::filesystem::equivalent(a, b, missing) ||
         (first.filename() == second.filename() &&
          std::filesystem::equivalent(folder_of(first), folder_of(second), missing));
}

/// A whole regular file, mapped for reading.
class MappedFile {
public:
  explicit MappedFile(const std::filesystem::path& path) {
    namespace ipc = boost::interprocess;
    // Checked before opening, since opening a pipe would wait for a writer.
    std::error_code error;
    const bool is_regular = std::filesystem::is_regular_file(path, error);
    if (error) {
      fail_on_file("read", path, error);
    }
    if (!is_regular) {
      throw FileError("cannot read " + in_quotes(path.string()) + ": it is not a regular file");
    }
    try {
      const ipc::file_mapping file(path.string().c_str(), ipc::read_only);
      if (std::filesystem::file_size(path, error) != 0) {
        region_ = ipc::mapped_region(file, ipc::read_private);
      }
    } catch (const ipc::interprocess_exception& refusal) {
      fail_on_file("read", path,
                   {static_cast<int>(refusal.get_native_error()), std::system_category()});
    }
  }

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(region_.get_address()), region_.get_size()};
  }
  [[nodiscard]] std::string_view text() const { return as_text(bytes()); }

  /// Hands the pages read so far back to the system. They are read again if they are needed.
  void release_pages() const { os::release_pages(region_.get_address(), region_.get_size()); }

private:
  boost::interprocess::mapped_region region_;
};

/// The drafts and temporary folders of the process, for one that must end without unwinding.
class Leftovers {
public:
  /// Lists a path for as long as it lives, and then removes it.
  class Entry {
  public:
    explicit Entry(std::filesystem::path path) : path_(std::move(path)) {
      const std::lock_guard lock(all().mutex_);
      all().paths_.insert(path_);
    }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() {
      const std::lock_guard lock(all().mutex_);
      std::error_code gone;
      std::filesystem::remove_all(path_, gone);
      all().paths_.erase(path_);
    }

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  private:
    std::filesystem::path path_;
  };

  [[noreturn]] static void remove_and_exit(int status) {
    const std::lock_guard lock(all().mutex_);
    for (std::error_code gone; const std::filesystem::path& path : all().paths_) {
      std::filesystem::remove_all(path, gone);
    }
    std::_Exit(status);
  }

private:
  /// Never destroyed, so that it outlives every entry.
  static Leftovers& all() {
    static auto* const leftovers = new Leftovers;
    return *leftovers;
  }

  std::mutex mutex_;
  std::set<std::filesystem::path> paths_;
};

/// Those of the file at a path, or else those that a new one may have.
inline std::filesystem::perms permissions_of(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code missing;
  const fs::file_status status = fs::status(path, missing);
  return fs::exists(status) ? status.permissions() & fs::perms::all : fs::perms{0666};
}

/// Writes to a temporary file that `commit` renames to `path`. If `path` is a symbolic link, the
/// link stays and its target is replaced.
class AtomicFile {
public:
  /// The file allows no more than an earlier one at `path` did, and no more than `at_most`.
  explicit AtomicFile(std::filesystem::path path,
                      std::filesystem::perms at_most = std::filesystem::perms::all)
      : path_(std::move(path)), destination_(destination_of(path_)),
        temporary_(destination_.parent_path() / ("." + unique_name() + ".tmp")) {
    namespace fs = std::filesystem;
    std::error_code error;
    const fs::file_status earlier = fs::status(path_, error);
    // This also fails for a link that the system refuses to follow.
    if (!fs::status_known(earlier)) {
      fail_on_file("write", path_, error);
    }
    if (fs::exists(earlier) && !fs::is_regular_file(earlier)) {
      throw FileError("cannot write " + in_quotes(path_.string()) + ": it is not a regular file");
    }
    file_.reset(os::create_file(temporary_.path(), permissions_of(path_) & at_most));
    if (file_ == nullptr) {
      fail_on_file("write", path_);
    }
  }
  void write(std::string_view bytes) {
    Interruptible::poll();
    if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, open_file()) != 1) {
      fail_on_file("write", path_);
    }
    if ((unsent_ += bytes.size()) >= batch_size) {
      os::start_write_back(open_file());
      unsent_ = 0;
    }
  }

  void commit() {
    if (!os::flush_to_disk(open_file())) {
      fail_on_file("write", path_);
    }
    // Windows cannot rename a file that is open.
    file_.reset();
    std::error_code error;
    std::filesystem::rename(temporary_.path(), destination_, error);
    if (error) {
      fail_on_file("write", path_, error);
    }
  }

private:
  static constexpr std::size_t batch_size = std::size_t{1} << 22U;

  struct Close {
    void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
  };

  [[nodiscard]] std::FILE* open_file() const {
    if (file_ == nullptr) {
      throw FileError("cannot write " + in_quotes(path_.string()) + ": it is committed already");
    }
    return file_.get();
  }

  std::filesystem::path path_;
  std::filesystem::path destination_;
  Leftovers::Entry temporary_;
  std::unique_ptr<std::FILE, Close> file_;
  std::size_t unsent_ = 0;
};

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

/// A private folder that is removed with all that it holds.
class TemporaryFolder {
public:
  TemporaryFolder() : folder_(created()) {}

  [[nodiscard]] const std::filesystem::path& path() const { return folder_.path(); }

private:
  static std::filesystem::path created() {
    namespace fs = std::filesystem;
    std::error_code error;
    fs::path path = fs::temp_directory_path(error) / unique_name();
    if (!error && !fs::create_directory(path, error) && !error) {
      error = std::make_error_code(std::errc::file_exists);
    }
    if (!error) {
      fs::permissions(path, fs::perms::owner_all, error);
    }
    if (error) {
      fail_on_file("create the temporary folder", path, error);
    }
    return path;
  }

  Leftovers::Entry folder_;
};

} // namespace qfuse::detail
