#pragma once

#include "reel/train/token_examples.hpp"

namespace reel::detail {

/// `read_examples` for an encoder-decoder.
std::vector<train::TokenExample> read_pair_examples(const std::string& path,
                                                    const nn::Pretrained& pretrained,
                                                    const Tokenizer& tokenizer,
                                                    const train::ReadExamplesOptions& options);

}  // namespace reel::detail
