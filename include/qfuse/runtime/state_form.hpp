// The inputs of a model with state that qfuse can make: the state, and for a decoder its mask, its
// positions and its choice of branch.
#pragma once

#include "qfuse/runtime/inputs.hpp"
#include "qfuse/runtime/pieces.hpp"
#include "qfuse/runtime/runner.hpp"
#include "qfuse/runtime/state_links.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// What the file calls an axis of an input, if anything.
inline std::string axis_name(Value input, int axis) {
  const onnx::TypeProto declared = declared_type(input);
  const auto& axes = declared.tensor_type().shape().dim();
  return axis < axes.size() ? axes[axis].dim_param() : "";
}

/// onnxruntime-genai leaves the last extent of a cache open, but the query shows it.
inline std::int64_t head_size_of(Value cache) {
  for (const auto [reader, port] : cache.readers()) {
    if (reader.is("com.microsoft::GroupQueryAttention") && reader.input(0).extent(-1) > 0) {
      const auto heads = reader.attribute<std::int64_t>("num_heads", 1) +
                         (reader.input(1) ? 0 : 2 * reader.attribute_or("kv_num_heads", 0));
      return reader.input(0).extent(-1) / std::max<std::int64_t>(heads, 1);
    }
  }
  return cache.extent(-1);
}

class StateForm {
public:
  struct Link {
    std::string input;
    std::size_t output = 0;
    ElementType element{};
    /// That of the first run, with `dynamic` for the batch.
    Shape start{};
    /// The axis along which a cache grows, or 0.
    std::size_t grows = 0;
  };

  explicit StateForm(const Model& model) {
    const std::map<std::string, std::size_t> outputs = state_links(model);
    std::vector<Value> others = model.graph.inputs();
    std::erase_if(others, [&](Value input) { return outputs.contains(input.name()); });
    if (outputs.empty()) {
      return;
    }
    const Value data = main_input(others);
    data_ = data.name();
    for (const Value input : model.graph.inputs()) {
      if (outputs.contains(input.name())) {
        links_.push_back(link_for(input, outputs.at(input.name()), axis_name(data, 0)));
      }
    }
    is_decoder_ = data.rank() >= 2 && data.extent(1) == dynamic && links_.front().grows != 0 &&
                  (!is_floating(data.element_type()) || data_ == "inputs_embeds");
    for (const Value input : is_decoder_ ? others : std::vector<Value>()) {
      note_companion(input, data);
    }
  }

  [[nodiscard]] const std::vector<Link>& links() const { return links_; }
  /// It reads any number of tokens, and keeps a cache that grows by them.
  [[nodiscard]] bool is_decoder() const { return is_decoder_; }
  /// The input that holds a decoder's tokens.
  [[nodiscard]] const std::string& tokens() const { return data_; }

  [[nodiscard]] bool makes(const std::string& input) const {
    return companions_.contains(input) || std::ranges::count(links_, input, &Link::input) != 0;
  }

  [[nodiscard]] bool is_state(std::size_t output) const {
    return std::ranges::count(links_, output, &Link::output) != 0;
  }

  /// Of a decoder's feed.
  [[nodiscard]] std::int64_t length_of(const Feed& feed) const {
    return feed.at(data_).shape().at(1);
  }

  /// Whether a complete feed gives a decoder more than so many tokens, and an empty cache.
  [[nodiscard]] bool is_prompt(const Feed& feed, std::int64_t more_than) const {
    return is_decoder_ && past_of(feed) == 0 && length_of(feed) > more_than;
  }

  /// Adds what a feed lacks. Without a `state` it is that of a first run.
  [[nodiscard]] Feed completed(Feed feed, const Feed& state = {}) const {
    const Shape& data = feed.at(data_).shape();
    feed.insert(state.begin(), state.end());
    for (const Link& link : links_) {
      if (!feed.contains(link.input)) {
        Shape shape = link.start;
        std::ranges::replace(shape, dynamic, data.size() < 2 ? 1 : data.front());
        feed[link.input] = filled(shape, 0).cast(link.element);
      }
    }
    for (const auto& [name, companion] : companions_) {
      if (!feed.contains(name)) {
        feed[name] = made(companion.role, feed).cast(companion.element);
      }
    }
    return feed;
  }

  /// What the next run goes on from. A merged decoder gives empty tensors for what stays the same.
  [[nodiscard]] Feed state_after(const Feed& feed, const std::vector<Tensor>& outputs) const {
    Feed state;
    for (const Link& link : links_) {
      const Tensor& next = outputs.at(link.output);
      state[link.input] =
          next.size() != 0 || !feed.contains(link.input) ? next : feed.at(link.input);
    }
    return state;
  }

  /// The tokens of a prompt from `first` to `end`. It is still to be completed.
  [[nodiscard]] Feed part(const Feed& prompt, std::int64_t first, std::int64_t end) const {
    Feed cut;
    for (const auto& [name, tensor] : prompt) {
      if (per_token_.contains(name) || name == mask_) {
        cut[name] = columns_of(tensor, name == mask_ ? 0 : first, end);
      } else if (!makes(name) || name == encoder_mask) {
        cut[name] = tensor;
      }
    }
    return cut;
  }

private:
  enum class Role : std::uint8_t { mask, positions, cache_positions, has_past, encoder_mask };

  struct Companion {
    Role role;
    ElementType element;
  };

  static constexpr const char* encoder_mask = "encoder_attention_mask";

  static Value main_input(const std::vector<Value>& inputs) {
    const auto named = std::ranges::find_if(inputs, [](Value input) {
      return input.name().ends_with("input_ids") || input.name() == "inputs_embeds";
    });
    return named != inputs.end() ? *named : inputs.front();
  }

  static Link link_for(Value input, std::size_t output, const std::string& batch) {
    Link link{input.name(), output, input.element_type(), input.shape().value_or(Shape())};
    if (input.rank() == 4) {
      link.start.back() = head_size_of(input);
    }
    std::size_t batch_axis = std::ranges::find(link.start, dynamic) - link.start.begin();
    for (std::size_t axis = 0; !batch.empty() && axis < link.start.size(); ++axis) {
      batch_axis = axis_name(input, static_cast<int>(axis)) == batch ? axis : batch_axis;
    }
    for (std::size_t axis = 1; axis < link.start.size(); ++axis) {
      // With a fixed batch, a cache's only open axis is that of its tokens.
      if (link.start[axis] == dynamic && (axis != batch_axis || (input.rank() >= 4 && axis >= 2))) {
        link.start[axis] = 0;
        link.grows = link.grows != 0 ? link.grows : axis;
      }
    }
    return link;
  }

  void note_companion(Value input, Value tokens) {
    const std::string& name = input.name();
    const auto note = [&](Role role) { companions_[name] = {role, input.element_type()}; };
    const bool is_matrix = input.rank() == 2;
    if (name == encoder_mask && is_matrix) {
      note(Role::encoder_mask);
    } else if (name.ends_with("attention_mask") && is_matrix) {
      note(Role::mask);
      mask_ = name;
    } else if (name == "position_ids" && is_matrix) {
      note(Role::positions);
      per_token_.insert(name);
    } else if (name == "cache_position" && input.rank() == 1) {
      note(Role::cache_positions);
    } else if (name == "use_cache_branch" && input.rank() == 1) {
      note(Role::has_past);
    } else if (input == tokens ||
               (!axis_name(tokens, 1).empty() && axis_name(input, 1) == axis_name(tokens, 1))) {
      per_token_.insert(name);
    }
  }

  /// A feed may leave out a cache that has a default value.
  [[nodiscard]] std::int64_t past_of(const Feed& feed) const {
    const auto cache = feed.find(links_.front().input);
    return cache == feed.end() ? 0 : cache->second.shape().at(links_.front().grows);
  }

  static Tensor filled(const Shape& shape, std::int64_t number) {
    return {shape, Ints(static_cast<std::size_t>(element_count(shape).value()), number)};
  }

  [[nodiscard]] Tensor made(Role role, const Feed& feed) const {
    const std::int64_t batch = feed.at(data_).shape().front();
    const std::int64_t past = past_of(feed);
    const std::int64_t length = length_of(feed);
    const auto encoded = feed.find("encoder_hidden_states");
    switch (role) {
    case Role::mask: return filled({batch, past + length}, 1);
    case Role::positions: return positions(feed, batch, past);
    case Role::cache_positions:
      return positions({{data_, feed.at(data_)}}, 1, past).reshaped({length});
    case Role::has_past: return filled({1}, past != 0 ? 1 : 0);
    default: return filled({batch, encoded == feed.end() ? 1 : encoded->second.shape().at(1)}, 1);
    }
  }

  /// Padding takes no position.
  [[nodiscard]] Tensor positions(const Feed& feed, std::int64_t batch, std::int64_t past) const {
    const std::int64_t total = past + length_of(feed);
    const auto given = feed.find(mask_);
    const bool is_masked = given != feed.end() && given->second.shape() == Shape{batch, total};
    Ints counts = (is_masked ? given->second : filled({batch, total}, 1)).to_vector<std::int64_t>();
    for (auto row = counts.begin(); row != counts.end(); row += total) {
      std::exclusive_scan(row, row + total, row, std::int64_t{0});
    }
    return columns_of({{batch, total}, std::move(counts)}, past, total);
  }

  std::vector<Link> links_;
  std::string data_;
  std::string mask_;
  bool is_decoder_ = false;
  std::map<std::string, Companion> companions_;
  /// The inputs that have an entry for each new token.
  std::set<std::string> per_token_;
};

} // namespace qfuse::detail
