// The protobuf fields of a value that the graph has no member for, packed into `Details::unparsed`.
#pragma once

#include "qfuse/graph/storage.hpp"

#include <string>
#include <string_view>

namespace qfuse::detail {

struct UnparsedValue {
  static constexpr std::string_view sparse_mark = "s";

  /// Its ValueInfoProto, without the name.
  std::string_view declaration;
  /// Its TensorProto, without the name and the contents.
  std::string_view tensor;
  /// Whether the file stored it as a sparse tensor.
  bool sparse = false;

  static UnparsedValue of(const Details& details) {
    std::string_view all = details.unparsed;
    const bool marked = all.starts_with(sparse_mark);
    all.remove_prefix(marked ? sparse_mark.size() : 0);
    const std::size_t start = all.find(':') + 1;
    const std::size_t length = all.empty() ? 0 : std::stoul(std::string(all.substr(0, start)));
    return {all.substr(start, length), all.substr(start + length), marked};
  }

  [[nodiscard]] std::string packed() const {
    std::string text(sparse ? sparse_mark : "");
    if (!declaration.empty() || !tensor.empty()) {
      text.append(std::to_string(declaration.size()) + ':').append(declaration).append(tensor);
    }
    return text;
  }
};

} // namespace qfuse::detail
