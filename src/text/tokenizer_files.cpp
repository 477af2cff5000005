// Every tokenizer is built from a tokenizer.json: one that is read, or one that is written here.
#include "text/tokenizer_files.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include "core/require.hpp"
#include "reel/io.hpp"
#include "text/stages.hpp"

namespace reel::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* qwen_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* end_of_text = "<|endoftext|>";
constexpr const char* not_converted =
    "is in SentencePiece's or tiktoken's format, which is not supported; reel needs the model's "
    "tokenizer.json";

/// Puts the file's name into the errors of `read`.
template <class Read>
auto naming(const std::string& path, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    refuse("'{}': {}", path, error.reason());
  }
}

/// GPT-2's tokenizer.json, with no tokens.
Json byte_level_document() {
  return Json::parse(R"({
    "version": "1.0", "added_tokens": [],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
    "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
    "model": {"type": "BPE", "vocab": {}, "merges": []}})");
}

Json added_token(const std::string& content, Dim id, bool is_special) {
  return {{"id", id},        {"content", content},   {"special", is_special},    {"lstrip", false},
          {"rstrip", false}, {"single_word", false}, {"normalized", !is_special}};
}

/// A model's folder, as Hugging Face's transformers writes it.
class Folder {
 public:
  explicit Folder(const std::string& path) : path_(path) {}

  /// A broken link counts, so that reading it reports the fault.
  bool has(const char* name) const {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path_ / name, ignored));
  }

  std::string file(const char* name) const { return path_ / name; }

  /// Does nothing if the file is missing.
  void visit(const char* name, FunctionRef<void(const Setting&)> read) const {
    if (!has(name)) return;
    const Json document = read_json(file(name));
    naming(file(name), [&] { read(Setting(document)); });
  }

 private:
  fs::path path_;
};

using TokensById = std::map<TokenId, Json>;

TokensById listed_tokens(const Setting& config) {
  TokensById tokens;
  const Setting list = config["added_tokens_decoder"];
  if (list.is_null()) return tokens;
  list.for_each_entry([&](const std::string& key, const Setting& entry) {
    const bool is_number =
        !key.empty() && key.size() < 10 && key.find_first_not_of("0123456789") == std::string::npos;
    entry.must_be(is_number, "listed under its id");
    const TokenId id = std::stoi(key);
    Json token = added_token(entry["content"].text(), id, entry["special"].flag());
    for (const char* flag : {"lstrip", "rstrip", "single_word", "normalized"}) {
      token[flag] = entry[flag].flag(token[flag]);
    }
    tokens[id] = std::move(token);
  });
  return tokens;
}

/// Appends those of `tokens` that the document's added tokens lack, and says if there were any.
bool add_missing(const std::vector<Json>& tokens, Json& document) {
  std::unordered_set<std::string> known;
  Json& added = document["added_tokens"];
  for (const Json& token : added) known.insert(token["content"].get<std::string>());
  const std::size_t count = added.size();
  for (const Json& token : tokens) {
    if (known.insert(token["content"].get<std::string>()).second) added.push_back(token);
  }
  return added.size() > count;
}

std::vector<Json> in_order(const TokensById& tokens) {
  std::vector<Json> list;
  for (const auto& [id, token] : tokens) list.push_back(token);
  return list;
}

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

/// vocab.json and merges.txt do not say how to cut text into words, so the other files decide.
bool is_qwen(const Folder& folder) {
  std::optional<bool> result;
  folder.visit("tokenizer_config.json", [&](const Setting& config) {
    const Setting name = config["tokenizer_class"];
    if (name.is_null()) return;
    result = name.text().starts_with("Qwen2Tokenizer");
    if (!*result && !name.text().starts_with("GPT2Tokenizer")) {
      name.unsupported("GPT2Tokenizer and Qwen2Tokenizer without a tokenizer.json");
    }
  });
  if (result) return *result;
  folder.visit("config.json", [&](const Setting& config) {
    const Setting type = config["model_type"];
    result = type.text() == "qwen2" || type.text() == "qwen3";
    if (!*result && type.text() != "gpt2") {
      type.unsupported("gpt2, qwen2 and qwen3 without a tokenizer.json");
    }
  });
  return result.value_or(false);
}

/// The tokens that have a role, such as `eos_token`.
void collect_special_names(const Setting& config, std::vector<std::string>& names) {
  const auto add = [&](const Setting& token) {
    if (!token.is_null())
      names.push_back((token.json().is_object() ? token["content"] : token).text());
  };
  for (const char* role : {"bos_token", "eos_token", "unk_token", "pad_token"}) add(config[role]);
  for (const char* others : {"additional_special_tokens", "extra_special_tokens"}) {
    if (config[others].json().is_array()) config[others].for_each(add);
  }
}

void add_tokens_of(const Folder& folder, Json& document) {
  TokensById tokens;
  std::vector<std::string> specials;
  folder.visit("tokenizer_config.json", [&](const Setting& config) {
    tokens = listed_tokens(config);
    collect_special_names(config, specials);
  });
  folder.visit("special_tokens_map.json",
               [&](const Setting& roles) { collect_special_names(roles, specials); });
  const Json& vocabulary = document["model"]["vocab"];
  if (vocabulary.contains(end_of_text)) specials.emplace_back(end_of_text);
  const std::unordered_set<std::string> is_special(specials.begin(), specials.end());
  folder.visit("added_tokens.json", [&](const Setting& list) {
    list.for_each_entry([&](const std::string& content, const Setting& id) {
      tokens.emplace(id.id(), added_token(content, id.id(), is_special.contains(content)));
    });
  });
  std::vector<Json> list = in_order(tokens);
  for (const std::string& name : specials) list.push_back(added_token(name, 0, true));
  add_missing(list, document);
}

/// Makes the ids that the file states those that its added tokens got.
Pipeline with_stated_ids(Json document) {
  Pipeline pipeline = read_pipeline(document, "");
  for (Json& token : document["added_tokens"]) {
    token["id"] = pipeline.find(token["content"].get<std::string>()).value_or(0);
  }
  pipeline.source = document.dump() + "\n";
  return pipeline;
}

Json document_of_parts(const Folder& folder) {
  Json document = byte_level_document();
  if (is_qwen(folder)) {
    const Json split = {{"type", "Split"},
                        {"pattern", {{"Regex", qwen_words}}},
                        {"behavior", "Isolated"},
                        {"invert", false}};
    document["normalizer"] = {{"type", "NFC"}};
    document["pre_tokenizer"]["use_regex"] = false;
    document["pre_tokenizer"] = {{"type", "Sequence"},
                                 {"pretokenizers", {split, document["pre_tokenizer"]}}};
  }
  folder.visit("tokenizer_config.json", [&](const Setting& config) {
    for (const char* option : {"add_prefix_space", "add_bos_token", "add_eos_token"}) {
      if (config[option].flag()) config[option].unsupported("it only in a tokenizer.json");
    }
  });
  document["model"]["vocab"] = read_json(folder.file("vocab.json"));
  document["model"]["merges"] = read_merges(folder.file("merges.txt"));
  add_tokens_of(folder, document);
  return document;
}

/// `more_tokens` are added unless the file has them.
Pipeline load_file(const std::string& path, const std::vector<Json>& more_tokens = {}) {
  std::string source = read_json_text(path);
  Json document = parse_json(source, path);
  return naming(path, [&] {
    // This comes first because it checks the document.
    Pipeline pipeline = read_pipeline(document, std::move(source));
    if (add_missing(more_tokens, document)) return with_stated_ids(std::move(document));
    return pipeline;
  });
}

}  // namespace

Pipeline trained_pipeline(const LearnedBpe& learned, const TrainTokenizerOptions& options) {
  Json document = byte_level_document();
  Dim id = 0;
  for (const std::string& token : learned.tokens) {
    if (id < std::ssize(options.special_tokens)) {
      document["added_tokens"].push_back(added_token(token, id, true));
    }
    document["model"]["vocab"][token] = id++;
  }
  // As strings, which every version of Hugging Face reads. No byte is spelt as a space.
  for (const auto& [left, right] : learned.merges) {
    document["model"]["merges"].push_back(fmt::format("{} {}", left, right));
  }
  if (options.add_prefix_space) {
    // Unlike ByteLevel's own option, this pair restores a text that starts with a space.
    document["normalizer"] = {{"type", "Prepend"}, {"prepend", " "}};
    const Json strip = {{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}};
    document["decoder"] = {{"type", "Sequence"}, {"decoders", {document["decoder"], strip}}};
  }
  return read_pipeline(document, document.dump() + "\n");
}

Pipeline load_pipeline(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    const fs::path name = fs::path(path).filename();
    require(name != "vocab.json" && name != "merges.txt" && name != "tokenizer_config.json",
            "'{}' is only a part of a tokenizer; load its folder", path);
    require(name.extension() != ".model", "'{}' {}", path, not_converted);
    return load_file(path);
  }
  const Folder folder(path);
  if (folder.has("tokenizer.json")) {
    TokensById tokens;
    folder.visit("tokenizer_config.json",
                 [&](const Setting& config) { tokens = listed_tokens(config); });
    return load_file(folder.file("tokenizer.json"), in_order(tokens));
  }
  if (folder.has("vocab.json") && folder.has("merges.txt")) {
    Json document = document_of_parts(folder);
    return naming(path, [&] { return with_stated_ids(std::move(document)); });
  }
  require(!folder.has("tokenizer.model"), "'{}' {}", folder.file("tokenizer.model"), not_converted);
  refuse("'{}' has no tokenizer.json, and no vocab.json with merges.txt", path);
}

}  // namespace reel::detail
