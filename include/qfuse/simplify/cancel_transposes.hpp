// Merges Transposes, and cancels them across the operators that can work in any layout.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/rewrite/settle.hpp"
#include "qfuse/simplify/layout_region.hpp"
#include "qfuse/targets/onnxruntime/workarounds/layout.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <vector>

namespace qfuse::detail {
namespace layout {

using namespace pattern;

/// How many of a value's uses are searched for a counterpart, which keeps the time linear.
inline constexpr std::size_t twin_search = 32;

inline bool has_valid_perm(Node transpose) { return permutation(transpose).has_value(); }
using transpose = op<"Transpose", where<has_valid_perm>>;

inline bool merge(Editor& edit, Node first, Node second) {
  const Ints perm = *permutation(first);
  const auto next = transposition(second, perm.size());
  if (next) {
    retarget(edit, second, first.input(0), permuted(perm, *next));
  }
  return next.has_value();
}

inline bool share(Editor& edit, Node node) {
  const Value source = node.input(0);
  const Ints perm = *permutation(node);
  for (std::size_t index = 0; index < std::min(source.use_count(), twin_search); ++index) {
    const Node counterpart = source.use(index).node;
    if (counterpart != node && transposition(counterpart, perm.size()) == perm) {
      edit.replace(node.output(), counterpart.output());
      return true;
    }
  }
  return false;
}

/// Changes the layout behind a Transpose, and searches a region that many of them enter only once.
class Canceller {
public:
  explicit Canceller(const Graph& graph) : graph_(&graph) {}

  bool cancel(Editor& edit, Node entry) {
    const Ints perm = *permutation(entry);
    std::set<NodeId> of_body;
    std::set<NodeId>& searched = &edit.graph() == graph_ ? searched_[perm] : of_body;
    const std::vector<Use> readers = entry.output().readers();
    if (is_identity(perm) || std::any_of(readers.begin(), readers.end(), [&](Use use) {
          return searched.contains(use.node.id());
        })) {
      return false;
    }
    LayoutRegion region(entry, perm);
    const std::vector<NodeId> nodes = region.nodes();
    region.trim();
    if (!region.gains()) {
      region.keep_only_what_is_transposed();
      region.trim();
      if (!region.gains()) {
        searched.insert(nodes.begin(), nodes.end());
        return false;
      }
    }
    region.change_layout(edit);
    return true;
  }

private:
  const Graph* graph_;
  std::map<Ints, std::set<NodeId>> searched_;
};

template <IsModel M> auto merging_rules() {
  // Transpose(Transpose(x, p), q) = Transpose(x, r), where r[i] = p[q[i]]
  const auto merging = rule<"merge-transposes", chain<as<"first", transpose>, transpose>>(
      [](const auto& match, Editor& edit) { return merge(edit, match["first"_c], match.root()); });
  // Transpose(x, p), twice = Transpose(x, p), once
  const auto sharing = rule<"share-transpose", all_of<transpose, none_of<graph_output>>>(
      [](const auto& match, Editor& edit) { return share(edit, match.root()); });
  return rules(merging, sharing);
}

template <IsModel M> auto cancelling_rule(Canceller& canceller) {
  // Transpose(f(Transpose(x, p), ...), p⁻¹) = g(x, ...)
  return rule<"cancel-transposes", transpose>(
      [&](const auto& match, Editor& edit) { return canceller.cancel(edit, match.root()); });
}

template <IsModel M> RewriteReport cancel_once(M& model) {
  RewriteReport report = rewrite(model.graph, merging_rules<M>());
  Canceller canceller(model.graph);
  return report += rewrite(model.graph, cancelling_rule<M>(canceller));
}

} // namespace layout

/// Never adds to the number of Transposes.
template <IsModel M> RewriteReport cancel_transposes(M& model) {
  // A region that was searched in vain may gain once its neighbours have changed.
  RewriteReport report = until_settled([&] { return layout::cancel_once(model); });
  // A Transpose may now stand where the runtime pushes it through such a node.
  if (report.count("cancel-transposes") != 0) {
    report += spell_out_axes(model);
  }
  return report;
}

} // namespace qfuse::detail
