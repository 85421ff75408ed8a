// Writes what the analysis of extents finds into the graph, where rules can compare it.
#pragma once

#include "qfuse/model/api.hpp"
#include "qfuse/model/onnx.hpp"
#include "qfuse/model/unparsed.hpp"
#include "qfuse/shapes/api.hpp"
#include "qfuse/shapes/extent_analysis.hpp"

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <utility>

namespace qfuse {
namespace detail::symbolic {

/// Extents of inputs that have one name are equal, as ONNX defines and runtimes assume.
inline void assume_names(const Graph& graph, Analysis& known) {
  std::map<std::string, Term> named;
  for (const Value input : graph.inputs()) {
    const auto declared = parsed<onnx::ValueInfoProto>(
        std::string(UnparsedValue::of(*Access::vertex(input).details).declaration));
    Extents extents;
    for (const auto& axis : declared.type().tensor_type().shape().dim()) {
      // Some converters write one of these for every extent that they do not know.
      const std::string& name = axis.dim_param();
      const bool is_named = !name.empty() && name != "?" && name != "None" && name != "-1";
      const Term own = known.new_symbol();
      const std::int64_t number = input.extent(std::ssize(extents));
      extents.push_back(number != dynamic ? number
                        : is_named        ? named.emplace(name, own).first->second
                                          : own);
    }
    if (std::ssize(extents) == input.rank()) {
      known.assume(input, std::move(extents));
    }
  }
}

class SymbolWriter {
public:
  void write(Graph& graph, Analysis& known) {
    for (std::size_t id = 0; id < graph.id_limit(); ++id) {
      if (const Value value = graph[static_cast<ValueId>(id)]) {
        write(value, known.shape(value));
      }
    }
    for (const Node owner : graph.nodes()) {
      for (Attribute& attribute : Access::vertex(owner).details->attributes) {
        if (attribute.body() != nullptr) {
          auto body = std::make_shared<Graph>(open_body(owner, *attribute.body()));
          Analysis inner = known.within(owner, *body);
          write(*body, inner);
          attribute = AttributeAccess::make(attribute.name(), Body(std::move(body)));
        }
      }
    }
  }

private:
  void write(Value value, const MaybeExtents& found) {
    Details& details = *Access::vertex(value).details;
    details.symbols = nullptr;
    if (!found || value.element_type() == ElementType::unknown ||
        (value.shape() && std::ssize(*found) != value.rank())) {
      return;
    }
    Shape shape;
    SymbolicShape symbols;
    for (const Term& term : *found) {
      const std::int64_t declared = value.extent(std::ssize(shape));
      const bool is_number = term.is_constant() && term.factor <= limits::tensor_elements;
      symbols.push_back(declared != dynamic ? Extent(declared)
                        : is_number
                            ? Extent(term.factor)
                            : Symbols::inferred(ids_.emplace(term, ids_.size()).first->second));
      shape.push_back(symbols.back().number());
    }
    if (contains(shape, dynamic)) {
      details.symbols = std::make_shared<const SymbolicShape>(std::move(symbols));
    }
    details.type.shape = std::move(shape);
  }

  std::map<Term, std::size_t> ids_;
};

} // namespace detail::symbolic

template <IsModel M> void infer_symbolic_shapes(M& model) {
  detail::symbolic::Analysis known;
  detail::symbolic::assume_names(model.graph, known);
  detail::symbolic::SymbolWriter().write(model.graph, known);
}

} // namespace qfuse
