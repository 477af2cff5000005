// Every tokenizer is built from a tokenizer.json: one that is read, or one that is written here.
#include "text/tokenizer_files.hpp"

#include <filesystem>

#include "core/require.hpp"
#include "io/text.hpp"
#include "text/stages.hpp"

namespace reel::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t longest_added_token = 1024;

Vocabulary read_vocabulary(const Setting& entries) {
  Vocabulary vocabulary;
  entries.for_each_entry([&](const std::string& token, const Setting& id) {
    id.must_be(vocabulary.add(token, id.id()), "an id that no other token has");
  });
  return vocabulary;
}

void add_merge(const Setting& merge, Bpe& model) {
  const Json& pair = merge.json();
  if (pair.is_array()) {
    merge.must_be(pair.size() == 2 && pair[0].is_string() && pair[1].is_string(), "two tokens");
    return model.add_merge(pair[0].get<std::string>(), pair[1].get<std::string>());
  }
  const std::string_view line = merge.text();
  if (line.starts_with("#version")) return;
  const std::size_t space = line.find(' ');
  merge.must_be(space != std::string_view::npos && space == line.rfind(' '),
                "two tokens with a space between");
  model.add_merge(line.substr(0, space), line.substr(space + 1));
}

void require_bpe(const Setting& model) {
  // Old files name no type.
  if (!model["type"].is_null() && model["type"].text() != "BPE") model["type"].unsupported("BPE");
  if (!model["dropout"].is_null() && model["dropout"].json() != 0) {
    model["dropout"].unsupported("none");
  }
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].is_null() && !model[affix].text().empty()) model[affix].unsupported("none");
  }
}

Bpe read_model(const Setting& model, bool is_byte_level) {
  Vocabulary vocabulary = read_vocabulary(model["vocab"]);
  BpeOptions options{.is_byte_level = is_byte_level,
                     .byte_fallback = model["byte_fallback"].flag(),
                     .ignore_merges = model["ignore_merges"].flag(),
                     .fuse_unknown = model["fuse_unk"].flag()};
  if (is_byte_level && options.byte_fallback) {
    model["byte_fallback"].unsupported("it only without ByteLevel");
  }
  if (const Setting unknown = model["unk_token"]; !unknown.is_null()) {
    options.unknown = vocabulary.find(unknown.text());
    unknown.must_be(options.unknown.has_value(), "in the vocabulary");
  }
  Bpe bpe(std::move(vocabulary), options);
  model["merges"].for_each([&](const Setting& merge) { add_merge(merge, bpe); });
  return bpe;
}

/// As in Hugging Face, a token that the model lacks takes the next id, whichever the file states.
void add_token(const Setting& entry, Pipeline& pipeline) {
  const std::string& content = entry["content"].text();
  if (content.empty()) return;
  if (content.size() > longest_added_token) {
    entry["content"].unsupported(fmt::format("at most {} bytes", longest_added_token));
  }
  const TokenId next = pipeline.model.vocabulary().count() + pipeline.added.count();
  const std::optional<TokenId> known = pipeline.find(content);
  if (!known) {
    require(pipeline.model.vocabulary().token(next) == nullptr,
            "the added token '{}' would take the id {}, which is in use", content, next);
    pipeline.added.add(content, next);
  }
  const AddedToken token{.id = known.value_or(next),
                         .is_special = entry["special"].flag(),
                         .single_word = entry["single_word"].flag(),
                         .lstrip = entry["lstrip"].flag(),
                         .rstrip = entry["rstrip"].flag()};
  if (token.is_special) pipeline.special_ids.insert(token.id);
  if (entry["normalized"].flag(!token.is_special)) {
    pipeline.normalized_tokens.add(pipeline.normalize(content), token);
  } else {
    pipeline.raw_tokens.add(content, token);
  }
}

Pipeline read_pipeline(const Json& document, std::string source) {
  const Setting root(document);
  require_bpe(root["model"]);
  const PreTokenizer pre_tokenizer = read_pre_tokenizer(root["pre_tokenizer"]);
  Pipeline pipeline{.normalizers = read_normalizer(root["normalizer"]),
                    .pre_tokenizer = pre_tokenizer,
                    .model = read_model(root["model"], pre_tokenizer.is_byte_level),
                    .around = read_post_processor(root["post_processor"]),
                    .decoder = read_decoder(root["decoder"]),
                    .source = std::move(source)};
  if (const Setting added = root["added_tokens"]; !added.is_null()) {
    added.for_each([&](const Setting& entry) { add_token(entry, pipeline); });
  }
  for (const auto* side : {&pipeline.around.before, &pipeline.around.after}) {
    // This throws for an id that has no token.
    for (const Dim id : *side) pipeline.token(id);
  }
  return pipeline;
}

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

Json special_token(const std::string& content, Dim id) {
  Json token = Json::parse(R"({"special": true, "normalized": false, "single_word": false,
                               "lstrip": false, "rstrip": false})");
  token["content"] = content;
  token["id"] = id;
  return token;
}

Pipeline written_pipeline(const Json& document) {
  return read_pipeline(document, document.dump() + "\n");
}

}  // namespace

Pipeline trained_pipeline(const LearnedBpe& learned, const TrainTokenizerOptions& options) {
  Json document = byte_level_document();
  Dim id = 0;
  for (const std::string& token : learned.tokens) {
    if (id < std::ssize(options.special_tokens)) {
      document["added_tokens"].push_back(special_token(token, id));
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
  return written_pipeline(document);
}

Pipeline load_pipeline(const std::string& path) {
  std::error_code ignored;
  const std::string file = fs::is_directory(path, ignored) ? path + "/tokenizer.json" : path;
  std::string source = read_json_text(file);
  const Json document = parse_json(source, file);
  return naming(file, [&] { return read_pipeline(document, std::move(source)); });
}

}  // namespace reel::detail
