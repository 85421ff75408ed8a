// The definitions for output.hpp.
#pragma once

#include "qfuse/model/output.hpp"
#include "qfuse/model/save.hpp"
#include "qfuse/support/file.hpp"
#include "qfuse/support/linkage.hpp"

#include <memory>

namespace qfuse {

QFUSE_INLINE bool same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  return detail::same_file(a, b);
}

QFUSE_INLINE void check_output(const std::filesystem::path& path, const Model& model,
                               const std::vector<std::filesystem::path>& inputs) {
  detail::refuse_source(model, path);
  for (const std::filesystem::path& input : inputs) {
    if (same_file(input, path) ||
        (same_file(input, path.parent_path()) && std::filesystem::exists(path))) {
      throw FileError("cannot write " + detail::in_quotes(path.string()) +
                      ": it is one of the inputs; choose another path");
    }
  }
  const detail::AtomicFile trial(path);
}

QFUSE_INLINE std::size_t saved_size(const Model& model) { return detail::stored_size(model); }

QFUSE_INLINE StagedFile::StagedFile(const std::filesystem::path& path, std::string_view bytes) {
  const auto file = std::make_shared<detail::AtomicFile>(path);
  file->write(bytes);
  commit_ = [file] { file->commit(); };
}

} // namespace qfuse
