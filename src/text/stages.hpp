#pragma once

#include "text/pipeline.hpp"
#include "text/setting.hpp"

// Readers of a tokenizer.json and of its stages. Each refuses what it cannot follow.
namespace reel::detail {

/// `source` is the document's text.
Pipeline read_pipeline(const Json& document, std::string source);

std::vector<Normalizer> read_normalizer(const Setting& normalizer);
PreTokenizer read_pre_tokenizer(const Setting& pre_tokenizer);
Template read_post_processor(const Setting& post_processor);
Decoder read_decoder(const Setting& decoder);

}  // namespace reel::detail
