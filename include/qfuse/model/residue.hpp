// What a file said of a value, packed into the one string that a vertex keeps for the purpose.
#pragma once

#include "qfuse/graph/storage.hpp"

#include <string>
#include <string_view>

namespace qfuse::detail {

struct ValueResidue {
  /// Its ValueInfoProto, without the name.
  std::string_view declaration;
  /// Its TensorProto, without the name and the contents.
  std::string_view tensor;

  static ValueResidue of(const Details& details) {
    const std::string_view all = details.residue;
    const std::size_t start = all.find(':') + 1;
    const std::size_t length = all.empty() ? 0 : std::stoul(std::string(all.substr(0, start)));
    return {all.substr(start, length), all.substr(start + length)};
  }

  [[nodiscard]] std::string packed() const {
    return declaration.empty() && tensor.empty()
               ? std::string()
               : (std::to_string(declaration.size()) + ':').append(declaration).append(tensor);
  }
};

} // namespace qfuse::detail
