#include "reel/text/constraint.hpp"

#include <algorithm>
#include <charconv>
#include <mutex>

#include "core/require.hpp"
#include "reel/extend.hpp"
#include "reel/ops/factories.hpp"
#include "text/grammar/json_grammar.hpp"
#include "text/pipeline.hpp"

namespace reel {

using namespace detail;

namespace {

constexpr std::size_t largest_constraint_bytes = 1'000'000;
constexpr Dim most_mask_bytes = 32'000'000;

/// What a token adds to a text that has begun. It is empty for one that no text may have.
std::string bytes_of_token(const Pipeline& pipeline, TokenId id) {
  const bool exists =
      pipeline.model->vocabulary().token(id) != nullptr || pipeline.added.token(id) != nullptr;
  if (!exists || pipeline.special_ids.contains(id)) return "";
  const std::string spelt = pipeline.decoder_input(id);
  if (pipeline.decoder.is_byte_level) return bytes_spelt_by(spelt).value_or("");
  std::vector<DecoderState> states(pipeline.decoder.steps.size());
  std::string text = pipeline.decoder.push("a", states);
  text += pipeline.decoder.push(spelt, states);
  text += pipeline.decoder.finish(states);
  text.erase(0, 1);
  unsigned char byte = 0;
  const bool is_byte = text != spelt && spelt.size() == 6 && spelt.starts_with("<0x") &&
                       std::from_chars(&spelt[3], &spelt[5], byte, 16).ptr == &spelt[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : text;
}

}  // namespace

class Constraint::State {
 public:
  State(const Tokenizer& tokenizer, const std::function<Grammar::Rule(Grammar&)>& rule_of)
      : start_(grammar_.sequence({grammar_.optional(grammar_.text(" ")), rule_of(grammar_)})) {
    const Pipeline& pipeline = TokenizerAccess::pipeline(tokenizer);
    for (TokenId id = 0; id < pipeline.size(); ++id) {
      if (!bytes_.emplace_back(bytes_of_token(pipeline, id)).empty()) sorted_.push_back({id});
    }
    std::ranges::sort(sorted_, {},
                      [&](const Sorted& x) -> const std::string& { return bytes_[x.id]; });
    std::string_view before;
    for (Sorted& token : sorted_) {
      const std::string_view own = bytes_[token.id];
      token.shared =
          static_cast<std::uint32_t>(std::ranges::mismatch(own, before).in1 - own.begin());
      token.length = static_cast<std::uint32_t>(own.size());
      new_bytes_ += own.substr(token.shared);
      longest_ = std::max(longest_, own.size());
      before = own;
    }
  }

  Tensor allowed(std::span<const Dim> tokens, Dim vocab, std::span<const Dim> ends) {
    const std::lock_guard lock(mutex_);
    if (vocab != vocab_ || !std::ranges::equal(ends, ends_) ||
        std::ssize(masks_) * vocab > most_mask_bytes) {
      masks_.clear();
      vocab_ = vocab;
      ends_.assign(ends.begin(), ends.end());
    }
    const Grammar::Rule rule = rule_after(tokens);
    if (!masks_.contains(rule)) masks_.emplace(rule, mask_for(rule));
    return masks_.at(rule);
  }

  bool is_closed(std::span<const Dim> tokens) {
    const std::lock_guard lock(mutex_);
    return rule_after(tokens) == Grammar::empty;
  }

 private:
  /// In the order of their bytes, tokens are a walk through their trie.
  struct Sorted {
    TokenId id;
    /// The bytes that it shares with the one before, and all its bytes.
    std::uint32_t shared = 0, length = 0;
  };

  Grammar::Rule rule_after(std::span<const Dim> tokens) {
    Grammar::Rule rule = start_;
    for (const Dim token : tokens) {
      if (token < 0 || token >= std::ssize(bytes_) || bytes_[token].empty())
        return Grammar::nothing;
      rule = grammar_.after(rule, bytes_[token]);
    }
    return rule;
  }

  Tensor mask_for(Grammar::Rule rule) {
    Tensor mask = zeros({vocab_}, {DType::boolean});
    const std::span<bool> allowed = write_host<bool>(mask);
    // The rules after the first bytes of the last token, as far as any is left.
    std::vector<Grammar::Rule> path(longest_ + 1, rule);
    std::uint32_t alive = 0;
    const char* next = new_bytes_.data();
    for (const Sorted& token : sorted_) {
      const char* own = next;
      next += token.length - token.shared;
      if (token.shared > alive) continue;
      for (alive = token.shared; alive < token.length; ++alive) {
        path[alive + 1] =
            grammar_.after(path[alive], static_cast<unsigned char>(own[alive - token.shared]));
        if (path[alive + 1] == Grammar::nothing) break;
      }
      if (alive == token.length && token.id < vocab_) allowed[token.id] = true;
    }
    for (const Dim end : ends_) allowed[end] = grammar_.is_complete(rule);
    return mask;
  }

  std::mutex mutex_;
  Grammar grammar_;
  Grammar::Rule start_;
  /// By id.
  std::vector<std::string> bytes_;
  std::vector<Sorted> sorted_;
  /// Each of those without what it shares.
  std::string new_bytes_;
  std::size_t longest_ = 0;
  /// The masks are for this vocabulary and these end tokens.
  Dim vocab_ = 0;
  std::vector<Dim> ends_;
  std::unordered_map<Grammar::Rule, Tensor> masks_;
};

Constraint::Constraint(std::shared_ptr<State> state) : state_(std::move(state)) {}

Constraint Constraint::json_schema(std::string_view schema, const Tokenizer& tokenizer,
                                   Where where) {
  const Frame frame("Constraint::json_schema", where);
  require(schema.size() <= largest_constraint_bytes, "the schema is over the limit of {} bytes",
          largest_constraint_bytes);
  const OrderedJson json = parse_ordered_json(schema, "the schema");
  return Constraint(
      std::make_shared<State>(tokenizer, [&](Grammar& g) { return schema_rule(g, json); }));
}

Constraint Constraint::one_of(const std::vector<std::string>& choices, const Tokenizer& tokenizer,
                              Where where) {
  const Frame frame("Constraint::one_of", where);
  require(!choices.empty(), "there are no choices");
  std::size_t bytes = 0;
  for (const std::string& choice : choices) {
    require(!choice.empty() && choice[0] != ' ', "a choice is empty, or starts with a space");
    require_utf8(choice, " of a choice");
    bytes += choice.size();
  }
  require(bytes <= largest_constraint_bytes, "the choices are over the limit of {} bytes",
          largest_constraint_bytes);
  return Constraint(std::make_shared<State>(tokenizer, [&](Grammar& g) {
    std::vector<Grammar::Rule> rules;
    rules.reserve(choices.size());
    for (const std::string& choice : choices) rules.push_back(g.text(choice));
    return g.either(rules);
  }));
}

Tensor Constraint::allowed(std::span<const Dim> tokens, Dim vocab, std::span<const Dim> end_tokens,
                           Where where) const {
  const Frame frame("Constraint::allowed", where);
  for (const Dim end : end_tokens) {
    require(end >= 0 && end < vocab, "the end token {} is not among the {}", end, vocab);
  }
  return state_->allowed(tokens, vocab, end_tokens);
}

bool Constraint::is_closed(std::span<const Dim> tokens) const { return state_->is_closed(tokens); }

}  // namespace reel
