#include "reel/nn/module.hpp"

#include "layers/checks.hpp"
#include "layers/table.hpp"
#include "layers/tree.hpp"
#include "reel/autograd.hpp"

namespace reel::nn {

using namespace detail;

namespace {

NamedTensors matches_of(std::string_view pattern, const Scope& scope) {
  NamedTensors matches = scope.parameters().matching(pattern);
  require(!matches.empty(), "no parameter matches '{}'; a pattern must match the whole name",
          pattern);
  return matches;
}

}  // namespace

Module::Module(const Scope& scope, const char* kind)
    : scope_(scope), kind_(kind), owner_(scope.tree_->add_owner(scope.path(), kind)) {}

Frame Module::enter(Where where) const { return {kind_, scope_.path_, where}; }

void Module::freeze(std::string_view pattern, Where where) {
  const Frame frame = enter(where);
  for (const NamedTensor& match : matches_of(pattern, scope_)) reel::freeze(match.tensor);
}

void Module::unfreeze(std::string_view pattern, Where where) {
  const Frame frame = enter(where);
  for (const NamedTensor& match : matches_of(pattern, scope_)) reel::unfreeze(match.tensor);
}

void Module::initialize(std::string_view pattern, const Initializer& initializer, Where where) {
  const Frame frame = enter(where);
  const NamedTensors matches = matches_of(pattern, scope_).filter([&](const NamedTensor& match) {
    return !scope_.is_fetched(match.name);
  });
  NamedTensors values;
  for (const NamedTensor& match : matches) {
    const std::string path = join_path(scope_.path(), match.name);
    values.add({match.name, scope_.tree_->initial_values(path, match.tensor.shape(), initializer)});
  }
  assign(matches, values);
}

std::string Module::tree() const {
  // Of several modules in one place, the outermost stands for all.
  std::map<std::string_view, std::shared_ptr<Scope::Owner>> modules;
  for_each_below(scope_.tree_->owners, scope_.path(),
                 [&](std::string_view name, auto owner) { modules.emplace(name, owner); });

  // Ordering by the numbers of the enclosing modules puts each one under its parent.
  std::map<std::vector<Dim>, Row> lines;
  lines[{}] = {kind_, with_commas(parameters().numel())};
  for (const auto& [name, owner] : modules) {
    std::vector<Dim> lineage;
    std::size_t parent_length = 0;
    for (std::string_view path = name; !path.empty(); path = parent_path(path)) {
      const auto found = modules.find(path);
      if (found == modules.end()) continue;
      if (lineage.size() == 1) parent_length = path.size() + 1;
      lineage.insert(lineage.begin(), found->second->number);
    }
    const std::string indent(2 * lineage.size(), ' ');
    lines[lineage] = {fmt::format("{}{}: {}", indent, name.substr(parent_length), owner->kind),
                      with_commas(scope_[name].parameters().numel())};
  }
  std::vector<Row> rows;
  rows.reserve(lines.size());
  for (auto& [lineage, row] : lines) rows.push_back(std::move(row));
  return format_table(rows, 1);
}

}  // namespace reel::nn
