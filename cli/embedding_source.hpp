#pragma once

#include "reel/io.hpp"
#include "reel/nn/text_model.hpp"
#include "reel/train/fingerprint.hpp"

namespace cli {

/// Fingerprints of what a file of embeddings was made from. `embed` stores them as its metadata,
/// and `search` compares them with its own.
class EmbeddingSource {
 public:
  static constexpr const char* texts_key = "texts_fingerprint";
  static constexpr const char* weights_key = "weights_fingerprint";

  explicit EmbeddingSource(const reel::nn::TextModel& model)
      : metadata_{{texts_key, ""},
                  {weights_key, reel::train::fingerprint(model.network().parameters())}} {}

  /// The result does not depend on how the texts are cut into chunks.
  void add(const std::vector<std::string>& texts) {
    std::string& so_far = metadata_[texts_key];
    for (const std::string& text : texts) so_far = reel::train::fingerprint(so_far.append(text));
  }

  const reel::Metadata& metadata() const { return metadata_; }

  /// A file from another program has no fingerprints, and is trusted.
  bool differs(const reel::Metadata& stored, const char* key) const {
    return stored.contains(key) && stored.at(key) != metadata_.at(key);
  }

 private:
  reel::Metadata metadata_;
};

}  // namespace cli
