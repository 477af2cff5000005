#include "text/grammar/grammar.hpp"

#include <algorithm>

#include "core/require.hpp"

namespace reel::detail {
namespace {

constexpr Dim most_rules = 4'000'000;
constexpr std::size_t most_readings = 20'000;
constexpr int deepest_rule = 1'000;

}  // namespace

Grammar::Grammar() : nodes_{{Kind::nothing}, {Kind::empty, true}} {}

Grammar::Rule Grammar::make(Kind kind, std::vector<Dim> items, bool is_complete) {
  const auto found = known_.find({kind, items});
  if (found != known_.end()) return found->second;
  require(size() < most_rules, "the constraint is over the limit of {} states", most_rules);
  nodes_.push_back({kind, is_complete, items});
  return known_[{kind, std::move(items)}] = static_cast<Rule>(size() - 1);
}

Grammar::Rule Grammar::set_of(const std::bitset<256>& bytes) {
  if (bytes.none()) return nothing;
  if (const auto found = known_sets_.find(bytes); found != known_sets_.end()) return found->second;
  sets_.push_back(bytes);
  return known_sets_[bytes] = make(Kind::bytes, {std::ssize(sets_) - 1}, false);
}

Grammar::Rule Grammar::bytes(unsigned first, unsigned last) {
  std::bitset<256> set;
  for (unsigned byte = first; byte <= last; ++byte) set.set(byte);
  return set_of(set);
}

Grammar::Rule Grammar::any_of(std::string_view bytes) {
  std::bitset<256> set;
  for (const char byte : bytes) set.set(static_cast<unsigned char>(byte));
  return set_of(set);
}

Grammar::Rule Grammar::text(std::string_view text) {
  Rule rest = empty;
  for (std::size_t i = text.size(); i > 0; --i) rest = pair(any_of(text.substr(i - 1, 1)), rest);
  return rest;
}

Grammar::Rule Grammar::pair(Rule first, Rule second) {
  if (first == nothing || second == nothing) return nothing;
  if (first == empty || second == empty) return first == empty ? second : first;
  return make(Kind::pair, {first, second}, is_complete(first) && is_complete(second));
}

Grammar::Rule Grammar::sequence(const std::vector<Rule>& parts) {
  Rule rest = empty;
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) rest = pair(*part, rest);
  return rest;
}

Grammar::Rule Grammar::either(const std::vector<Rule>& choices) {
  std::vector<Dim> all;
  bool is_any_complete = false;
  for (const Rule choice : choices) {
    const Node& node = nodes_[choice];
    is_any_complete = is_any_complete || node.is_complete;
    if (node.kind == Kind::either) all.insert(all.end(), node.items.begin(), node.items.end());
    if (node.kind != Kind::either && choice != nothing) all.push_back(choice);
  }
  std::sort(all.begin(), all.end());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  if (all.size() <= 1) return all.empty() ? nothing : static_cast<Rule>(all[0]);
  require(all.size() <= most_readings, "the constraint has over {} alternatives in one place",
          most_readings);
  return make(Kind::either, std::move(all), is_any_complete);
}

Grammar::Rule Grammar::repeat(Rule rule, Dim least, Dim most) {
  if (most != unbounded && most < least) return nothing;
  if (rule == nothing || most == 0) return least == 0 ? empty : nothing;
  return make(Kind::repeat, {rule, least, most}, least == 0);
}

Grammar::Rule Grammar::declare() {
  nodes_.push_back({Kind::declared, false, {nothing}});
  return static_cast<Rule>(size() - 1);
}

void Grammar::define(Rule declared, Rule rule) { nodes_[declared].items = {rule}; }

// Nodes move as others are made, so none is held across a call.
Grammar::Rule Grammar::derive(Rule rule, unsigned char byte, int depth) {
  require(depth < deepest_rule, "the text is nested too deeply for its constraint");
  const auto item = [&](std::size_t i) { return nodes_[rule].items[i]; };
  const auto after_item = [&](std::size_t i) {
    return derive(static_cast<Rule>(item(i)), byte, depth + 1);
  };
  switch (nodes_[rule].kind) {
    case Kind::nothing:
    case Kind::empty: return nothing;
    case Kind::bytes: return sets_[item(0)][byte] ? empty : nothing;
    case Kind::declared: return after_item(0);
    case Kind::pair: {
      const Rule within = pair(after_item(0), static_cast<Rule>(item(1)));
      return is_complete(static_cast<Rule>(item(0))) ? either({within, after_item(1)}) : within;
    }
    case Kind::either: {
      std::vector<Rule> rests;
      for (std::size_t i = 0; i < nodes_[rule].items.size(); ++i) {
        if (const Rule rest = after_item(i); rest != nothing) rests.push_back(rest);
      }
      return either(rests);
    }
    case Kind::repeat: {
      const Rule first = after_item(0);
      if (first == nothing) return nothing;
      return pair(first, repeat(static_cast<Rule>(item(0)), std::max<Dim>(item(1) - 1, 0),
                                item(2) == unbounded ? unbounded : item(2) - 1));
    }
  }
  return nothing;
}

Grammar::Rule Grammar::after(Rule rule, unsigned char byte) {
  if (nodes_[rule].table < 0) {
    tables_.emplace_back().fill(-1);
    nodes_[rule].table = static_cast<std::int32_t>(tables_.size() - 1);
  }
  Rule& known = tables_[nodes_[rule].table][byte];
  if (known < 0) known = derive(rule, byte, 0);
  return known;
}

Grammar::Rule Grammar::after(Rule rule, std::string_view text) {
  for (const char byte : text) rule = after(rule, static_cast<unsigned char>(byte));
  return rule;
}

}  // namespace reel::detail
