// What a program needs to write and show its results as safely as the command does.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/support/text.hpp"

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <system_error>
#include <vector>

namespace qfuse {

/// Escapes a name from a model or a file so that it is safe on one line of a terminal.
using detail::printable;

/// As in "44.6 MB".
using detail::file_size;

/// Whether two paths are one file, or would be once it is written.
bool same_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// The files that a model was loaded from, its external data included.
inline const std::vector<std::filesystem::path>& source_files(const Model& model) {
  return model.envelope.sources;
}

/// Makes `save` and `check_output` refuse these files, and those in these folders, for this model
/// and all that is made from it.
void protect(Model& model, const std::vector<std::filesystem::path>& files);

/// Removes the drafts and temporary files that are being written, and ends the process at once.
/// Any thread may call it, but no signal handler.
[[noreturn]] void exit_cleanly(int status);

/// Throws `FileError` if `path` cannot be written, or is a file that the model was loaded from, one
/// of `inputs`, or a file in a folder among them. Call it before long work.
void check_output(const std::filesystem::path& path, const Model& model,
                  const std::vector<std::filesystem::path>& inputs = {});

/// The number of bytes that `save` would write. With external data it is an estimate.
std::size_t saved_size(const Model& model);

/// A file that is written beside its path and takes that place, all at once, only in `commit`.
class StagedFile {
public:
  StagedFile(const std::filesystem::path& path, std::string_view bytes);

  void commit() const { commit_(); }

private:
  std::function<void()> commit_;
};

/// The same for a new folder that is made from another. It is as private as that, must not lie
/// within it, and replaces nothing but an empty folder.
class StagedFolder {
public:
  StagedFolder(const std::filesystem::path& path, const std::filesystem::path& source);

  /// Where to write a file that has this path within the folder.
  [[nodiscard]] std::filesystem::path place_for(const std::filesystem::path& file) const;
  void copy(const std::filesystem::path& from, const std::filesystem::path& file) const;
  void commit() const;

private:
  void require(std::error_code error) const;

  std::filesystem::path path_;
  /// Its last owner removes what is there.
  std::shared_ptr<const std::filesystem::path> draft_;
};

} // namespace qfuse
