#pragma once

#include "io/gguf.hpp"
#include "io/json.hpp"
#include "text/pipeline.hpp"

// A GGUF file has its tokenizer in the keys under "tokenizer.ggml".
namespace reel::detail {

/// The tokenizer.json that stands for those keys.
Json convert_gguf(const GgufHeader& file);

/// The tokens at which llama.cpp ends a text.
std::vector<Dim> gguf_end_tokens(const GgufHeader& file);

/// The keys for a model of `vocab` rows whose texts end at `ends`. Throws, naming the stage, if
/// llama.cpp could not give the same ids.
Json gguf_tokenizer_keys(const Pipeline& pipeline, Dim vocab, const std::vector<Dim>& ends);

}  // namespace reel::detail
