#include "text/files/gguf_tokenizer.hpp"

#include <algorithm>
#include <cmath>

#include "core/require.hpp"
#include "text/files/tokenizer_files.hpp"

namespace reel::detail {
namespace {

std::string ggml_key(std::string_view name) { return "tokenizer.ggml." + std::string(name); }

constexpr auto gguf_roles = std::to_array<std::pair<Role, const char*>>({
    {Role::start, "bos_token_id"},
    {Role::end, "eos_token_id"},
    {Role::unknown, "unknown_token_id"},
    {Role::padding, "padding_token_id"},
});

/// GGUF has only a name for the way in which a byte-level vocabulary cuts text into words.
struct GgufWords {
  std::string_view name;
  /// It is empty for GPT-2's.
  std::string_view pattern{};
  bool splits_digits = false;
  bool ignores_merges = false;
  bool is_composed = false;

  Json pre_tokenizer() const {
    Json steps = Json::array();
    if (splits_digits) steps.push_back({{"type", "Digits"}, {"individual_digits", true}});
    if (!pattern.empty()) {
      steps.push_back({{"type", "Split"},
                       {"pattern", {{"Regex", pattern}}},
                       {"behavior", "Isolated"},
                       {"invert", false}});
    }
    steps.push_back({{"type", "ByteLevel"},
                     {"add_prefix_space", false},
                     {"trim_offsets", true},
                     {"use_regex", pattern.empty()}});
    return {{"type", "Sequence"}, {"pretokenizers", steps}};
  }
};

constexpr std::string_view llama3_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view tekken_words =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view gpt4o_words =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// A tokenizer is written as the first of these that it equals.
constexpr auto gguf_words = std::to_array<GgufWords>({
    {.name = "gpt-2"},
    {.name = "phi-2"},
    {.name = "smollm", .splits_digits = true},
    {.name = "llama-bpe", .pattern = llama3_words, .ignores_merges = true},
    {.name = "llama3", .pattern = llama3_words, .ignores_merges = true},
    {.name = "llama-v3", .pattern = llama3_words, .ignores_merges = true},
    {.name = "smaug-bpe", .pattern = llama3_words},
    {.name = "dbrx", .pattern = llama3_words},
    {.name = "qwen2", .pattern = qwen_words, .is_composed = true},
    {.name = "deepseek-r1-qwen", .pattern = qwen_words, .is_composed = true},
    {.name = "tekken", .pattern = tekken_words, .ignores_merges = true},
    {.name = "gpt-4o", .pattern = gpt4o_words},
});

const GgufWords& words_named_in(const Settings& settings) {
  const std::string key = ggml_key("pre");
  settings.require_keys({key.c_str()});
  std::string known;
  for (const GgufWords& row : gguf_words) {
    if (row.name == settings.text(key)) return row;
    known.append(known.empty() ? "" : ", ").append(row.name);
  }
  settings.unsupported(key, known);
}

std::vector<SentencePiece> gguf_pieces(const GgufHeader& file) {
  const std::string& path = file.settings().path();
  const std::vector<std::string_view> tokens = file.texts(ggml_key("tokens"));
  const std::vector<double> types = file.numbers(ggml_key("token_type"));
  const std::vector<double> scores = file.numbers(ggml_key("scores"));
  require(!tokens.empty(), "'{}' has no tokenizer", path);
  for (const std::size_t count : {types.size(), scores.size()}) {
    require(count == 0 || count == tokens.size(), "'{}' has {} tokens, and types or scores for {}",
            path, tokens.size(), count);
  }
  std::vector<SentencePiece> pieces;
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    const double type = types.empty() ? 1 : types[id];
    const double score = scores.empty() ? 0 : scores[id];
    require(!find_invalid_utf8(tokens[id]) && tokens[id].size() <= 1024 && type >= 0 && type <= 6 &&
                std::abs(score) < 1e38,
            "the token {} of '{}' is not UTF-8, is over 1024 bytes, or has a bad type or score", id,
            path);
    pieces.push_back({tokens[id].empty() ? fmt::format("[EMPTY_{}]", id) : std::string(tokens[id]),
                      static_cast<float>(score), static_cast<std::uint64_t>(type)});
  }
  return pieces;
}

Json byte_level_from_gguf(const GgufHeader& file, const std::vector<SentencePiece>& pieces) {
  const GgufWords& words = words_named_in(file.settings());
  Json document = byte_level_document();
  document["pre_tokenizer"] = words.pre_tokenizer();
  if (words.is_composed) document["normalizer"]["type"] = "NFC";
  Json& model = document["model"];
  model["ignore_merges"] = words.ignores_merges;
  for (std::size_t id = 0; id < pieces.size(); ++id) model["vocab"][pieces[id].text] = id;
  for (const std::string_view merge : file.texts(ggml_key("merges"))) {
    require(!find_invalid_utf8(merge), "'{}' has a merge that is not UTF-8",
            file.settings().path());
    model["merges"].push_back(merge);
  }
  document["added_tokens"] = added_tokens_of(pieces);
  return document;
}

/// A stage's steps, without what has no bearing on the ids.
void add_plain_steps(Json& steps, const Json& stage, const char* list) {
  if (stage.is_null()) return;
  if (stage.at("type") == "Sequence") {
    for (const Json& step : stage.at(list)) add_plain_steps(steps, step, list);
    return;
  }
  Json& step = steps.emplace_back(stage);
  step.erase("trim_offsets");
  if (step["type"] == "ByteLevel") step.emplace("use_regex", true);
}

Json plain_steps(const Json& stage, const char* list) {
  Json steps = Json::array();
  add_plain_steps(steps, stage, list);
  return steps;
}

void add_byte_level_keys(Json& keys, Json& document) {
  const Json normalizers = plain_steps(document["normalizer"], "normalizers");
  require(normalizers.empty() || (normalizers.size() == 1 && normalizers[0]["type"] == "NFC"),
          "GGUF cannot hold the tokenizer's normalizer, {:.200}", normalizers.dump());
  const Json steps = plain_steps(document["pre_tokenizer"], "pretokenizers");
  const bool ignores_merges = document["model"]["ignore_merges"] == true;
  const GgufWords* best = nullptr;
  for (const GgufWords& row : gguf_words) {
    if (plain_steps(row.pre_tokenizer(), "pretokenizers") != steps) continue;
    if (best == nullptr ||
        (best->ignores_merges != ignores_merges && row.ignores_merges == ignores_merges)) {
      best = &row;
    }
  }
  require(best != nullptr, "GGUF has no name that reel knows for the pre_tokenizer {:.400}",
          steps.dump());
  keys[ggml_key("model")] = "gpt2";
  keys[ggml_key("pre")] = best->name;
  Json& merges = keys[ggml_key("merges")] = Json::array();
  for (const Json& merge : document["model"]["merges"]) {
    merges.push_back(merge.is_string()
                         ? merge.get<std::string>()
                         : merge[0].get<std::string>() + " " + merge[1].get<std::string>());
  }
}

/// SentencePiece joins the pair that gives the piece of the best score, so a merge's rank is one.
void add_sentencepiece_keys(Json& keys, Json& document, const Pipeline& pipeline, Dim vocab) {
  std::vector<double> scores(vocab, -1e9);
  double rank = 0;
  for (const Json& merge : document["model"]["merges"]) {
    std::string text = merge.is_string()
                           ? merge.get<std::string>()
                           : merge[0].get<std::string>() + merge[1].get<std::string>();
    if (merge.is_string()) std::erase(text, ' ');
    const std::optional<TokenId> id = pipeline.find(text);
    if (id && *id < vocab) scores[*id] = std::max(scores[*id], rank);
    rank -= 1;
  }
  const std::vector<Dim> first = pipeline.encode("a", {.add_special = false});
  keys[ggml_key("model")] = "llama";
  keys[ggml_key("pre")] = "default";
  keys[ggml_key("scores")] = scores;
  keys[ggml_key("add_space_prefix")] = !first.empty() && pipeline.token(first[0]).starts_with("▁");
}

void add_token_lists(Json& keys, const Json& document, const Pipeline& pipeline, Dim vocab) {
  const bool is_sentencepiece = keys[ggml_key("model")] == "llama";
  std::unordered_set<std::string> added;
  for (const Json& token : document.at("added_tokens")) {
    added.insert(token.at("content"));
    for (const char* rule : {"lstrip", "rstrip", "single_word"}) {
      // Such a rule of a token that is not special would change the ids of ordinary text.
      require(token.value("special", false) || !token.value(rule, false),
              "GGUF cannot hold {} of the added token {:.80}", rule, token.at("content").dump());
    }
  }
  Json& tokens = keys[ggml_key("tokens")];
  Json& types = keys[ggml_key("token_type")];
  for (TokenId id = 0; id < vocab; ++id) {
    const std::string* known = pipeline.model->vocabulary().token(id);
    if (known == nullptr) known = pipeline.added.token(id);
    const std::string text = known != nullptr ? *known : fmt::format("[PAD{}]", id);
    const bool is_byte = is_sentencepiece && text.size() == 6 && text.starts_with("<0x");
    tokens.push_back(text);
    types.push_back(known == nullptr                                      ? SentencePiece::unused
                    : is_sentencepiece && id == pipeline.model->unknown() ? SentencePiece::unknown
                    : pipeline.special_ids.contains(id)                   ? SentencePiece::control
                    : added.contains(text) ? SentencePiece::user_defined
                    : is_byte              ? SentencePiece::byte
                                           : SentencePiece::normal);
  }
}

void add_role_keys(Json& keys, const Pipeline& pipeline, Dim vocab, std::vector<Dim> ends) {
  for (const auto& [role, name] : gguf_roles) {
    if (const auto id = pipeline.role(role); id && *id < vocab) keys[ggml_key(name)] = *id;
  }
  const auto add_side = [&](const std::vector<Dim>& side, const char* flag, const char* role) {
    require(side.size() <= 1, "GGUF puts at most one token on each side of a text");
    keys[ggml_key(flag)] = !side.empty();
    if (!side.empty()) keys[ggml_key(role)] = side[0];
  };
  add_side(pipeline.around.before, "add_bos_token", "bos_token_id");
  add_side(pipeline.around.after, "add_eos_token", "eos_token_id");
  for (const char* role : {"eos_token_id", "eot_token_id", "eom_token_id"}) {
    if (!ends.empty()) keys.emplace(ggml_key(role), ends.front());
    if (keys.contains(ggml_key(role))) std::erase(ends, keys[ggml_key(role)].get<Dim>());
  }
}

}  // namespace

Json convert_gguf(const GgufHeader& file) {
  const Settings& settings = file.settings();
  const std::vector<SentencePiece> pieces = gguf_pieces(file);
  const std::string model = settings.text(ggml_key("model"));
  if (model != "gpt2" && model != "llama")
    settings.unsupported(ggml_key("model"), "gpt2 and llama");
  const bool is_sentencepiece = model == "llama";
  Json document =
      is_sentencepiece ? sentencepiece_document(pieces) : byte_level_from_gguf(file, pieces);
  if (is_sentencepiece) {
    const bool prepends = settings.flag(ggml_key("add_space_prefix"), true);
    set_sentencepiece_stages(document, prepends ? PrependScheme::first : PrependScheme::never,
                             true);
  }

  const bool starts_texts = is_sentencepiece || document["model"]["ignore_merges"] == true;
  std::array<std::vector<std::pair<std::string, Dim>>, 2> around;
  for (const auto& [role, name] : gguf_roles) {
    if (!settings.has(ggml_key(name))) continue;
    const Dim id = settings.size(ggml_key(name), 0, 0);
    settings.expect(id < std::ssize(pieces), ggml_key(name), "which no token has");
    document["model"][kept_config][token_roles[static_cast<int>(role)]] = pieces[id].text;
    if (role == Role::start
            ? settings.flag(ggml_key("add_bos_token"), starts_texts)
            : role == Role::end && settings.flag(ggml_key("add_eos_token"), false)) {
      around[role == Role::start ? 0 : 1].emplace_back(pieces[id].text, id);
    }
  }
  if (!around[0].empty() || !around[1].empty()) set_template(document, around[0], around[1]);
  return document;
}

std::vector<Dim> gguf_end_tokens(const GgufHeader& file) {
  std::vector<Dim> ends;
  const auto add = [&](Dim id) {
    if (std::ranges::count(ends, id) == 0) ends.push_back(id);
  };
  for (const char* role : {"eos_token_id", "eot_token_id", "eom_token_id"}) {
    if (file.settings().has(ggml_key(role))) add(file.settings().size(ggml_key(role), 0, 0));
  }
  // Many files name only one, and leave those that end a chat's turn to be known by their text.
  const std::vector<std::string_view> tokens = file.texts(ggml_key("tokens"));
  for (const std::string_view name :
       {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>", "<|endoftext|>"}) {
    const auto found = std::ranges::find(tokens, name);
    if (found != tokens.end()) add(found - tokens.begin());
  }
  return ends;
}

Json gguf_tokenizer_keys(const Pipeline& pipeline, Dim vocab, const std::vector<Dim>& ends) {
  Json document = Json::parse(tokenizer_json(pipeline));
  if (document["added_tokens"].is_null()) document["added_tokens"] = Json::array();
  const Json& model = document["model"];
  require(model.contains("merges"), "GGUF files for decoders hold only BPE tokenizers");
  Json keys;
  if (pipeline.pre_tokenizer.gives_bytes) {
    add_byte_level_keys(keys, document);
  } else {
    require(model.value("byte_fallback", Json()) == true,
            "GGUF holds BPE only on bytes, or as SentencePiece with byte_fallback");
    add_sentencepiece_keys(keys, document, pipeline, vocab);
  }
  add_token_lists(keys, document, pipeline, vocab);
  add_role_keys(keys, pipeline, vocab, ends);
  return keys;
}

}  // namespace reel::detail
