#include "text/files/version1.hpp"

#include <algorithm>

#include "text/files/tokenizer_files.hpp"

namespace reel::detail {
namespace {

void collect_special_names(const Settings& file, std::vector<std::string>& names) {
  const auto add = [&](const Json& token) {
    const Json& name = token.contains("content") ? token["content"] : token;
    if (name.is_string()) names.push_back(name);
  };
  for (const char* role : {"bos_token", "eos_token", "unk_token", "pad_token"}) add(file.at(role));
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    if (file.at(key).is_array()) std::for_each(file.at(key).begin(), file.at(key).end(), add);
  }
}

void apply_side_files_v1(const TokenizerFolder& folder, TokenizerDraft& draft) {
  std::map<TokenId, Json> tokens = listed_tokens(folder.config);
  std::vector<std::string> specials;
  if (!folder.has("tokenizer.json")) {
    collect_special_names(folder.config, specials);
    collect_special_names(folder.settings("special_tokens_map.json"), specials);
    if (draft.pipeline.find("<|endoftext|>")) specials.emplace_back("<|endoftext|>");
    const std::unordered_set<std::string> is_special(specials.begin(), specials.end());
    const Settings list = folder.settings("added_tokens.json");
    for (const std::string& content : list.keys()) {
      tokens.emplace(as_id(list.at(content), list, content),
                     added_token(content, is_special.contains(content)));
    }
  }
  for (const auto& entry : tokens) draft.add_token(entry.second);
  for (const std::string& name : specials) draft.add_token(added_token(name, true));
}

}  // namespace

Tokenizer load_tokenizer_v1(const std::string& path) {
  return TokenizerAccess::make(load_pipeline(path, apply_side_files_v1));
}

}  // namespace reel::detail
