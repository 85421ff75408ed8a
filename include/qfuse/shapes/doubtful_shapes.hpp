// For some pools, onnx infers an extent that runtimes do not produce. No rewrite may rely on it.
#pragma once

#include "qfuse/model/inference.hpp"
#include "qfuse/ops/operands.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/rewrite/rewrite.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace qfuse::detail {

/// Runtimes drop a last window that would start past the input, which onnx counts before opset 22.
/// ONNX Runtime also ignores dilations when it works out SAME padding.
inline bool has_doubtful_extent(Node node) {
  if (!node.is("MaxPool") && !node.is("AveragePool") && !node.is("LpPool")) {
    return false;
  }
  const bool same = node.attribute<std::string>("auto_pad", "").starts_with("SAME");
  const auto strides = node.attribute<Ints>("strides", {});
  const auto pads = node.attribute<Ints>("pads", {});
  bool doubtful = same && !all_equal(node.attribute<Ints>("dilations", {}), 1);
  for (std::size_t i = 0; i < strides.size(); ++i) {
    const auto extent = [&](Value value) {
      return static_cast<double>(value.extent(static_cast<std::int64_t>(i) + 2));
    };
    const double end = extent(node.input(0)) + static_cast<double>(i < pads.size() ? pads[i] : 0);
    const double last_start = (extent(node.output()) - 1) * static_cast<double>(strides[i]);
    doubtful = doubtful || (extent(node.input(0)) > 0 && last_start >= end);
  }
  return doubtful;
}

/// Makes the extents of all that follows from such a pool dynamic, and says whether there is one.
inline bool forget_doubtful_shapes(Graph& graph, bool doubt_all = false) {
  Storage& storage = storage_of(graph);
  std::vector<bool> doubted(graph.id_limit());
  bool any = false;
  for (const Node node : graph.nodes()) {
    const Id id = Access::id(node);
    bool doubt = doubt_all || has_doubtful_extent(node);
    for (std::size_t port = 0; any && port < storage.operand_count(id); ++port) {
      doubt = doubt || doubted[storage.operand(id, port)];
    }
    if (has_body(node)) {
      Transaction edit(graph);
      const auto forget = [doubt](Graph& body) { return forget_doubtful_shapes(body, doubt); };
      doubt = change_bodies(edit, node, forget) || doubt;
      edit.commit();
    }
    for (std::size_t port = 0; doubt && port < node.output_count(); ++port) {
      any = doubted[storage.output(id, port)] = true;
      if (auto& shape = storage.at(storage.output(id, port)).details->type.shape) {
        shape->assign(shape->size(), dynamic);
      }
    }
  }
  return any;
}

/// Runs rules that rely on extents, with the doubtful ones hidden meanwhile.
template <std::invocable Run> RewriteReport with_sure_shapes(Model& model, const Run& run) {
  const bool doubted = forget_doubtful_shapes(model.graph);
  RewriteReport report = run();
  if (doubted) {
    infer_shapes(model);
  }
  return report;
}

} // namespace qfuse::detail
