// The definitions for output.hpp.
#pragma once

#include "qfuse/model/files/output.hpp"
#include "qfuse/model/files/save.hpp"
#include "qfuse/support/file.hpp"
#include "qfuse/support/linkage.hpp"

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>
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

} // namespace qfuse
