#pragma once

#include "text/pipeline.hpp"
#include "text/setting.hpp"

// The parts of a tokenizer.json that surround its model. Each refuses what it cannot follow.
namespace reel::detail {

std::vector<Normalizer> read_normalizer(const Setting& normalizer);
PreTokenizer read_pre_tokenizer(const Setting& pre_tokenizer);
Template read_post_processor(const Setting& post_processor);
Decoder read_decoder(const Setting& decoder);

}  // namespace reel::detail
