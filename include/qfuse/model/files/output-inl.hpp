// The definitions for output.hpp.
#pragma once

#include "qfuse/model/files/output.hpp"
#include "qfuse/model/files/save.hpp"
#include "qfuse/support/file.hpp"
#include "qfuse/support/linkage.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace qfuse {

QFUSE_INLINE bool same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  return detail::same_file(a, b);
}

QFUSE_INLINE void protect(Model& model, const std::vector<std::filesystem::path>& files) {
  for (const std::filesystem::path& file : files) {
    if (!file.empty()) {
      model.envelope.protected_files.push_back(std::filesystem::absolute(file));
    }
  }
}

QFUSE_INLINE void exit_cleanly(int status) { detail::Leftovers::remove_and_exit(status); }

QFUSE_INLINE void check_output(const std::filesystem::path& path, const Model& model,
                               const std::vector<std::filesystem::path>& inputs) {
  Model only_inputs;
  protect(only_inputs, inputs);
  detail::refuse_source(model, path);
  detail::refuse_source(only_inputs, path);
  const detail::AtomicFile trial(path);
}

QFUSE_INLINE std::size_t saved_size(const Model& model) { return detail::stored_size(model); }

QFUSE_INLINE StagedFile::StagedFile(const std::filesystem::path& path, std::string_view bytes) {
  const auto file = std::make_shared<detail::AtomicFile>(path);
  file->write(bytes);
  commit_ = [file] { file->commit(); };
}

QFUSE_INLINE StagedFolder::StagedFolder(const std::filesystem::path& path,
                                        const std::filesystem::path& source) {
  namespace fs = std::filesystem;
  std::error_code error;
  const auto resolved = [&](const fs::path& folder) {
    const fs::path real = fs::weakly_canonical(fs::absolute(folder, error), error);
    return real.has_filename() ? real : real.parent_path();
  };
  const auto refuse = [&](const std::string& why) {
    throw FileError("cannot write the folder " + detail::in_quotes(path.string()) + ": " + why +
                    "; choose another path");
  };
  path_ = resolved(path);
  const fs::path real = resolved(source);
  if (std::mismatch(real.begin(), real.end(), path_.begin(), path_.end()).first == real.end()) {
    refuse("it is the input, or lies within that");
  }
  if (fs::exists(path_, error) && !(fs::is_directory(path_, error) && fs::is_empty(path_, error))) {
    refuse("it exists, and is no empty folder");
  }
  const auto entry = std::make_shared<detail::Leftovers::Entry>(
      path_.parent_path() / ("." + detail::unique_name() + ".tmp"));
  draft_ = {entry, &entry->path()};
  fs::create_directory(*draft_, real, error);
  require(error);
  fs::permissions(*draft_, fs::perms::owner_all, fs::perm_options::add, error);
  require(error);
}

QFUSE_INLINE std::filesystem::path
StagedFolder::place_for(const std::filesystem::path& file) const {
  std::error_code error;
  std::filesystem::create_directories((*draft_ / file).parent_path(), error);
  require(error);
  return *draft_ / file;
}

QFUSE_INLINE void StagedFolder::copy(const std::filesystem::path& from,
                                     const std::filesystem::path& file) const {
  const detail::MappedFile source(from);
  detail::AtomicFile written(place_for(file),
                             detail::permissions_of(from) | std::filesystem::perms::owner_write);
  written.write(source.text());
  written.commit();
}

QFUSE_INLINE void StagedFolder::commit() const {
  std::error_code error;
  // Windows renames onto no folder. Only an empty one can be removed.
  if (std::filesystem::is_directory(path_, error)) {
    std::filesystem::remove(path_, error);
  }
  std::filesystem::rename(*draft_, path_, error);
  require(error);
}

QFUSE_INLINE void StagedFolder::require(std::error_code error) const {
  if (error) {
    detail::fail_on_file("write the folder", path_, error);
  }
}

} // namespace qfuse
