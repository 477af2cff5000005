#pragma once

#include "text/pipeline.hpp"

namespace reel::detail {

/// See Tokenizer::tokenize, which is the first window alone, and Tokenizer::windows.
EncodedText first_window(const Pipeline& pipeline, const TextInput& input,
                         const TokenizeOptions& options);
std::vector<EncodedText> all_windows(const Pipeline& pipeline, const TextInput& input,
                                     const TokenizeOptions& options);

}  // namespace reel::detail
