// All of the core's POSIX calls: files, clocks and globs. Files are read by mapping them, and
// written atomically.
#pragma once

#include "qfuse/support/error.hpp"
#include "qfuse/support/text.hpp"

#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

// <sys/mman.h> has this internal mask, and onnx/defs/parser.h an enumerator of the same name.
#undef MAP_TYPE

namespace qfuse::detail {

[[noreturn]] inline void fail_on_file(std::string_view verb, const std::filesystem::path& path,
                                      int code = errno) {
  throw FileError("cannot " + std::string(verb) + " " + in_quotes(path.string()) + ": " +
                  std::generic_category().message(code));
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

/// Owns a file descriptor.
class Descriptor {
public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) {
      ::close(number_);
    }
  }

  [[nodiscard]] int get() const { return number_; }

private:
  int number_;
};

/// A whole regular file, mapped for reading.
class MappedFile {
public:
  explicit MappedFile(const std::filesystem::path& path) {
    namespace ipc = boost::interprocess;
    // Checked before opening, since opening a pipe would wait for a writer.
    struct stat status = {};
    if (::stat(path.c_str(), &status) != 0) {
      fail_on_file("read", path);
    }
    if (!S_ISREG(status.st_mode)) {
      throw FileError("cannot read " + in_quotes(path.string()) + ": it is not a regular file");
    }
    try {
      const ipc::file_mapping file(path.c_str(), ipc::read_only);
      if (status.st_size != 0) {
        region_ = ipc::mapped_region(file, ipc::read_private);
      }
    } catch (const ipc::interprocess_exception& error) {
      fail_on_file("read", path, error.get_native_error());
    }
  }

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(region_.get_address()), region_.get_size()};
  }
  [[nodiscard]] std::string_view text() const { return as_text(bytes()); }

  /// Hands the pages read so far back to the system. They are read again if they are needed.
  void release_pages() const {
    // mapped_region::advise calls posix_madvise, in which glibc ignores this advice.
    ::madvise(region_.get_address(), region_.get_size(), MADV_DONTNEED);
  }

private:
  boost::interprocess::mapped_region region_;
};

/// Writes to a temporary file that `commit` renames to `path`. If `path` is a symbolic link, the
/// link stays and its target is replaced.
class AtomicFile {
public:
  explicit AtomicFile(std::filesystem::path path)
      : path_(std::move(path)), destination_(destination_of(path_)) {
    struct stat earlier = {};
    const bool exists = ::stat(path_.c_str(), &earlier) == 0;
    // This also fails for a link that the system refuses to follow.
    if (!exists && errno != ENOENT) {
      fail_on_file("write", path_);
    }
    if (exists && !S_ISREG(earlier.st_mode)) {
      throw FileError("cannot write " + in_quotes(path_.string()) + ": it is not a regular file");
    }
    for (int attempt = 0; file_.get() < 0; ++attempt) {
      temporary_ = destination_.parent_path() / (".qfuse-" + std::to_string(::getpid()) + "-" +
                                                 std::to_string(attempt) + ".tmp");
      file_ = Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                exists ? earlier.st_mode & 0777U : 0666U));
      if (file_.get() < 0 && errno != EEXIST) {
        fail_on_file("write", path_);
      }
    }
  }
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() {
    if (!temporary_.empty()) {
      ::unlink(temporary_.c_str());
    }
  }

  void write(std::string_view bytes) {
    if (buffer_.size() + bytes.size() > buffer_size) {
      write_through(std::exchange(buffer_, {}));
    }
    if (bytes.size() > buffer_size) {
      write_through(bytes);
    } else {
      buffer_ += bytes;
    }
  }

  void commit() {
    write_through(std::exchange(buffer_, {}));
    if (::fsync(file_.get()) != 0 || ::rename(temporary_.c_str(), destination_.c_str()) != 0) {
      fail_on_file("write", path_);
    }
    temporary_.clear();
  }

private:
  static constexpr std::size_t buffer_size = std::size_t{1} << 16U;
  static constexpr std::size_t batch_size = std::size_t{1} << 22U;

  void write_through(std::string_view bytes) {
    unsent_ += bytes.size();
    while (!bytes.empty()) {
      const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) {
        fail_on_file("write", path_);
      }
      bytes.remove_prefix(written < 0 ? 0 : static_cast<std::size_t>(written));
    }
#ifdef SYNC_FILE_RANGE_WRITE
    // Starts writing back now, so that the fsync in `commit` has less to wait for.
    if (unsent_ >= batch_size) {
      ::sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      unsent_ = 0;
    }
#endif
  }

  std::filesystem::path path_;
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  Descriptor file_;
  std::string buffer_;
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
  TemporaryFolder() {
    std::error_code error;
    std::string name = (std::filesystem::temp_directory_path(error) / "qfuse-XXXXXX").string();
    if (error || ::mkdtemp(name.data()) == nullptr) {
      fail_on_file("create the temporary folder", name, error ? error.value() : errno);
    }
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
  std::filesystem::path path_;
};

/// Milliseconds on the monotonic clock, or of the calling thread's processor time.
inline double now_ms(bool thread_time) {
  std::timespec now{};
  ::clock_gettime(thread_time ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) * 1e-6;
}

/// The present time in ISO 8601.
inline std::string utc_timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  ::gmtime_r(&now, &parts);
  std::array<char, 40> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S+00:00", &parts)};
}

inline bool matches_glob(const std::string& glob, const std::string& text) {
  return ::fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

} // namespace qfuse::detail
