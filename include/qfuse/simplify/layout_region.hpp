// Connected operators that can all work in another layout. Changing a region as a whole takes
// Transposes across forks and joins, and only where fewer are left, so the rules converge.
#pragma once

#include "qfuse/evaluate/rearrange.hpp"
#include "qfuse/simplify/adaptation.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace qfuse::detail::layout {

/// The `perm` of a node that is a Transpose of this rank.
inline std::optional<Ints> transposition(Node node, std::size_t rank) {
  const auto perm = node.is("Transpose") ? permutation(node) : std::nullopt;
  return perm && perm->size() == rank ? perm : std::nullopt;
}

/// Makes a Transpose apply `perm` to `source`, or removes it if that changes nothing.
inline void retarget(Editor& edit, Node transpose, Value source, const Ints& perm) {
  edit.set_input(transpose, 0, source);
  edit.set_attribute(transpose, {"perm", perm});
  if (is_identity(perm)) {
    edit.replace(transpose.output(), source);
  }
}

/// Puts a Transpose in front of one input of a node.
inline Value transpose_input(Editor& edit, Node node, std::size_t port, const Ints& perm) {
  const Type type = permuted_type(node.input(port).type(), perm);
  const Value result = edit.insert_before(node, port, "Transpose", {}, {{"perm", perm}});
  edit.set_type(result, type);
  return result;
}

class LayoutRegion {
public:
  /// All that is connected to the readers of a Transpose, through values in the layout it gives.
  LayoutRegion(Node entry, Ints perm) : perm_(std::move(perm)) {
    std::vector<Value> pending{entry.output()};
    std::set<ValueId> seen{entry.output().id()};
    std::set<NodeId> tried;
    const auto reach = [&](Value value) {
      if (seen.insert(value.id()).second) {
        pending.push_back(value);
      }
    };
    const auto admit = [&](Node node) {
      auto adaptation = tried.insert(node.id()).second ? Adapter::adapt(node, perm_) : std::nullopt;
      if (adaptation) {
        for (const std::size_t port : adaptation->ports) {
          reach(node.input(port));
        }
        for (const Value result : node.outputs()) {
          reach(result);
        }
        members_.emplace(node.id(), Member{node, std::move(*adaptation)});
      }
    };
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      admit(value.producer());
      if (is_inside(value) || is_entry(value)) {
        for (const Use use : value.readers()) {
          admit(use.node);
        }
      }
    }
  }

  [[nodiscard]] std::vector<NodeId> nodes() const {
    std::vector<NodeId> ids;
    ids.reserve(members_.size());
    for (const auto& entry : members_) {
      ids.push_back(entry.first);
    }
    return ids;
  }

  /// Lets go of the nodes that would need a new Transpose in front, and of all behind them.
  void keep_only_what_is_transposed() {
    std::vector<Node> leaving;
    for (const auto& [id, member] : members_) {
      for (const std::size_t port : member.adaptation.ports) {
        const Value operand = member.node.input(port);
        if (operand.constant() == nullptr && !is_inside(operand) && !is_entry(operand)) {
          leaving.push_back(member.node);
        }
      }
    }
    while (!leaving.empty()) {
      const Node node = leaving.back();
      leaving.pop_back();
      for (const Value result :
           members_.erase(node.id()) != 0 ? node.outputs() : std::vector<Value>()) {
        for (const Use use : result.readers()) {
          leaving.push_back(use.node);
        }
      }
    }
  }

  /// Lets go of nodes at the edge that would only move a Transpose to where there are no fewer
  /// bytes, such as a first Q and a last DQ.
  void trim() {
    for (std::vector<NodeId> pending = nodes(); !pending.empty();) {
      std::set<NodeId> neighbours;
      for (const NodeId id : pending) {
        if (const auto found = members_.find(id);
            found != members_.end() && is_needless(found->second)) {
          const Node node = found->second.node;
          neighbours.insert(node.input(0).producer().id());
          for (const Use use : node.output().readers()) {
            neighbours.insert(use.node.id());
          }
          members_.erase(found);
        }
      }
      pending.assign(neighbours.begin(), neighbours.end());
    }
  }

  /// Whether changing the layout leaves fewer Transposes, which move no more elements.
  [[nodiscard]] bool gains() const {
    Balance balance;
    std::set<ValueId> counted;
    for (const auto& [id, member] : members_) {
      for (const std::size_t port : member.adaptation.ports) {
        const Value operand = member.node.input(port);
        if (operand.constant() != nullptr || is_inside(operand) ||
            !counted.insert(operand.id()).second) {
          continue;
        }
        // As in x + Transpose(x), which no layout is rid of.
        if (operand.producer().is("Transpose") &&
            members_.contains(operand.producer().input(0).producer().id())) {
          return false;
        }
        count_operand(operand, balance);
      }
      for (const Value result : member.node.outputs()) {
        count_result(result, member.adaptation.result_perm, balance);
      }
    }
    return balance.transposes < 0 && balance.elements <= 0;
  }

  void change_layout(Editor& edit) const {
    std::vector<Exit> exits;
    for (const auto& [id, member] : members_) {
      for (const Value result : member.node.outputs()) {
        change_result(edit, result, member.adaptation.result_perm, exits);
      }
    }
    std::map<ValueId, Value> changed;
    for (const auto& [id, member] : members_) {
      for (const std::size_t port : member.adaptation.ports) {
        if (const Value operand = member.node.input(port); !is_inside(operand)) {
          Value& known = changed[operand.id()];
          known = known ? known : change_operand(edit, member.node, port);
          edit.set_input(member.node, port, known);
        }
      }
      for (const Attribute& attribute : member.adaptation.attributes) {
        edit.set_attribute(member.node, attribute);
      }
      for (const auto& [port, list] : member.adaptation.lists) {
        edit.set_input(member.node, port, edit.add_constant(list, member.node.input(port).name()));
      }
    }
    for (const Exit& exit : exits) {
      retarget(edit, exit.transpose, exit.source, exit.perm);
    }
  }

private:
  struct Member {
    Node node;
    Adaptation adaptation;
  };

  /// A Transpose that reads a result, and what it has to do afterwards.
  struct Exit {
    Node transpose;
    Value source;
    Ints perm;
  };

  /// A dynamic extent counts as 1.
  static double size_of(Value value) {
    double size = 1;
    for (const std::int64_t extent : *value.shape()) {
      size *= static_cast<double>(std::max<std::int64_t>(extent, 1));
    }
    return size;
  }

  static double bits_of(Value value) {
    return size_of(value) * static_cast<double>(bit_width(value.element_type()));
  }

  struct Balance {
    std::int64_t transposes = 0;
    double elements = 0;

    void add(int count, Value moved) {
      transposes += count;
      elements += count * size_of(moved);
    }
  };

  [[nodiscard]] bool is_needless(const Member& member) const {
    const Value operand = member.node.input(0);
    const Value result = member.node.output();
    if (member.adaptation.ports != std::vector<std::size_t>{0} || member.node.output_count() != 1 ||
        !is_inside(result) || operand.constant() != nullptr) {
      return false;
    }
    const bool first = !is_inside(operand) && !operand.producer().is("Transpose") &&
                       operand.use_count() == 1 && bits_of(result) <= bits_of(operand);
    const bool may_be_last = bits_of(result) >= bits_of(operand);
    for (std::size_t index = 0; index < result.use_count(); ++index) {
      const Use use = result.use(index);
      if (use.node.is("Transpose") || (!first && is_inside(use))) {
        return false;
      }
    }
    return first || may_be_last;
  }

  [[nodiscard]] bool is_entry(Value value) const {
    return transposition(value.producer(), perm_.size()) == perm_;
  }

  [[nodiscard]] bool is_inside(Value value) const {
    const auto found = members_.find(value.producer().id());
    return found != members_.end() && found->second.adaptation.result_perm == perm_;
  }

  [[nodiscard]] bool is_inside(Use use) const {
    const auto found = members_.find(use.node.id());
    return found != members_.end() &&
           std::binary_search(found->second.adaptation.ports.begin(),
                              found->second.adaptation.ports.end(), use.port);
  }

  void count_operand(Value operand, Balance& balance) const {
    bool goes = transposition(operand.producer(), perm_.size()).has_value();
    for (std::size_t index = 0; goes && index < operand.use_count(); ++index) {
      goes = is_inside(operand.use(index));
    }
    balance.add((is_entry(operand) ? 0 : 1) - (goes ? 1 : 0), operand);
  }

  void count_result(Value result, const Ints& perm, Balance& balance) const {
    bool needs_transpose = false;
    for (std::size_t index = 0; index < result.use_count() && !is_identity(perm); ++index) {
      const Use use = result.use(index);
      if (const auto next = transposition(use.node, perm.size())) {
        balance.add(is_identity(permuted(perm, *next)) ? -1 : 0, result);
      } else {
        needs_transpose = needs_transpose || !is_inside(use);
      }
    }
    balance.add(needs_transpose ? 1 : 0, result);
  }

  void change_result(Editor& edit, Value result, const Ints& perm, std::vector<Exit>& exits) const {
    if (is_identity(perm)) {
      return;
    }
    const std::vector<Use> readers = result.readers();
    // This Transpose goes again with the edit if no reader is left to it.
    insert_keeping_name(edit, result, "Transpose", {}, {{"perm", perm}});
    for (const Use use : readers) {
      if (const auto next = transposition(use.node, perm.size())) {
        exits.push_back({use.node, result, permuted(perm, *next)});
      } else if (is_inside(use)) {
        edit.set_input(use.node, use.port, result);
      }
    }
    reset_name_and_type(edit, result, permuted_type(result.type(), inverse(perm)));
  }

  Value change_operand(Editor& edit, Node node, std::size_t port) const {
    const Value operand = node.input(port);
    Ints perm = inverse(perm_);
    if (const Tensor* tensor = operand.constant()) {
      const Tensor padded = tensor->reshaped(left_padded(tensor->shape(), perm.size()));
      return edit.add_constant(transposed(padded, perm), operand.name());
    }
    if (const auto earlier = transposition(operand.producer(), perm.size())) {
      perm = permuted(*earlier, perm);
      edit.set_input(node, port, operand.producer().input(0));
    }
    return is_identity(perm) ? node.input(port) : transpose_input(edit, node, port, perm);
  }

  Ints perm_;
  std::map<NodeId, Member> members_;
};

} // namespace qfuse::detail::layout
