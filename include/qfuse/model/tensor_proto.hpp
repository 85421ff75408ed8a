// Between TensorProto and Tensor. Reading moves raw data and maps external data, and copies
// neither.
#pragma once

#include "qfuse/graph/tensor.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/paging.hpp"
#include "qfuse/support/file.hpp"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace qfuse::detail {

class TensorReader {
public:
  /// `model` is the absolute path of the model's file. Without one, external data is refused.
  explicit TensorReader(std::optional<std::filesystem::path> model = std::nullopt)
      : model_(std::move(model)) {}

  /// Takes the data out of `proto`. `name` is for messages.
  Tensor take(onnx::TensorProto& proto, const std::string& name) {
    try {
      return read(proto);
    } catch (const Error& error) {
      throw ModelError("tensor " + in_quotes(name) + ": " + error.what());
    }
  }

  /// Charges a sparse tensor's dense form to `limits::dense_bytes`, or returns false if it does not
  /// fit.
  bool reserve_dense(std::size_t bytes) {
    const bool fits = bytes <= dense_allowance_;
    dense_allowance_ -= fits ? bytes : 0;
    return fits;
  }

  /// The external data files that were read.
  [[nodiscard]] const std::vector<std::filesystem::path>& files() const { return paths_; }

private:
  Tensor read(onnx::TensorProto& proto) {
    const ElementType type = element_type_numbered(proto.data_type());
    if (type == ElementType::unknown) {
      throw ModelError("its element type " + std::to_string(proto.data_type()) + " is unknown");
    }
    if (static_cast<std::size_t>(proto.dims_size()) > limits::rank) {
      throw ModelError("it has more than " + std::to_string(limits::rank) + " axes");
    }
    Shape shape(proto.dims().begin(), proto.dims().end());
    const auto count = element_count(shape);
    if (!count) {
      throw ModelError("its shape " + to_string(shape) + " is negative or too large");
    }
    if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
      const auto size = (static_cast<std::size_t>(*count) * bit_width(type) + 7) / 8;
      return map(proto, type, std::move(shape), size);
    }
    if (type == ElementType::string && proto.string_data_size() != *count) {
      throw ModelError("its strings do not fit its shape " + to_string(shape));
    }
    const auto bytes = std::make_shared<const std::string>(inline_bytes(proto, type));
    return {type, std::move(shape), std::as_bytes(std::span(*bytes)), bytes};
  }

  /// The low `width` bytes of each number in a repeated field.
  template <std::ranges::range Field>
  static std::string packed(const Field& field, std::size_t width) {
    std::string bytes(static_cast<std::size_t>(field.size()) * width, '\0');
    char* out = bytes.data();
    for (const auto number : field) {
      std::memcpy(out, &number, width);
      out += width;
    }
    return bytes;
  }

  static std::string inline_bytes(onnx::TensorProto& proto, ElementType type) {
    using enum ElementType;
    if (type == string) {
      // Strings have no raw form, so they stay in ONNX's encoding.
      onnx::TensorProto strings;
      strings.mutable_string_data()->Swap(proto.mutable_string_data());
      return strings.SerializeAsString();
    }
    if (proto.has_raw_data()) {
      return std::move(*proto.mutable_raw_data());
    }
    switch (type) {
    case float32:
    case complex64: return packed(proto.float_data(), 4);
    case float64:
    case complex128: return packed(proto.double_data(), 8);
    case int64: return packed(proto.int64_data(), 8);
    case uint32:
    case uint64: return packed(proto.uint64_data(), bit_width(type) / 8);
    default: return packed(proto.int32_data(), (bit_width(type) + 7) / 8);
    }
  }

  static std::size_t count_in(const std::string& key, const std::string& text) {
    std::size_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) {
      throw ModelError("the " + key + " of its external data is " + in_quotes(text));
    }
    return number;
  }

  Tensor map(const onnx::TensorProto& proto, ElementType type, Shape shape, std::size_t size) {
    std::string location;
    std::size_t offset = 0;
    for (const auto& entry : proto.external_data()) {
      if (entry.key() == "location") {
        location = entry.value();
      } else if (entry.key() == "offset") {
        offset = count_in("offset", entry.value());
      } else if (entry.key() == "length") {
        size = count_in("length", entry.value());
      }
    }
    const std::shared_ptr<const MappedFile> file = open(location);
    const auto bytes = file->bytes();
    if (offset > bytes.size() || size > bytes.size() - offset || type == ElementType::string) {
      throw ModelError("it needs " + std::to_string(size) + " bytes at offset " +
                       std::to_string(offset) + " of " + in_quotes(location) + ", which has only " +
                       std::to_string(bytes.size()) + "; was that file copied whole?");
    }
    // The pages of a large weight leave memory with it, as its bytes would.
    const auto release = [file, size](const void* /*data*/) {
      if (size >= 1U << 20U) {
        file->release_pages();
      }
    };
    return {type, std::move(shape), bytes.subspan(offset, size), {file.get(), release}};
  }

  std::shared_ptr<const MappedFile> open(const std::string& location) {
    if (const auto known = files_.find(location); known != files_.end()) {
      return known->second;
    }
    if (!model_) {
      throw ModelError("its data is in " + in_quotes(location) + "; load the model from its file");
    }
    paths_.push_back(locate(*model_, location));
    return files_[location] = WeightFiles::open(paths_.back());
  }

  /// Data must lie in the model's folder or beside the model's own file, once links are resolved:
  /// otherwise a model could copy any readable file into its output. The two differ where the model
  /// is a link, as in Hugging Face's cache.
  static std::filesystem::path locate(const std::filesystem::path& model,
                                      const std::string& location) {
    std::error_code error;
    const auto resolved = [&](const std::filesystem::path& path) {
      return std::filesystem::weakly_canonical(path, error);
    };
    const std::filesystem::path home = resolved(model).parent_path();
    std::filesystem::path path = model.parent_path() / location;
    if (!std::filesystem::exists(path, error) && std::filesystem::exists(home / location, error)) {
      path = home / location;
    }
    const std::filesystem::path data = resolved(path);
    const std::filesystem::path within = data.lexically_relative(resolved(model.parent_path()));
    const bool inside = !within.empty() && *within.begin() != "..";
    const bool beside = !home.empty() && data.parent_path() == home;
    if (location.empty() || location.find('\0') != std::string::npos ||
        std::filesystem::path(location).is_absolute() || !(inside || beside)) {
      throw ModelError("its external data " + in_quotes(location) +
                       " lies outside the model's folder; copy the file itself beside the model");
    }
    return path;
  }

  std::optional<std::filesystem::path> model_;
  std::vector<std::filesystem::path> paths_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
  std::size_t dense_allowance_ = limits::dense_bytes;
};

/// Writes all of a tensor but its data.
inline void write_header(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.element_type()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
}

inline void write_data(const Tensor& tensor, onnx::TensorProto& proto) {
  std::string bytes(as_text(tensor.bytes()));
  if (tensor.element_type() == ElementType::string) {
    proto.MergeFrom(parsed<onnx::TensorProto>(bytes));
  } else {
    proto.set_raw_data(std::move(bytes));
  }
}

/// For a tensor that is written back as it is, and so must not point into another folder.
inline void embed_external_data(onnx::TensorProto& proto, TensorReader& tensors) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    write_data(tensors.take(proto, proto.name()), proto);
    proto.clear_external_data();
    proto.clear_data_location();
  }
}

/// Clears all of a TensorProto but its metadata, such as its doc string.
inline void clear_contents(onnx::TensorProto& proto) {
  proto.clear_name();
  proto.clear_dims();
  proto.clear_data_type();
  proto.clear_raw_data();
  proto.clear_float_data();
  proto.clear_double_data();
  proto.clear_int32_data();
  proto.clear_int64_data();
  proto.clear_uint64_data();
  proto.clear_string_data();
  proto.clear_external_data();
  proto.clear_data_location();
}

} // namespace qfuse::detail
