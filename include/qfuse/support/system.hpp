// The few calls to the operating system that neither the standard library nor Boost's headers
// offer, in a form for POSIX and one for Windows.
#pragma once

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
// <sys/mman.h> has this internal mask, and onnx/defs/parser.h an enumerator of the same name.
#undef MAP_TYPE
#endif

#include <cstddef>
#include <cstdio>
#include <filesystem>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace qfuse::detail::os {

/// Opens a new file for writing, which child processes do not inherit. Gives null, and sets
/// `errno`, if there is one of that name.
inline std::FILE* create_file(const std::filesystem::path& path,
                              [[maybe_unused]] std::filesystem::perms permissions) {
#ifdef _WIN32
  const int file = ::_wopen(path.c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT,
                            _S_IREAD | _S_IWRITE);
  return file < 0 ? nullptr : ::_fdopen(file, "wb");
#else
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          static_cast<mode_t>(permissions));
  return file < 0 ? nullptr : ::fdopen(file, "wb");
#endif
}

/// Waits until what was written is on the disk.
inline bool flush_to_disk(std::FILE* file) {
#ifdef _WIN32
  return std::fflush(file) == 0 && ::_commit(::_fileno(file)) == 0;
#else
  return std::fflush(file) == 0 && ::fsync(::fileno(file)) == 0;
#endif
}

/// A hint to start writing now, so that `flush_to_disk` has less to wait for.
inline void start_write_back([[maybe_unused]] std::FILE* file) {
#ifdef SYNC_FILE_RANGE_WRITE
  ::sync_file_range(::fileno(file), 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
}

/// A hint that the pages of a mapped file can leave memory. Boost's `advise` calls posix_madvise,
/// in which glibc ignores it.
inline void release_pages([[maybe_unused]] void* first, [[maybe_unused]] std::size_t size) {
#ifdef MADV_DONTNEED
  ::madvise(first, size, MADV_DONTNEED);
#endif
}

/// glibc keeps freed blocks of up to 32 MB for as long as a later one is in use. This hands those
/// back, and has it map each block of a megabyte by itself from now on.
inline void release_free_heap() {
#ifdef __GLIBC__
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20); // NOLINT(concurrency-mt-unsafe): it takes the arena's lock.
  ::malloc_trim(0);
#endif
}

} // namespace qfuse::detail::os
