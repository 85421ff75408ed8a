// Stores once what a quantized model would hold several times: the weight of several layers or
// branches, and a table that is also a layer's weight. The runtime folds the Transpose or Reshape
// that this may take when it loads the model.
#pragma once

#include "qfuse/emit/matrices.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/support/file.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// The value in a body, of which `owner` holds the original, that stands for one of its graph.
inline Value capture(Storage& outer, Node owner, Graph& body, Value value) {
  const Id node = Access::id(owner);
  std::size_t port = owner.input_count();
  while (port < outer.operand_count(node) && outer.operand(node, port) != Access::id(value)) {
    ++port;
  }
  if (port == outer.operand_count(node)) {
    outer.push_operand(node, Access::id(value));
  }
  return add_capture(body, port - owner.input_count(), value);
}

class SharedConstants {
public:
  static void store_once(Graph& graph) {
    SharedConstants shared;
    shared.collect(graph);
    shared.link();
    if (!shared.originals_.empty()) {
      shared.share(graph, {});
    }
  }

private:
  /// Less than this is not worth another node or capture.
  static constexpr std::size_t least_bytes = 1024;

  struct Stored {
    std::shared_ptr<const Tensor> tensor;
    std::string name;
    const Graph* graph;
    bool is_table;
    /// A zero point or a scale, which is the same as another's only by chance.
    bool is_parameter;
  };

  struct Original {
    std::size_t index;
    bool is_transposed;
    /// Whether it has copies in several graphs, and so moves to the main one.
    bool is_outermost = false;
  };

  /// Gives the constant with an index in `stored_`, as a value of some graph.
  using Source = std::function<Value(std::size_t)>;

  static bool is_candidate(Value value) {
    return value.constant() != nullptr && Access::vertex(value).role == Role::stored &&
           value.constant()->bytes().size() >= least_bytes && value.use_count() != 0 &&
           !value.is_graph_output();
  }

  void collect(const Graph& graph) {
    for (std::size_t id = 0; id < graph.id_limit(); ++id) {
      if (const Value value = graph[static_cast<ValueId>(id)]; is_candidate(value)) {
        const auto [reader, port] = value.use(0);
        stored_.push_back(
            {Access::vertex(value).details->constant, value.name(), &graph,
             (reader.is("Gather") && port == 0) || reader.is("com.microsoft::GatherBlockQuantized"),
             reader.is("DequantizeLinear") && port != 0});
      }
    }
    for_each_body(
        graph, [this](Node /*owner*/, const Attribute& attribute) { collect(*attribute.body()); });
  }

  /// Tables come last, so that layers keep their weights in the form that rules and runtimes
  /// expect.
  void link() {
    std::ranges::stable_sort(stored_, {}, &Stored::is_table);
    std::map<std::tuple<ElementType, std::size_t, std::string_view>, std::vector<std::size_t>>
        alike;
    for (std::size_t i = 0; i < stored_.size(); ++i) {
      const Stored& own = stored_[i];
      const std::span<const std::byte> bytes = own.tensor->bytes();
      auto& earlier = alike[{own.tensor->element_type(), bytes.size(), as_text(bytes.first(64))}];
      const auto same = std::ranges::find_if(earlier, [&](std::size_t other) {
        const Tensor& tensor = *stored_[other].tensor;
        return (own.is_table || tensor.shape() == own.tensor->shape()) &&
               as_text(tensor.bytes()) == as_text(bytes);
      });
      if (same != earlier.end()) {
        if (!own.is_parameter || own.graph != stored_[*same].graph) {
          note(i, *same, false);
        }
      } else if (!own.is_table || !link_transposed(i)) {
        earlier.push_back(i);
      }
    }
    for (auto& [tensor, original] : originals_) {
      original.is_outermost = originals_.at(stored_[original.index].tensor.get()).is_outermost;
    }
  }

  bool link_transposed(std::size_t table) {
    const Tensor& rows = *stored_[table].tensor;
    for (std::size_t i = 0; rows.element_type() == ElementType::int8 && !stored_[i].is_table; ++i) {
      if (is_transpose_of(rows, *stored_[i].tensor)) {
        const auto known = originals_.find(stored_[i].tensor.get());
        note(table, known == originals_.end() ? i : known->second.index, true);
        return true;
      }
    }
    return false;
  }

  void note(std::size_t copy, std::size_t original, bool is_transposed) {
    Original& first =
        originals_.emplace(stored_[original].tensor.get(), Original{original, false}).first->second;
    first.is_outermost = first.is_outermost || stored_[copy].graph != stored_[original].graph;
    originals_.emplace(stored_[copy].tensor.get(), Original{original, is_transposed});
  }

  /// `outer` is empty for the main graph.
  bool share(Graph& graph, const Source& outer) {
    Transaction edit(graph);
    std::map<std::size_t, Value> values;
    std::vector<std::pair<Value, Original>> copies;
    for (std::size_t id = 0; id < graph.id_limit(); ++id) {
      const Value value = graph[static_cast<ValueId>(id)];
      const auto found = is_candidate(value) ? originals_.find(value.constant()) : originals_.end();
      if (found == originals_.end()) {
        continue;
      }
      const Original& original = found->second;
      if (stored_[original.index].tensor.get() != value.constant() ||
          (outer && original.is_outermost) || !values.emplace(original.index, value).second) {
        copies.emplace_back(value, original);
      }
    }
    const Source source = [&](std::size_t index) {
      Value& value = values[index];
      if (!value) {
        value =
            outer ? outer(index) : edit.add_constant(*stored_[index].tensor, stored_[index].name);
      }
      return value;
    };
    bool changed = !copies.empty();
    for (const Node owner : graph.nodes()) {
      changed = change_bodies(edit, owner,
                              [&](Graph& body) {
                                return share(body, [&](std::size_t index) {
                                  return capture(storage_of(graph), owner, body, source(index));
                                });
                              }) ||
                changed;
    }
    for (const auto& [copy, original] : copies) {
      Value with = source(original.index);
      if (original.is_transposed) {
        with = edit.add("Transpose", {with}, {{"perm", Ints{1, 0}}});
      } else if (with.shape() != copy.shape()) {
        with = edit.add("Reshape", {with, edit.add_constant(Tensor::list(*copy.shape()))});
      }
      edit.replace(copy, with);
    }
    edit.commit();
    return changed;
  }

  std::vector<Stored> stored_;
  /// For each constant that has copies, and for each of those.
  std::map<const Tensor*, Original> originals_;
};

} // namespace qfuse::detail
