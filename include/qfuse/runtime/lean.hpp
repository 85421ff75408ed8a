// A runtime copies a model's weights as it loads them, but reads its inputs where they lie.
#pragma once

#include "qfuse/ops/linear.hpp"
#include "qfuse/rewrite/rewrite.hpp"
#include "qfuse/runtime/runner.hpp"

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <numeric>
#include <string>
#include <utility>

namespace qfuse::detail {

/// Makes inputs of the constants for which a test holds, and adds them to `feed`.
template <std::predicate<Value> Holds>
Model with_weights_as_inputs(Model model, const Holds& holds, Feed& feed) {
  const std::size_t count = model.graph.id_limit();
  edit_graph(model.graph, [&](Editor& edit) {
    for (std::size_t id = 0; id < count; ++id) {
      if (const Value weight = model.graph[static_cast<ValueId>(id)];
          weight.constant() != nullptr && !weight.is_graph_output() && holds(weight)) {
        const std::string name = "qfuse.weight." + std::to_string(id);
        feed[name] = *weight.constant();
        edit.replace(weight, edit.add_input(name, weight.type()));
      }
    }
  });
  return model;
}

/// Opens a model, as `SessionOptions::lean` asks or else as it is.
inline AnySession open_session(const AnyRunner& runner, const Model& model,
                               const SessionOptions& options) {
  if (!options.lean) {
    return runner(model, options);
  }
  // Other kernels may need constants: MatMulNBits gives nonsense unless its scales are.
  const auto takes_any = [](Use use) {
    return is_weighted_layer(use.node) || use.node.is("Gather");
  };
  const auto is_sizeable = [&](Value weight) {
    return is_floating(weight.element_type()) && weight.constant()->size() >= 1U << 16U &&
           std::ranges::all_of(weight.readers(), takes_any);
  };
  Feed weights;
  AnySession session = runner(with_weights_as_inputs(model, is_sizeable, weights), options);
  return [session = std::move(session), weights = std::move(weights)](Feed feed) {
    feed.insert(weights.begin(), weights.end());
    return session(feed);
  };
}

/// Gather(Transpose(W), ids) = Transpose(Gather(W, ids, axis 1)), which spares the runtime a copy
/// of a table that is stored as the last layer's weight.
template <IsModel M> M with_tables_in_place(M model) {
  using namespace pattern;
  using table = op<"Transpose", as<"w", all_of<constant, rank<2>, element<ElementType::float32>>>,
                   default_attribute<"perm", ints<1, 0>>>;
  using lookup = op<"Gather", table, as<"ids", rank<1, 4>>, default_attribute<"axis", 0>>;
  rewrite(model.graph, rule<"gather-columns", lookup>([](const auto& match, Editor& edit) {
            const Value ids = match["ids"_c];
            Ints order(static_cast<std::size_t>(ids.rank()));
            std::iota(order.begin(), order.end(), 1);
            order.push_back(0);
            const Value columns = edit.add("Gather", {match["w"_c], ids}, {{"axis", 1}});
            edit.replace(match.root(), edit.add("Transpose", {columns}, {{"perm", order}}));
          }),
          {.bodies = false});
  return model;
}

} // namespace qfuse::detail
