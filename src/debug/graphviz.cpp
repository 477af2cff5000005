#include <fmt/format.h>

#include <unordered_map>

#include "autograd/node.hpp"
#include "core/require.hpp"
#include "reel/autograd.hpp"

namespace reel {
namespace {

using namespace detail;

/// The result goes between double quotes, where Graphviz reads both backslashes and HTML entities.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '\n') {
      result += "\\n";
    } else if (letter == '&') {
      result += "&amp;";
    } else {
      if (letter == '"' || letter == '\\') result += '\\';
      result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return result;
}

std::string label_of(const Node& node, const std::string* name) {
  std::string label = name != nullptr ? *name : node.site.op;
  if (name == nullptr && node.site.module && !node.site.module->empty()) {
    label += "\n" + *node.site.module;
  }
  for (const Node::Output& output : node.outputs) {
    label += "\n" + to_string(output.options.dtype) + to_string(output.shape);
  }
  return escaped(label);
}

}  // namespace

std::string to_graphviz(const Tensor& result, const NamedTensors& names, Where where) {
  const Frame frame("to_graphviz", where);
  require(impl(result).edge.node != nullptr, "the tensor is not on the tape");
  std::unordered_map<const Node*, const std::string*> named;
  for (const NamedTensor& entry : names) named[impl(entry.tensor).edge.node.get()] = &entry.name;

  std::vector<const Node*> nodes{impl(result).edge.node.get()};
  std::unordered_map<const Node*, std::size_t> ids{{nodes.front(), 0}};
  std::string text = "digraph tape {\n  node [shape=box, fontname=monospace];\n";
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = *nodes[id];
    text += fmt::format("  n{} [label=\"{}\"{}];\n", id, label_of(node, named[&node]),
                        node.is_variable() ? ", style=filled, fillcolor=lightblue" : "");
    for (const Edge& edge : node.inputs) {
      if (!edge.node) continue;
      const auto [input, is_new] = ids.emplace(edge.node.get(), nodes.size());
      if (is_new) nodes.push_back(edge.node.get());
      text += fmt::format("  n{} -> n{};\n", input->second, id);
    }
  }
  return text + "}\n";
}

}  // namespace reel
