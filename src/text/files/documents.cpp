#include "text/files/documents.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "reel/io.hpp"

namespace reel::detail {
namespace {

constexpr const char* qwen_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

Json read_merges(const std::string& path) {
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
  Json document = byte_level_document();
  if (folder.kind.recipe == TokenizerRecipe::qwen2) {
    Json split = Json::parse(R"({"type": "Split", "behavior": "Isolated", "invert": false})");
    split["pattern"]["Regex"] = qwen_words;
    document["normalizer"]["type"] = "NFC";
    document["pre_tokenizer"]["use_regex"] = false;
    document["pre_tokenizer"] = {{"type", "Sequence"},
                                 {"pretokenizers", {split, document["pre_tokenizer"]}}};
  } else if (folder.kind.recipe != TokenizerRecipe::gpt2) {
    folder.refuse_class("vocab.json", "GPT-2's and Qwen2's tokenizers");
  }
  document["model"]["vocab"] = read_json(folder.file("vocab.json"));
  document["model"]["merges"] = read_merges(folder.file("merges.txt"));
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
  Json step = Json::parse(R"({"type": "TemplateProcessing", "special_tokens": {}})");
  const auto add = [&](const char* kind, const std::string& name, int text) {
    Json piece;
    piece[kind] = {{"id", name}, {"type_id", text}};
    step["pair"].push_back(piece);
    if (text == 0) step["single"].push_back(piece);
  };
  const auto add_side = [&](const std::vector<std::pair<std::string, Dim>>& side, int text) {
    for (const auto& token : side) {
      add("SpecialToken", token.first, text);
      step["special_tokens"][token.first] = {{"id", token.first},
                                             {"ids", Json::array({token.second})},
                                             {"tokens", Json::array({token.first})}};
    }
  };
  for (const int text : {0, 1}) {
    add_side(before, text);
    add("Sequence", text == 0 ? "A" : "B", text);
    add_side(after, text);
  }
  document["post_processor"] = std::move(step);
}

}  // namespace reel::detail
