// The definitions for api.hpp, apart from the search itself.
#pragma once

#include "qfuse/autotune/api.hpp"
#include "qfuse/autotune/regions_text.hpp"
#include "qfuse/support/file.hpp"
#include "qfuse/support/linkage.hpp"

#include <filesystem>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse {

QFUSE_INLINE std::vector<std::string> load_node_filter(const std::filesystem::path& path) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  constexpr std::string_view blanks = " \t\r\v\f";
  const std::string text(detail::MappedFile(path).text());
  std::istringstream lines(
      text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
  std::vector<std::string> globs;
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(blanks) + 1);
    line.erase(0, line.find_first_not_of(blanks));
    if (!line.empty() && !line.starts_with('#')) {
      globs.push_back(line);
    }
  }
  if (globs.empty()) {
    throw DataError("the node filter " + detail::in_quotes(path.string()) + " lists no names");
  }
  return globs;
}

QFUSE_INLINE std::string regions_table(const Model& prepared) {
  return detail::describe_regions(prepared.graph);
}

} // namespace qfuse
