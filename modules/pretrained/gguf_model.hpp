#pragma once

#include "pretrained/weights.hpp"

// A language model as a GGUF file. Its keys become the config of the family that they stand for, so
// all else is as for a folder.
namespace reel::nn::detail {

/// Throws, naming it, on an architecture or a key that reel cannot follow.
Settings gguf_config(const std::string& path);

std::string gguf_name(const StoredWeight& weight);
/// Whether a tensor of this name holds settings, and no weights.
bool is_gguf_setting(const std::string& name);
/// The values of a weight, or of one of its parts, as the skeleton wants them.
Tensor from_gguf(const ModelSpec& spec, const StoredWeight& weight, const Tensor& stored);

/// `source` has the chat templates.
void write_gguf_model(const std::string& path, const SavedModel& model, const ModelFolders& source,
                      const Tokenizer& tokenizer, const std::vector<Dim>& end_tokens);

}  // namespace reel::nn::detail
