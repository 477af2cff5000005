#include "text/files/side_files.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace reel::detail {
namespace {

/// The special tokens that a folder's settings name, as entries of "added_tokens".
struct NamedTokens {
  /// An object's flags default to those of a special token only if `are_special`.
  void read(const Settings& file, bool are_special) {
    for (const std::string& key : file.keys()) {
      const bool is_role =
          std::find(token_roles.begin(), token_roles.end(), key) != token_roles.end();
      const bool is_token = file.is_text(key) || file.at(key).contains("content");
      if (is_role || (key.ends_with("_token") && is_token)) {
        by_role[key] = token_at(file, key, are_special);
      }
    }
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      if (file.at(key).is_object()) {
        const Settings roles = file.object(key);
        for (const std::string& role : roles.keys()) {
          by_role[role] = token_at(roles, role, are_special);
        }
        continue;
      }
      file.expect(!file.has(key) || file.at(key).is_array(), key, "which is not a list of tokens");
      for (const Json& token : file.at(key)) {
        others.push_back(token_at(Settings::of({{key, token}}, file.path()), key, are_special));
      }
    }
  }

  static Json token_at(const Settings& file, const std::string& key, bool is_special) {
    if (!file.has(key)) return nullptr;
    if (file.is_text(key)) return added_token(file.text(key), true);
    file.expect(file.at(key).is_object(), key, "which is not a token");
    const Settings entry = file.object(key);
    return added_token(entry, is_special || entry.flag("special", false));
  }

  std::vector<Json> in_order() const {
    std::map<std::string, Json> rest = by_role;
    std::vector<Json> tokens;
    tokens.reserve(token_roles.size() + rest.size() + others.size());
    for (const char* role : token_roles) tokens.push_back(std::exchange(rest[role], nullptr));
    for (const auto& entry : rest) tokens.push_back(entry.second);
    tokens.insert(tokens.end(), others.begin(), others.end());
    std::erase_if(tokens, [](const Json& token) { return token.is_null(); });
    return tokens;
  }

  /// A null token says that the role is unfilled, whatever the class's default.
  std::map<std::string, Json> by_role;
  std::vector<Json> others;
};

/// The tokens of added_tokens.json, but for those whose id the document has given to another.
std::map<TokenId, Json> older_listed_tokens(const TokenizerFolder& folder,
                                            const TokenizerDraft& draft, const NamedTokens& named) {
  std::unordered_set<std::string> specials;
  for (const Json& token : named.in_order()) specials.insert(token["content"].get<std::string>());
  std::map<TokenId, Json> tokens;
  const Settings list = folder.settings("added_tokens.json");
  for (const std::string& content : list.keys()) {
    const TokenId id = as_id(list.at(content), list, content);
    if (!draft.has_added(content)) tokens[id] = added_token(content, specials.contains(content));
  }
  for (const Json& token : draft.stages["added_tokens"]) {
    if (const auto id = draft.pipeline.find(token["content"].get<std::string>())) tokens.erase(*id);
  }
  return tokens;
}

/// A role that no file mentions takes what `save` kept, or else the class's default. transformers
/// would add a default that the vocabulary lacks, but no model would have a row for it.
void fill_roles(const TokenizerClass& kind, TokenizerDraft& draft, NamedTokens& named) {
  Json& kept = draft.stages["model"][kept_config];
  for (std::size_t i = 0; i < token_roles.size(); ++i) {
    const char* role = token_roles[i];
    const std::string token(kind.roles[i]);
    const bool is_known = !token.empty() && (draft.pipeline.find(token) || draft.has_added(token));
    if (is_known && !kept.contains(role)) named.by_role.emplace(role, added_token(token, true));
    const auto found = named.by_role.find(role);
    if (found == named.by_role.end()) continue;
    kept[role] = found->second.is_null() ? Json("") : found->second["content"];
  }
}

void apply_tokens(const TokenizerFolder& folder, TokenizerDraft& draft) {
  NamedTokens named;
  named.read(folder.config, false);
  // The two older files count only if the config lacks the list that replaced them.
  const bool has_list = folder.config.has("added_tokens_decoder");
  if (!has_list) named.read(folder.settings("special_tokens_map.json"), true);
  for (const auto& [id, token] :
       has_list ? listed_tokens(folder.config) : older_listed_tokens(folder, draft, named)) {
    draft.set_token(token);
  }
  fill_roles(folder.kind, draft, named);
  Json& mask = named.by_role["mask_token"];
  if (!mask.is_null() && folder.kind.recipe.mask_takes_space) mask["lstrip"] = true;
  for (const Json& token : named.in_order()) {
    Json& entry = draft.add_token(token);
    entry["special"] = true;
  }
}

/// Returns the steps of this type in a stage, within sequences too.
std::vector<Json*> find_steps(Json& stage, const char* list, const char* type) {
  if (!stage.is_object()) return {};
  if (stage["type"] == type) return {&stage};
  std::vector<Json*> steps;
  if (stage["type"] != "Sequence") return steps;
  for (Json& step : stage[list]) {
    for (Json* found : find_steps(step, list, type)) steps.push_back(found);
  }
  return steps;
}

/// transformers builds Llama's stages anew when it is given add_prefix_space. Its versions differ
/// in the default of `legacy`, and in where they then prepend, so there the file's way stands.
void apply_llama_prefix(const Settings& config, Json& stages) {
  const bool prepends_in_normalizer =
      !find_steps(stages["normalizer"], "normalizers", "Prepend").empty();
  const std::vector<Json*> metaspaces =
      find_steps(stages["pre_tokenizer"], "pretokenizers", "Metaspace");
  const bool prepends_in_metaspace =
      !metaspaces.empty() &&
      read_prepend_scheme(Settings::of(*metaspaces[0], config.path())) != PrependScheme::never;
  if (!config.flag("add_prefix_space", true)) {
    set_sentencepiece_stages(stages, PrependScheme::never, metaspaces.empty());
  } else if (!config.flag("legacy", true)) {
    set_sentencepiece_stages(stages, PrependScheme::first, false);
  } else if (!prepends_in_normalizer && (config.has("legacy") || !prepends_in_metaspace)) {
    set_sentencepiece_stages(stages, PrependScheme::always, metaspaces.empty());
  }
}

void apply_prefix_space(const TokenizerFolder& folder, Json& stages) {
  const bool is_byte_level_class = folder.kind.recipe.sets_byte_prefix;
  const bool is_stated = folder.config.has("add_prefix_space");
  for (Json* step : find_steps(stages["pre_tokenizer"], "pretokenizers", "ByteLevel")) {
    // transformers 4 sets a lone step of any class, and 5 the step of these classes.
    const bool is_alone = step == &stages["pre_tokenizer"];
    if (is_stated ? is_alone || is_byte_level_class : is_alone && is_byte_level_class) {
      (*step)["add_prefix_space"] = folder.config.flag("add_prefix_space", false);
    }
  }
  const bool writes_spaces_as_marks =
      !find_steps(stages["decoder"], "decoders", "ByteFallback").empty();
  if (folder.kind.recipe.sets_piece_prefix && is_stated && writes_spaces_as_marks &&
      folder.has("tokenizer.json")) {
    apply_llama_prefix(folder.config, stages);
  }
}

/// Each of add_bos_token and add_eos_token, if stated, decides its side of the text.
void apply_template(const TokenizerFolder& folder, TokenizerDraft& draft) {
  const bool has_template = folder.has("tokenizer.json");
  if (has_template && !folder.kind.overrides_template) return;
  if (!has_template) set_class_template(draft.stages, folder, draft.pipeline);
  if (!has_template && draft.stages.contains("post_processor")) return;
  const Pipeline& pipeline = draft.pipeline;
  Around around = pipeline.around;
  const auto decide = [&](const char* key, std::optional<Dim> token, std::vector<Dim>& side) {
    if (!folder.config.has(key)) return;
    side.clear();
    if (folder.config.flag(key, false) && token) side.push_back(*token);
  };
  // The classes that read a tokenizer.model start each text with a token by default.
  if (!has_template && folder.kind.overrides_template && pipeline.role(Role::start)) {
    around.before = {*pipeline.role(Role::start)};
  }
  decide("add_bos_token", pipeline.role(Role::start), around.before);
  decide("add_eos_token", pipeline.role(Role::end), around.after);
  if (around == pipeline.around) return;
  const auto with_names = [&](const std::vector<Dim>& ids) {
    std::vector<std::pair<std::string, Dim>> tokens;
    tokens.reserve(ids.size());
    for (const Dim id : ids) tokens.emplace_back(pipeline.token(id), id);
    return tokens;
  };
  set_template(draft.stages, with_names(around.before), with_names(around.after));
}

/// Sets each key of `step` that `config` states, under the name beside it.
void copy_flags(const Settings& config, Json& step,
                std::initializer_list<std::pair<const char*, const char*>> keys) {
  for (const auto& [stated, key] : keys) {
    if (config.has(stated)) step[key] = config.flag(stated, false);
  }
}

/// The classes of BERT and RoBERTa set some flags of their stages from the config.
void apply_class_flags(const TokenizerFolder& folder, Json& stages) {
  const TokenizerRecipe& recipe = folder.kind.recipe;
  if (recipe.vocabulary == VocabularyFile::word_list) {
    for (Json* step : find_steps(stages["normalizer"], "normalizers", "BertNormalizer")) {
      copy_flags(folder.config, *step,
                 {{"do_lower_case", "lowercase"},
                  {"strip_accents", "strip_accents"},
                  {"tokenize_chinese_chars", "handle_chinese_chars"}});
    }
  }
  if (!recipe.sets_processor_flags || !stages.contains("post_processor")) return;
  for (Json* step : find_steps(stages["post_processor"], "processors", "RobertaProcessing")) {
    copy_flags(folder.config, *step,
               {{"add_prefix_space", "add_prefix_space"}, {"trim_offsets", "trim_offsets"}});
  }
}

/// A value that makes no sense is passed over, as `encode` needs none of these.
void apply_lengths(const Settings& config, LengthSettings& lengths) {
  // transformers writes 1e30 for no limit.
  const Json& length = config.at(config.has("model_max_length") ? "model_max_length" : "max_len");
  if (length.is_number() && length >= 1 && length <= 1e9) lengths.max_length = length.get<Dim>();
  const auto read_side = [&](const char* key, TextSide& side) {
    if (config.at(key) == "left") side = TextSide::left;
    if (config.at(key) == "right") side = TextSide::right;
  };
  read_side("truncation_side", lengths.truncation_side);
  read_side("padding_side", lengths.padding_side);
}

}  // namespace

void apply_side_files(const TokenizerFolder& folder, TokenizerDraft& draft) {
  const Settings& config = folder.config;
  config.expect_off({"fast_tokenizer_files"});
  if (config.is_on("clean_up_tokenization_spaces")) {
    config.expect_off({"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"});
  }
  apply_tokens(folder, draft);
  if (config.flag("split_special_tokens", false)) {
    draft.stages["model"][kept_config]["split_special_tokens"] = true;
  }
  apply_prefix_space(folder, draft.stages);
  // The template needs the ids of the new tokens.
  draft.rebuild();
  apply_template(folder, draft);
  apply_class_flags(folder, draft.stages);
  apply_lengths(config, draft.lengths);
}

}  // namespace reel::detail
