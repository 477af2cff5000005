#include "text/files/tokenizer_files.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/require.hpp"
#include "io/folders.hpp"
#include "text/files/gguf_tokenizer.hpp"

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
  if (folder.has("vocab.txt")) {
    return draft_of_document(convert_word_list(folder), folder.file("vocab.txt"));
  }
  for (const char* name : {"sentencepiece.bpe.model", "spiece.model"}) {
    if (folder.has(name))
      return draft_of_document(convert_unigram(folder, name), folder.file(name));
  }
  for (const char* name : {"tekken.json", "tiktoken.model"}) {
    require(!folder.has(name),
            "'{}' is in a format that reel does not read; it needs the model's "
            "tokenizer.json",
            folder.file(name));
  }
  refuse(
      "'{}' has no tokenizer.json, no vocab.json with merges.txt, no vocab.txt and no "
      "SentencePiece model",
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
  lengths = pipeline.lengths;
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
  const auto is_stray = [&](const Slot& slot) {
    return !slot.text && pipeline.model->vocabulary().token(slot.id) == nullptr &&
           pipeline.added.token(slot.id) == nullptr;
  };
  for (const Slot& slot : pipeline.post_processor.single) {
    require(!is_stray(slot), "'{}' has a post_processor that adds the id {}, which no token has",
            path_, slot.id);
  }
  Template& pair = pipeline.post_processor.pair;
  if (std::any_of(pair.begin(), pair.end(), is_stray)) pair.clear();
  pipeline.lengths = lengths;
  for (Json& token : stages["added_tokens"]) {
    token["id"] = pipeline.find(token["content"].get<std::string>()).value_or(0);
  }
  pipeline.source = std::move(source_);
  if (stages != original_) pipeline.changes = stages.dump();
  return std::move(pipeline);
}

Pipeline load_pipeline(const std::string& path, FolderRules* rules) {
  if (is_gguf_file(path)) {
    return draft_of_document(convert_gguf(GgufHeader(InputFile(path))), path).finish();
  }
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) {
    const std::filesystem::path name = std::filesystem::path(path).filename();
    require(name != "vocab.json" && name != "merges.txt" && name != "vocab.txt" &&
                name != "tokenizer_config.json" && name.extension() != ".model",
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
  if (is_gguf_file(folder)) {
    return !GgufHeader(InputFile(folder)).texts("tokenizer.ggml.tokens").empty();
  }
  const std::filesystem::path path = snapshot_of(folder);
  const auto names = {"tokenizer.json", "vocab.json", "tokenizer.model", "tekken.json",
                      "tiktoken.model", "vocab.txt",  "spiece.model",    "sentencepiece.bpe.model"};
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

std::string tokenizer_config_json(const Pipeline& pipeline) {
  const auto name_of = [](TextSide side) { return side == TextSide::left ? "left" : "right"; };
  Json config = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                 {"truncation_side", name_of(pipeline.lengths.truncation_side)},
                 {"padding_side", name_of(pipeline.lengths.padding_side)},
                 {"split_special_tokens", pipeline.splits_special},
                 {"clean_up_tokenization_spaces", false},
                 {"model_input_names", Json::array({"input_ids", "attention_mask"})},
                 // With this key, no older file that the folder may have counts.
                 {"added_tokens_decoder", Json::object()}};
  if (pipeline.lengths.max_length) config["model_max_length"] = *pipeline.lengths.max_length;
  // Only an encoder, which has a separator, wants type ids.
  const Template& pair = pipeline.post_processor.pair;
  const auto has_type = [](const Slot& slot) { return slot.type != 0; };
  if (pipeline.role(Role::separator) && std::any_of(pair.begin(), pair.end(), has_type)) {
    config["model_input_names"] = Json::array({"input_ids", "token_type_ids", "attention_mask"});
  }
  Json stages = pipeline.changes.empty() ? parse_tokenizer(pipeline.source, "").settings
                                         : Json::parse(pipeline.changes);
  for (const Json& token : stages["added_tokens"]) {
    const Settings entry = Settings::of(token, "");
    const auto id = pipeline.find(entry.text("content"));
    if (!id) continue;
    config["added_tokens_decoder"][std::to_string(*id)] =
        added_token(entry, entry.flag("special", false));
  }
  // Naming any other token would make it an added one. Such a role follows from tokenizer.json.
  for (std::size_t i = 0; i < token_roles.size(); ++i) {
    const auto id = pipeline.roles[i];
    if (id && config["added_tokens_decoder"].contains(std::to_string(*id))) {
      config[token_roles[i]] = pipeline.token(*id);
    }
  }
  // transformers 4 would turn this off.
  if (Json& step = stages["pre_tokenizer"]; step.is_object() && step["type"] == "ByteLevel") {
    config["add_prefix_space"] = step["add_prefix_space"] != false;
  }
  return config.dump(2) + "\n";
}

}  // namespace reel::detail
