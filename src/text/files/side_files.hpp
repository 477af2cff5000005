#pragma once

#include "text/files/tokenizer_files.hpp"

namespace reel::detail {

/// The FolderRules of transformers, for tokenizer_config.json, special_tokens_map.json and
/// added_tokens.json.
void apply_side_files(const TokenizerFolder& folder, TokenizerDraft& draft);

}  // namespace reel::detail
