#include "reel/named_tensors.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/require.hpp"
#include "core/tensor_impl.hpp"

namespace reel {
namespace {

using namespace detail;

bool matches(std::string_view pattern, std::string_view name) {
  const std::size_t first_star = pattern.find('*');
  if (first_star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, first_star))) return false;
  name.remove_prefix(first_star);
  pattern.remove_prefix(first_star + 1);
  // Each piece between two stars takes its earliest place, and the last piece ends the name.
  for (std::size_t star = 0; (star = pattern.find('*')) != std::string_view::npos;) {
    const std::size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  return name.ends_with(pattern);
}

}  // namespace

NamedTensors::NamedTensors(std::initializer_list<NamedTensor> entries, Where where) {
  for (const NamedTensor& entry : entries) add(entry, where);
}

void NamedTensors::add(NamedTensor entry, Where where) {
  const Frame frame("NamedTensors", where);
  require(entry.tensor.defined(), "the tensor '{}' is not defined", entry.name);
  require(!contains(entry.name), "the name '{}' is taken", entry.name);
  for (const std::string& name : entry.aliases) {
    require(!contains(name), "the name '{}' is taken", name);
  }
  entries_.push_back(std::move(entry));
  places_.emplace(entries_.back().name, entries_.size() - 1);
  for (const std::string& name : entries_.back().aliases)
    places_.emplace(name, entries_.size() - 1);
}

void NamedTensors::add_all(const NamedTensors& others, std::string_view prefix, Where where) {
  NamedTensors grown = *this;
  for (NamedTensor entry : others) {
    entry.name.insert(0, prefix);
    for (std::string& name : entry.aliases) name.insert(0, prefix);
    grown.add(std::move(entry), where);
  }
  *this = std::move(grown);
}

bool NamedTensors::contains(std::string_view name) const {
  return places_.find(name) != places_.end();
}

Tensor NamedTensors::at(std::string_view name, Where where) const {
  const Frame frame("NamedTensors", where);
  const auto found = places_.find(name);
  require(found != places_.end(), "no tensor is named '{}'", name);
  return entries_[found->second].tensor;
}

NamedTensors NamedTensors::matching(std::string_view pattern) const {
  const auto fits = [&](const std::string& name) { return matches(pattern, name); };
  return filter([&](const NamedTensor& entry) {
    return fits(entry.name) || std::any_of(entry.aliases.begin(), entry.aliases.end(), fits);
  });
}

NamedTensors NamedTensors::without(const NamedTensors& others) const {
  std::unordered_set<const TensorImpl*> excluded;
  for (const NamedTensor& entry : others) excluded.insert(&impl(entry.tensor));
  return filter([&](const NamedTensor& entry) { return !excluded.contains(&impl(entry.tensor)); });
}

Dim NamedTensors::numel() const {
  Dim count = 0;
  for (const NamedTensor& entry : entries_) count += entry.tensor.numel();
  return count;
}

}  // namespace reel
