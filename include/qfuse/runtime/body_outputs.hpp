// Brings values inside If, Loop and Scan out to the main graph, so that a runner can return them.
#pragma once

#include "qfuse/plan/address.hpp"
#include "qfuse/rewrite/bodies.hpp"
#include "qfuse/rewrite/splice.hpp"
#include "qfuse/rewrite/transaction.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace qfuse::detail {

/// Each new output is a float32 vector of all the numbers that its value had during a run, and is
/// empty if the run never got there. Nothing is undone on failure, so give it a copy.
class BodyOutputs {
public:
  /// Appends outputs to the graph at `path`, for the values in it and in its bodies. Returns what
  /// each stands for.
  static std::vector<ValueAt> add(Graph& graph, const std::set<ValueAt>& wanted,
                                  const BodyPath& path = {}, bool in_scan = false) {
    std::vector<ValueAt> listed;
    std::set<BodyPath> bodies;
    storage_of(graph).is_body = false;
    edit_graph(graph, [&](Editor& edit) {
      for (auto next = wanted.lower_bound({path});
           next != wanted.end() && next->path.size() >= path.size() &&
           std::equal(path.begin(), path.end(), next->path.begin());
           ++next) {
        if (next->path == path) {
          listed.push_back(*next);
          edit.add_output(flattened(edit, graph[next->id]));
        } else if (!in_scan) {
          // A Scan's outputs have one shape in every step, and those of control flow in it may not.
          bodies.emplace(next->path.begin(), next->path.begin() + std::ssize(path) + 1);
        }
      }
    });
    for (const BodyPath& inner : bodies) {
      const auto& [id, attribute] = inner.back();
      const Node owner = graph[id];
      Graph body = open_body(owner, body_of(owner, attribute));
      const std::vector<ValueAt> added = add(body, wanted, inner, owner.is("Scan"));
      if (added.empty()) {
        continue;
      }
      listed.insert(listed.end(), added.begin(), added.end());
      Transaction edit(graph);
      if (owner.is("Loop")) {
        carry(edit, owner, std::move(body), added.size());
      } else {
        append(edit, owner, attribute, std::move(body), added.size());
      }
      edit.commit();
    }
    return listed;
  }

private:
  static Value as_vector(Editor& edit, Value value) {
    edit.set_type(value, {ElementType::float32, Shape{dynamic}});
    return value;
  }

  static Value flattened(Editor& edit, Value value) {
    if (value.element_type() != ElementType::float32) {
      value = edit.add("Cast", {value}, {{"to", static_cast<int>(ElementType::float32)}});
    }
    return as_vector(edit, edit.add("Reshape", {value, edit.add_constant(Tensor::list(Ints{-1}))}));
  }

  static Value empty_vector(Editor& edit) {
    return edit.add_constant(Tensor::list(std::vector<float>()));
  }

  /// The last `count` outputs of a body become further outputs of an If or a Scan.
  static void append(Transaction& edit, Node owner, const std::string& attribute, Graph body,
                     std::size_t count) {
    put_body(edit, owner, attribute, std::move(body));
    if (owner.is("If")) {
      const std::string name = attribute == "then_branch" ? "else_branch" : "then_branch";
      Graph other = open_body(owner, body_of(owner, name));
      storage_of(other).is_body = false;
      edit_graph(other, [count](Editor& inner) {
        for (std::size_t i = 0; i < count; ++i) {
          inner.add_output(as_vector(inner, inner.add("Identity", {empty_vector(inner)})));
        }
      });
      put_body(edit, owner, name, std::move(other));
    }
    for (const char* list : {"scan_output_axes", "scan_output_directions"}) {
      if (Ints numbers = owner.attribute<Ints>(list, {}); !numbers.empty()) {
        numbers.resize(numbers.size() + count);
        edit.set_attribute(owner, {list, std::move(numbers)});
      }
    }
    Storage& graph = edit.journal().graph();
    for (std::size_t i = 0; i < count; ++i) {
      const Value output = Access::value(graph, graph.add_output(Access::id(owner)));
      edit.set_type(output, {ElementType::float32});
      edit.add_output(flattened(edit, output));
    }
  }

  /// Their sizes may change from trip to trip, so each is joined to a carried value that starts
  /// empty. Carried values come before the scanned ones.
  static void carry(Transaction& edit, Node loop, Graph body, std::size_t count) {
    std::vector<Value> operands = loop.inputs();
    operands.resize(std::max<std::size_t>(operands.size(), 2));
    const std::size_t carried = operands.size() - 2;
    const std::vector<Value> outputs = body.outputs();
    const std::size_t first_new = outputs.size() - count;
    while (storage_of(body).operand_count(sink) > 1 + carried) {
      storage_of(body).pop_input(sink);
    }
    edit_graph(body, [&](Editor& inner) {
      for (std::size_t i = first_new; i < outputs.size(); ++i) {
        const Value before = as_vector(inner, inner.add_input("", {}));
        inner.add_output(
            as_vector(inner, inner.add("Concat", {before, outputs[i]}, {{"axis", 0}})));
        operands.push_back(empty_vector(edit));
      }
      for (std::size_t i = 1 + carried; i < first_new; ++i) {
        inner.add_output(outputs[i]);
      }
    });
    const auto arity = static_cast<std::uint32_t>(operands.size());
    const std::vector<Value> all = operands_of(loop);
    operands.insert(operands.end(), all.begin() + static_cast<std::ptrdiff_t>(loop.input_count()),
                    all.end());
    const Node longer = edit.add_node("Loop", operands, outputs.size() - 1);
    Vertex& vertex = edit.journal().graph().at(Access::id(longer));
    vertex.arity = vertex.present = arity;
    vertex.has_body = true;
    put_body(edit, longer, "body", std::move(body));
    for (std::size_t port = 0; port < loop.output_count(); ++port) {
      edit.replace(loop.output(port), longer.output(port < carried ? port : port + count));
    }
    edit.erase(loop);
    for (std::size_t i = 0; i < count; ++i) {
      edit.add_output(as_vector(edit, longer.output(carried + i)));
    }
  }
};

} // namespace qfuse::detail
