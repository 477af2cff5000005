#include "text/files/tokenizer_files.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/require.hpp"
#include "io/folders.hpp"

namespace reel::detail {
namespace {

TokenizerDraft draft_of_file(const std::string& path) {
  std::string source = read_json_text(path);
  TokenizerDocument document = parse_tokenizer(source, path);
  return {std::move(document), std::move(source), path};
}

TokenizerDraft draft_of_document(Json document, const std::string& name) {
  std::string source = document.dump() + "\n";
  return {take_tables(std::move(document), name), std::move(source), name};
}

TokenizerDraft draft_of_folder(const TokenizerFolder& folder) {
  if (folder.has("tokenizer.json")) return draft_of_file(folder.file("tokenizer.json"));
  if (folder.has("vocab.json") && folder.has("merges.txt")) {
    return draft_of_document(convert_vocab_and_merges(folder), folder.path);
  }
  if (folder.has("tokenizer.model")) {
    return draft_of_document(convert_sentencepiece(folder), folder.file("tokenizer.model"));
  }
  for (const char* name : {"tekken.json", "tiktoken.model", "vocab.txt", "spiece.model"}) {
    require(!folder.has(name),
            "'{}' is in a format that reel does not read; it needs the model's "
            "tokenizer.json",
            folder.file(name));
  }
  refuse("'{}' has no tokenizer.json, no vocab.json with merges.txt, and no tokenizer.model",
         folder.path);
}

}  // namespace

TokenizerDraft::TokenizerDraft(TokenizerDocument document, std::string source, std::string path)
    : stages(std::move(document.settings)), source_(std::move(source)), path_(std::move(path)) {
  const Settings file = Settings::of(stages, path_);
  file.require_keys({"model"});
  pipeline.model = read_model(file.object("model"), std::move(document.tables));
  const Json& kept = file.object("model").object(kept_config).json();
  stages["model"] = Json::object();
  stages["model"][kept_config] = kept.is_null() ? Json::object() : kept;
  // Looking a stage up must not count as a change.
  for (const char* stage : {"normalizer", "pre_tokenizer", "decoder"})
    stages.emplace(stage, nullptr);
  if (stages["added_tokens"].is_null()) stages["added_tokens"] = Json::array();
  rebuild();
  original_ = stages;
  const Json& tokens = stages["added_tokens"];
  for (std::size_t i = 0; i < tokens.size(); ++i) places_[tokens[i]["content"]] = i;
}

Json& TokenizerDraft::add_token(const Json& token) {
  Json& tokens = stages["added_tokens"];
  const auto [place, is_new] = places_.emplace(token["content"], tokens.size());
  if (is_new) tokens.push_back(token);
  return tokens[place->second];
}

void TokenizerDraft::set_token(const Json& token) {
  Json& entry = add_token(token);
  const bool was_special = entry["special"] == true;
  entry.update(token);
  if (was_special) entry["special"] = true;
}

void TokenizerDraft::rebuild() {
  if (stages == built_) return;
  pipeline = read_pipeline(Settings::of(stages, path_), pipeline.model);
  built_ = stages;
}

Pipeline TokenizerDraft::finish() && {
  rebuild();
  for (const auto* side : {&pipeline.around.before, &pipeline.around.after}) {
    for (const Dim id : *side) {
      require(
          pipeline.model->vocabulary().token(id) != nullptr || pipeline.added.token(id) != nullptr,
          "'{}' has a post_processor that adds the id {}, which no token has", path_, id);
    }
  }
  for (Json& token : stages["added_tokens"]) {
    token["id"] = pipeline.find(token["content"].get<std::string>()).value_or(0);
  }
  pipeline.source = std::move(source_);
  if (stages != original_) pipeline.changes = stages.dump();
  return std::move(pipeline);
}

Pipeline load_pipeline(const std::string& path, FolderRules* rules) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) {
    const std::filesystem::path name = std::filesystem::path(path).filename();
    require(name != "vocab.json" && name != "merges.txt" && name != "tokenizer_config.json" &&
                name.extension() != ".model",
            "'{}' is only a part of a tokenizer; load its folder", path);
    return draft_of_file(path).finish();
  }
  const TokenizerFolder folder(path);
  TokenizerDraft draft = draft_of_folder(folder);
  rules(folder, draft);
  return std::move(draft).finish();
}

Pipeline trained_pipeline(const LearnedBpe& learned, const TrainTokenizerOptions& options) {
  Json document = byte_level_document();
  Dim id = 0;
  for (const std::string& token : learned.tokens) {
    if (id < std::ssize(options.special_tokens)) {
      document["added_tokens"].emplace_back(added_token(token, true))["id"] = id;
    }
    document["model"]["vocab"][token] = id++;
  }
  // Merges are written as strings, which every version of Hugging Face reads. No byte is spelt as
  // a space.
  for (const auto& [left, right] : learned.merges) {
    document["model"]["merges"].push_back(fmt::format("{} {}", left, right));
  }
  if (options.add_prefix_space) {
    // Unlike ByteLevel's own option, this pair restores a text that starts with a space.
    document["normalizer"] = {{"type", "Prepend"}, {"prepend", " "}};
    const Json strip = {{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}};
    document["decoder"] = {{"type", "Sequence"}, {"decoders", {document["decoder"], strip}}};
  }
  return draft_of_document(std::move(document), "the trained tokenizer").finish();
}

bool has_tokenizer(const std::string& folder) {
  const std::filesystem::path path = snapshot_of(folder);
  const auto names = {"tokenizer.json", "vocab.json", "tokenizer.model", "tekken.json",
                      "tiktoken.model", "vocab.txt",  "spiece.model"};
  return std::any_of(names.begin(), names.end(),
                     [&](const char* name) { return has_file(path / name); });
}

std::string tokenizer_json(const Pipeline& pipeline) {
  if (pipeline.changes.empty()) return pipeline.source;
  Json document = Json::parse(pipeline.changes);
  Json model = std::move(Json::parse(pipeline.source)["model"]);
  if (!document["model"][kept_config].empty()) model.update(document["model"]);
  document["model"] = std::move(model);
  return document.dump() + "\n";
}

}  // namespace reel::detail
