// Files are read by mapping them, and written whole or not at all. This is qfuse's POSIX layer.
#pragma once

#include "qfuse/support/error.hpp"
#include "qfuse/support/text.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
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

/// Where writing to `path` lands: at the end of its chain of links, where there may be no file yet.
inline std::filesystem::path destination_of(std::filesystem::path path) {
  // As many as Linux follows, so that a circle ends.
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
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status = {};
    if (file.get() < 0 || ::fstat(file.get(), &status) != 0) {
      fail_on_file("read", path);
    }
    if (!S_ISREG(status.st_mode)) {
      throw FileError("cannot read " + in_quotes(path.string()) + ": it is not a regular file");
    }
    size_ = static_cast<std::size_t>(status.st_size);
    start_ = size_ == 0 ? nullptr : ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start_ == MAP_FAILED) {
      fail_on_file("map", path);
    }
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    if (start_ != nullptr) {
      ::munmap(start_, size_);
    }
  }

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(start_), size_};
  }
  [[nodiscard]] std::string_view text() const { return as_text(bytes()); }

  /// Hands the pages read so far back to the system. They are read again if they are needed.
  void release_pages() const {
    if (start_ != nullptr) {
      ::madvise(start_, size_, MADV_DONTNEED);
    }
  }

private:
  void* start_ = nullptr;
  std::size_t size_ = 0;
};

/// Collects bytes beside `path`, which changes only in `commit`, and then all at once. A link stays
/// as it is, and the file that it leads to is written.
class AtomicFile {
public:
  explicit AtomicFile(std::filesystem::path path)
      : path_(std::move(path)), destination_(destination_of(path_)) {
    struct stat earlier = {};
    const bool exists = ::stat(path_.c_str(), &earlier) == 0;
    // This also honours a link that the system refuses to follow.
    if (!exists && errno != ENOENT) {
      fail_on_file("write", path_);
    }
    if (exists && !S_ISREG(earlier.st_mode)) {
      throw FileError("cannot write " + in_quotes(path_.string()) + ": it is not a regular file");
    }
    for (int attempt = 0; file_.get() < 0; ++attempt) {
      draft_ = destination_.parent_path() /
               (".qfuse-" + std::to_string(::getpid()) + "-" + std::to_string(attempt) + ".tmp");
      file_ = Descriptor(::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                exists ? earlier.st_mode & 0777U : 0666U));
      if (file_.get() < 0 && errno != EEXIST) {
        fail_on_file("write", path_);
      }
    }
  }
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() {
    if (!draft_.empty()) {
      ::unlink(draft_.c_str());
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
    if (::fsync(file_.get()) != 0 || ::rename(draft_.c_str(), destination_.c_str()) != 0) {
      fail_on_file("write", path_);
    }
    draft_.clear();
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
    // The disk starts on what is there while more is written, so `commit` has less to wait for.
    if (unsent_ >= batch_size) {
      ::sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      unsent_ = 0;
    }
#endif
  }

  std::filesystem::path path_;
  std::filesystem::path destination_;
  std::filesystem::path draft_;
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

} // namespace qfuse::detail
