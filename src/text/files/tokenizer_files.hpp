#pragma once

#include "text/files/documents.hpp"
#include "text/models/learn_bpe.hpp"
#include "text/models/model_tables.hpp"

namespace reel::detail {

/// A tokenizer.json that has been checked, and that a folder's other files may now change. Its
/// model is read once, as that takes nearly all the time.
class TokenizerDraft {
 public:
  /// `source` is the document's text, and `path` its name in errors.
  TokenizerDraft(TokenizerDocument document, std::string source, std::string path);

  bool has_added(const std::string& content) const { return places_.contains(content); }
  /// Appends the token to "added_tokens" unless one has its content, and returns that entry.
  Json& add_token(const Json& token);
  /// The same, but one that is there takes the new flags. As in Hugging Face, it stays special.
  void set_token(const Json& token);

  /// Makes `pipeline` follow `stages`.
  void rebuild();
  Pipeline finish() &&;

  /// The document, whose "model" has only `kept_config`.
  Json stages;
  Pipeline pipeline;
  /// These have no place in the document.
  LengthSettings lengths;

 private:
  std::string source_;
  std::string path_;
  /// `stages` as they were read, and as they were last built.
  Json original_;
  Json built_;
  /// Where each content stands in "added_tokens".
  TextMap<std::size_t> places_;
};

using FolderRules = void(const TokenizerFolder& folder, TokenizerDraft& draft);

/// See Tokenizer::load.
Pipeline load_pipeline(const std::string& path, FolderRules* rules);
Pipeline trained_pipeline(const LearnedBpe& learned, const TrainTokenizerOptions& options);

bool has_tokenizer(const std::string& folder);

/// The text of a tokenizer.json that gives the same pipeline.
std::string tokenizer_json(const Pipeline& pipeline);
/// The text of a tokenizer_config.json with which transformers takes that file as it is.
std::string tokenizer_config_json(const Pipeline& pipeline);

}  // namespace reel::detail
