#pragma once

#include "reel/text/tokenizer.hpp"

namespace reel::detail {

/// `Tokenizer::load` by the rules of release 1, for a run that started under them. Of a folder's
/// side files they took only tokens, and beside a tokenizer.json only those of
/// added_tokens_decoder.
Tokenizer load_tokenizer_v1(const std::string& path);

}  // namespace reel::detail
