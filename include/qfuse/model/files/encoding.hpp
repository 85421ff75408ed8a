// A model's bytes as a list of pieces, in which weights are referred to and not copied.
#pragma once

#include "qfuse/model/exporter.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/varint.hpp"

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Protocol Buffers lets fields stand in any order. So the graph goes last in the model, the
/// initializers last in the graph, and each one's data last in it.
class Encoding {
public:
  /// Consumes the exporter's proto. The model that it read must outlive this.
  explicit Encoding(Exporter& exported) {
    onnx::GraphProto& graph = *exported.proto.mutable_graph();
    std::unordered_map<const onnx::TensorProto*, std::string_view> data;
    for (const auto& initializer : graph.initializer()) {
      data[&initializer];
    }
    for (const auto& [proto, tensor] : exported.pending) {
      if (const auto top = data.find(proto); top != data.end()) {
        top->second = as_text(tensor->bytes());
      } else {
        write_data(*tensor, *proto);
      }
    }
    pieces_.resize(2);
    for (const auto& initializer : graph.initializer()) {
      const std::string_view bytes = data[&initializer];
      std::string head = serialized(initializer);
      head += bytes.empty() ? "" : field(onnx::TensorProto::kRawDataFieldNumber, bytes.size());
      add(own(field(onnx::GraphProto::kInitializerFieldNumber, head.size() + bytes.size()) + head));
      add(bytes);
    }
    graph.clear_initializer();
    pieces_[1] = own(serialized(graph));
    size_ += pieces_[1].size();
    exported.proto.clear_graph();
    pieces_[0] =
        own(serialized(exported.proto) + field(onnx::ModelProto::kGraphFieldNumber, size_));
    size_ += pieces_[0].size();
    require_fit(size_);
  }

  [[nodiscard]] const std::vector<std::string_view>& pieces() const { return pieces_; }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// The pieces, joined.
  [[nodiscard]] std::string bytes() const {
    std::string joined;
    joined.reserve(size_);
    for (const std::string_view piece : pieces_) {
      joined += piece;
    }
    return joined;
  }

private:
  static void require_fit(std::size_t size) {
    if (size > limits::message_bytes) {
      throw ModelError("the model is over 2 GB; save it to a file, with external data");
    }
  }

  template <Message M> static std::string serialized(const M& message) {
    require_fit(message.ByteSizeLong());
    return message.SerializeAsString();
  }

  /// The tag and the length that start a field of bytes.
  static std::string field(int number, std::size_t length) {
    std::string bytes(1, static_cast<char>(number << 3 | 2));
    append_varint(bytes, length);
    return bytes;
  }

  std::string_view own(std::string bytes) { return owned_.emplace_back(std::move(bytes)); }

  void add(std::string_view piece) {
    pieces_.push_back(piece);
    size_ += piece.size();
  }

  std::deque<std::string> owned_;
  std::vector<std::string_view> pieces_;
  std::size_t size_ = 0;
};

} // namespace qfuse::detail
