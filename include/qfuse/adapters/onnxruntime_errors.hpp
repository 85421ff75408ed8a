// ONNX Runtime's messages in qfuse's words: what it refuses, and what to do about it.
#pragma once

#include "qfuse/model/model.hpp"
#include "qfuse/support/spelling.hpp"
#include "qfuse/support/text.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::detail::onnxruntime_errors {

inline constexpr std::size_t npos = std::string_view::npos;

/// What follows the last `before`, up to one of the characters in `ends`. Empty without `before`.
inline std::string_view after(std::string_view text, std::string_view before,
                              std::string_view ends = "") {
  const std::size_t start = text.rfind(before);
  text.remove_prefix(start == npos ? text.size() : start + before.size());
  return text.substr(0, text.find_first_of(ends));
}

/// Where the word at `at` ends. Spaces within brackets do not end it.
inline std::size_t word_end(std::string_view text, std::size_t at) {
  for (int depth = 0; at < text.size() && (depth > 0 || text[at] != ' '); ++at) {
    depth += text[at] == '(' || text[at] == '[' ? 1 : 0;
    depth -= text[at] == ')' || text[at] == ']' ? 1 : 0;
  }
  return std::min(at, text.size());
}

/// The text after the last source location. A location with a path is followed by a function's
/// signature, and a bare file name by a function's name; both are skipped.
inline std::string_view past_source_line(std::string_view text) {
  std::size_t file = npos;
  for (const std::string_view suffix : {".cc:", ".cpp:", ".h:", ".hpp:"}) {
    const std::size_t found = text.rfind(suffix);
    file = found != npos && (file == npos || found > file) ? found : file;
  }
  if (file == npos) {
    return text;
  }
  const bool has_path = after(" " + std::string(text.substr(0, file)), " ").find('/') != npos;
  text.remove_prefix(std::min(word_end(text, file) + 1, text.size()));
  std::size_t end = word_end(text, has_path && text.find('(') != npos ? text.find('(') : 0);
  for (const std::string_view tail : {" const ", " const::", " mutable ", " [with "}) {
    end = text.substr(end).starts_with(tail) ? word_end(text, end + 1) : end;
  }
  return text.substr(std::min(end + 1, text.size()));
}

/// The sentence in a message, on one line, without source lines, signatures and C++ conditions.
inline std::string short_cause(std::string_view text) {
  text = past_source_line(text);
  for (const std::string_view lead :
       {"Status Message: ", "Exception during initialization: ", "This is an invalid model. ",
        " , Error ", "Type Error: ", "InferenceError] ", " was false. "}) {
    const std::string_view rest = after(text, lead);
    text = rest.find_first_not_of(" \n") == npos ? text : rest;
  }
  std::string cause;
  for (const char next : text.substr(0, text.find("Stacktrace:"))) {
    if (next != ' ' && next != '\n') {
      cause += next;
    } else if (!cause.empty() && !cause.ends_with(' ')) {
      cause += ' ';
    }
  }
  cause.erase(cause.find_last_not_of(". ") + 1);
  return cause.empty() ? "it gives no cause" : printable(cause);
}

/// The nodes of a graph and of its bodies.
inline void list_nodes(const Graph& graph, std::vector<Node>& nodes) {
  for (const Node node : graph.nodes()) {
    nodes.push_back(node);
    for (const Attribute& attribute : node.attributes()) {
      if (attribute.body() != nullptr) {
        list_nodes(*attribute.body(), nodes);
      }
    }
  }
}

/// The runtime identifies a node only by its name. For each operator, this describes its one
/// unnamed node, or is empty if there are several.
using UnnamedNodes = std::map<std::string, std::string, std::less<>>;

inline UnnamedNodes unnamed_nodes(const Graph& graph) {
  std::vector<Node> nodes;
  list_nodes(graph, nodes);
  UnnamedNodes unnamed;
  for (const Node node : nodes) {
    if (node.name().empty()) {
      const auto [entry, first] = unnamed.try_emplace(std::string(node.op().type()));
      entry->second = first ? describe(node) : "";
    }
  }
  return unnamed;
}

inline std::string node_called(std::string_view type, std::string_view name,
                               const UnnamedNodes& unnamed) {
  if (!name.empty()) {
    return printable(type) + " node " + in_quotes(name);
  }
  const auto only = unnamed.find(type);
  return only != unnamed.end() && !only->second.empty() ? only->second
                                                        : "an unnamed " + printable(type) + " node";
}

inline std::string unknown_operator(const std::vector<Node>& nodes, std::string_view domain,
                                    std::string_view type) {
  const auto found = std::find_if(nodes.begin(), nodes.end(), [&](Node node) {
    return node.op().type() == type && node.op().domain() == domain;
  });
  const std::string what = "it does not know the operator " + in_quotes(type) +
                           (domain.empty() ? "" : " of domain " + in_quotes(domain)) +
                           (found == nodes.end() ? "" : ", which " + describe(*found) + " needs");
  return what +
         (domain.empty() ? "; export the model at an opset that has it, or give" : "; give") +
         " the library that holds it with " + Spelling::of("custom-ops") + ", or quantize from " +
         Spelling::of("calibration-cache");
}

/// `name` is empty for an unnamed node. Of several such, one with an unusual type is the likeliest.
inline std::string missing_kernel(const std::vector<Node>& nodes, std::string_view type,
                                  std::string_view name) {
  const auto is_unusual = [](Value value) {
    return value.element_type() == ElementType::float64 ||
           value.element_type() == ElementType::bfloat16;
  };
  Node culprit;
  for (const Node node : nodes) {
    if (node.op().type() == type && node.name() == name &&
        (!culprit || (is_unusual(node.input(0)) && !is_unusual(culprit.input(0))))) {
      culprit = node;
    }
  }
  std::string types;
  for (const Value input : culprit.inputs()) {
    if (const std::string next = to_string(input.element_type());
        input.element_type() != ElementType::unknown && !types.ends_with(next)) {
      append_item(types, next);
    }
  }
  return "it has no kernel for " + (culprit ? describe(culprit) : node_called(type, name, {})) +
         (types.empty() ? "" : " on " + types) +
         (is_unusual(culprit.input(0))
              ? "; export the model in float32"
              : "; export the model at a newer opset, or with other types at that node");
}

inline std::string load_cause(std::string_view text, const Model& model) {
  const std::string newer = ", or give qfuse a newer ONNX Runtime";
  if (const auto limit = after(text, " is till opset ", "."); !limit.empty()) {
    const auto domain = after(text, "support for domain ", " ");
    return "its opset " + printable(after(text, ". Opset ", " ")) +
           (domain == "ai.onnx" ? "" : " of domain " + in_quotes(domain)) +
           " is too new for this runtime, whose newest is " + printable(limit) +
           "; export the model at that opset" + newer;
  }
  if (const auto limit = after(text, "max supported IR version: ", "\n "); !limit.empty()) {
    return "its IR version " + printable(after(text, "model IR version: ", ",")) +
           " is too new for this runtime, whose newest is " + printable(limit) +
           "; set the model's ir_version to that" + newer;
  }
  std::vector<Node> nodes;
  list_nodes(model.graph, nodes);
  if (text.find("is not a registered function/op") != npos) {
    const std::string_view name = after(text, "Fatal error: ", "(");
    return unknown_operator(nodes, name.substr(0, name.rfind(':')), after(name, ":"));
  }
  if (const auto type = after(text, "No Op registered for ", " "); !type.empty()) {
    const auto found = std::find_if(nodes.begin(), nodes.end(),
                                    [&](Node node) { return node.op().type() == type; });
    return unknown_operator(nodes, found == nodes.end() ? "" : found->op().domain(), type);
  }
  if (const auto type = after(text, "find an implementation for ", "("); !type.empty()) {
    const std::string_view name = after(text, "node with name '");
    return missing_kernel(nodes, type, name.substr(0, name.rfind('\'')));
  }
  if (text.find(") is invalid.") != npos && !after(text, ") of operator (").empty()) {
    return missing_kernel(nodes, after(text, ") of operator (", ")"),
                          after(text, ") in node (", ")"));
  }
  std::string place;
  if (const auto inferred = after(text, ") Op (", ")"); !inferred.empty()) {
    place = node_called(inferred, after(text, "Node (", ")"), unnamed_nodes(model.graph));
  } else if (const auto checked = after(text, "In Node, (\""); !checked.empty()) {
    place = node_called(after(checked.substr(0, checked.find(", \"")), "\", "),
                        checked.substr(0, checked.find('"')), unnamed_nodes(model.graph));
  }
  return (place.empty() ? "it refuses the graph" : "it refuses " + place) + " (" +
         short_cause(text) + "); check the model with onnx.checker, or export it again";
}

/// Why the runtime does not load `model`, from its own message.
inline std::string cannot_load(std::string_view text, const Model& model) {
  return "ONNX Runtime cannot load the model: " + load_cause(text, model);
}

/// Why a run failed, from the runtime's own message. In a body, the innermost node is named.
inline std::string cannot_run(std::string_view text, const UnnamedNodes& unnamed) {
  const std::string_view failed = after(text, "returned while running ");
  const std::string_view name = after(failed.substr(0, failed.find("' Status Message")), "Name:'");
  return "ONNX Runtime cannot run the model: " +
         (failed.empty()
              ? "it refuses the inputs"
              : node_called(failed.substr(0, failed.find(' ')), name, unnamed) + " fails") +
         " (" + short_cause(text) +
         "); check that the samples have the shapes and values that the model expects";
}

/// Why an operator library cannot be used, from the runtime's own message.
inline std::string cannot_register(std::string_view text, const std::string& library) {
  const std::string_view loader = after(text, library + ": ");
  const bool foreign = text.find("undefined symbol: RegisterCustomOps") != npos;
  return "ONNX Runtime cannot load the operator library " + in_quotes(library) + " (" +
         (foreign ? "it has no function RegisterCustomOps"
                  : short_cause(loader.empty() ? text : loader)) +
         "); give the path of a shared library that was built for this ONNX Runtime";
}

} // namespace qfuse::detail::onnxruntime_errors
