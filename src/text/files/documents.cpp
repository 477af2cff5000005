#include "text/files/documents.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "io/files.hpp"
#include "reel/io.hpp"

namespace reel::detail {
namespace {

constexpr Dim largest_word_list_bytes = 16'000'000;

void require_size_within(const std::string& path, Dim bytes) {
  require(InputFile(path).size() <= bytes, "'{}' is over the limit of {} bytes", path, bytes);
}

std::string unknown_token_name(const TokenizerFolder& folder) {
  const char* key = "unk_token";
  const auto name_in = [&](const Settings& file) {
    return file.is_text(key) ? file.text(key) : file.object(key).text("content");
  };
  if (!folder.config.has("added_tokens_decoder")) {
    const Settings older = folder.settings("special_tokens_map.json");
    if (older.has(key)) return name_in(older);
  }
  return folder.config.has(key) ? name_in(folder.config) : "[UNK]";
}

/// A piece of a template: a token and its id, or with no id, the text "A" or "B".
struct TemplatePiece {
  std::string name;
  std::optional<Dim> id{};
  int type = 0;
};

Json template_step(const std::vector<TemplatePiece>& single,
                   const std::vector<TemplatePiece>& pair) {
  Json step = Json::parse(R"({"type": "TemplateProcessing", "special_tokens": {}})");
  const auto write = [&](const char* key, const std::vector<TemplatePiece>& pieces) {
    for (const TemplatePiece& piece : pieces) {
      step[key].emplace_back()[piece.id ? "SpecialToken" : "Sequence"] = {{"id", piece.name},
                                                                          {"type_id", piece.type}};
      if (!piece.id) continue;
      step["special_tokens"][piece.name] = {{"id", piece.name},
                                            {"ids", Json::array({*piece.id})},
                                            {"tokens", Json::array({piece.name})}};
    }
  };
  write("single", single);
  write("pair", pair);
  return step;
}

Json read_merges(const std::string& path) {
  require_size_within(path, largest_json_bytes);
  Json merges = Json::array();
  Dim number = 0;
  for (const std::string& line : read_lines(path)) {
    number += 1;
    require(line.find('\r') == std::string::npos, "'{}', line {}: lines must end with LF or CRLF",
            path, number);
    const std::size_t start = line.find_first_not_of(" \t");
    if (start == std::string::npos || line.starts_with("#version")) continue;
    const std::string merge = line.substr(start, line.find_last_not_of(" \t") + 1 - start);
    require(std::count(merge.begin(), merge.end(), ' ') == 1,
            "'{}', line {}: a merge is two tokens with a space between", path, number);
    merges.push_back(merge);
  }
  require(number > 0, "'{}' is empty", path);
  return merges;
}

}  // namespace

Json byte_level_document() {
  return Json::parse(R"({
    "version": "1.0", "added_tokens": [],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
    "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
    "model": {"type": "BPE", "vocab": {}, "merges": []}})");
}

// The two files do not say how to cut text into words, so the class decides.
Json convert_vocab_and_merges(const TokenizerFolder& folder) {
  if (folder.kind.recipe.vocabulary != VocabularyFile::vocab_and_merges) {
    folder.refuse_class("vocab.json", "GPT-2's, Qwen2's and RoBERTa's tokenizers");
  }
  Json document = byte_level_document();
  if (const char* pattern = folder.kind.recipe.word_pattern) {
    Json split = Json::parse(R"({"type": "Split", "behavior": "Isolated", "invert": false})");
    split["pattern"]["Regex"] = pattern;
    document["normalizer"]["type"] = "NFC";
    document["pre_tokenizer"]["use_regex"] = false;
    document["pre_tokenizer"] = {{"type", "Sequence"},
                                 {"pretokenizers", {split, document["pre_tokenizer"]}}};
  }
  document["model"]["vocab"] = read_json(folder.file("vocab.json"));
  document["model"]["merges"] = read_merges(folder.file("merges.txt"));
  return document;
}

// A token's id is the number of its line. Of a repeated token, the last counts.
Json convert_word_list(const TokenizerFolder& folder) {
  if (folder.kind.recipe.vocabulary != VocabularyFile::word_list) {
    folder.refuse_class("vocab.txt", "BERT's and MPNet's tokenizers");
  }
  Json document = Json::parse(R"({
    "version": "1.0", "added_tokens": [],
    "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
                   "strip_accents": null, "lowercase": true},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
    "model": {"type": "WordPiece", "continuing_subword_prefix": "##",
              "max_input_chars_per_word": 100, "vocab": {}}})");
  const std::string path = folder.file("vocab.txt");
  require_size_within(path, largest_word_list_bytes);
  Json& vocab = document["model"]["vocab"];
  Dim id = 0;
  // No word ends with white space, so any that an editor has left is no part of the token.
  for (const std::string& line : read_lines(path)) {
    vocab[line.substr(0, line.find_last_not_of(" \t") + 1)] = id++;
  }
  const std::string unknown = unknown_token_name(folder);
  require(vocab.contains(unknown), "'{}' has no line with the unk_token '{:.80}'", path, unknown);
  document["model"]["unk_token"] = unknown;
  return document;
}

Json added_token(const std::string& content, bool is_special) {
  return {{"content", content}, {"special", is_special}, {"lstrip", false},
          {"rstrip", false},    {"single_word", false},  {"normalized", !is_special}};
}

Json added_token(const Settings& entry, bool is_special) {
  entry.require_keys({"content"});
  Json token = added_token(entry.text("content"), is_special);
  for (const char* flag : {"lstrip", "rstrip", "single_word", "normalized"}) {
    token[flag] = entry.flag(flag, token[flag]);
  }
  return token;
}

std::map<TokenId, Json> listed_tokens(const Settings& config) {
  std::map<TokenId, Json> tokens;
  const Settings list = config.object("added_tokens_decoder");
  for (const std::string& key : list.keys()) {
    const bool is_number =
        !key.empty() && key.size() < 10 && key.find_first_not_of("0123456789") == std::string::npos;
    list.expect(is_number, key, "and each token must be listed under its id");
    const Settings entry = list.object(key);
    tokens[std::stoi(key)] = added_token(entry, entry.flag("special", false));
  }
  return tokens;
}

void set_sentencepiece_stages(Json& document, PrependScheme scheme, bool is_legacy) {
  document.update(Json::parse(R"({
    "normalizer": {"type": "Sequence", "normalizers": [
      {"type": "Prepend", "prepend": "▁"},
      {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "split": false},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
      {"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})"));
  if (scheme == PrependScheme::never) {
    document["normalizer"]["normalizers"].erase(0);
    document["decoder"]["decoders"].erase(3);
  }
  document["pre_tokenizer"]["prepend_scheme"] = scheme == PrependScheme::never   ? "never"
                                                : scheme == PrependScheme::first ? "first"
                                                                                 : "always";
  document[is_legacy ? "pre_tokenizer" : "normalizer"] = nullptr;
}

void set_template(Json& document, const std::vector<std::pair<std::string, Dim>>& before,
                  const std::vector<std::pair<std::string, Dim>>& after) {
  std::vector<TemplatePiece> single;
  std::vector<TemplatePiece> pair;
  for (const int text : {0, 1}) {
    for (const auto& token : before) pair.push_back({token.first, token.second, text});
    pair.push_back({.name = text == 0 ? "A" : "B", .type = text});
    for (const auto& token : after) pair.push_back({token.first, token.second, text});
    if (text == 0) single = pair;
  }
  document["post_processor"] = template_step(single, pair);
}

void set_class_template(Json& document, const TokenizerFolder& folder, const Pipeline& pipeline) {
  const auto token = [&](Role role, int type = 0) {
    const std::optional<Dim> id = pipeline.role(role);
    require(id.has_value(), "'{}' has no {}, which its class puts around each text", folder.path,
            token_roles[static_cast<int>(role)]);
    return TemplatePiece{pipeline.token(*id), id, type};
  };
  const TemplatePiece a{"A"};
  const TemplatePiece b{"B"};
  switch (folder.kind.recipe.around) {
    case ClassTemplate::class_and_separator: {
      const TemplatePiece cls = token(Role::classifier);
      const TemplatePiece sep = token(Role::separator);
      document["post_processor"] = template_step(
          {cls, a, sep}, {cls, a, sep, {.name = "B", .type = 1}, token(Role::separator, 1)});
      return;
    }
    case ClassTemplate::roberta_processing: {
      const TemplatePiece cls = token(Role::classifier);
      const TemplatePiece sep = token(Role::separator);
      document["post_processor"] = {{"type", "RobertaProcessing"},
                                    {"cls", Json::array({cls.name, *cls.id})},
                                    {"sep", Json::array({sep.name, *sep.id})},
                                    {"trim_offsets", true},
                                    {"add_prefix_space", false}};
      return;
    }
    case ClassTemplate::start_and_end: {
      const TemplatePiece start = token(Role::start);
      const TemplatePiece end = token(Role::end);
      document["post_processor"] = template_step({start, a, end}, {start, a, end, end, b, end});
      return;
    }
    case ClassTemplate::end: {
      const TemplatePiece end = token(Role::end);
      document["post_processor"] = template_step({a, end}, {a, end, b, end});
      return;
    }
    case ClassTemplate::none: return;
  }
}

}  // namespace reel::detail
