#include "reel/text/tokenizer.hpp"

#include <filesystem>

#include "core/require.hpp"
#include "reel/io.hpp"
#include "text/files/side_files.hpp"
#include "text/files/tokenizer_files.hpp"
#include "text/unicode.hpp"

namespace reel {

using namespace detail;

Tokenizer::Tokenizer(std::shared_ptr<const Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

Tokenizer Tokenizer::train(const std::vector<std::string>& texts,
                           const TrainTokenizerOptions& options, Where where) {
  const Frame frame("Tokenizer::train", where);
  return Tokenizer(
      std::make_shared<Pipeline>(trained_pipeline(learn_bpe(texts, options), options)));
}

Tokenizer Tokenizer::load(const std::string& path, Where where) {
  const Frame frame("Tokenizer::load", where);
  return Tokenizer(std::make_shared<Pipeline>(load_pipeline(path, apply_side_files)));
}

bool Tokenizer::exists(const std::string& folder, Where where) {
  const Frame frame("Tokenizer::exists", where);
  return has_tokenizer(folder);
}

void Tokenizer::save(const std::string& path, Where where) const {
  const Frame frame("Tokenizer::save", where);
  namespace fs = std::filesystem;
  std::error_code ignored;
  const std::string file = fs::is_directory(path, ignored) ? path + "/tokenizer.json" : path;
  // A blob is named by its hash, and other snapshots and programs trust that name.
  const fs::path target_folder = fs::canonical(file, ignored).parent_path();
  require(target_folder.filename() != "blobs" ||
              !target_folder.parent_path().filename().string().starts_with("models--"),
          "'{}' leads into the hub's cache; save into a folder of your own", file);
  write_file(file, tokenizer_json(*pipeline_));
}

std::vector<Dim> Tokenizer::encode(std::string_view text, const EncodeOptions& options,
                                   Where where) const {
  const Frame frame("Tokenizer::encode", where);
  if (const auto fault = find_invalid_utf8(text)) {
    refuse("the byte 0x{:02X} at offset {} is not UTF-8", static_cast<unsigned char>(text[*fault]),
           *fault);
  }
  return pipeline_->encode(text, options);
}

std::string Tokenizer::decode(const std::vector<Dim>& ids, const DecodeOptions& options,
                              Where where) const {
  const Frame frame("Tokenizer::decode", where);
  TextStream stream(*this, options);
  std::string text;
  for (const Dim id : ids) text += stream.push(id);
  text += stream.finish();
  return text;
}

Dim Tokenizer::size() const { return pipeline_->size(); }

bool Tokenizer::contains(std::string_view token) const {
  return pipeline_->find(token).has_value();
}

Dim Tokenizer::id(std::string_view token, Where where) const {
  const Frame frame("Tokenizer::id", where);
  if (const auto id = pipeline_->find(token)) return *id;
  refuse("there is no token '{}'", token);
}

std::string Tokenizer::token(Dim id, Where where) const {
  const Frame frame("Tokenizer::token", where);
  return pipeline_->token(id);
}

std::optional<Dim> Tokenizer::start_token() const { return pipeline_->start_token; }

std::optional<Dim> Tokenizer::end_token() const { return pipeline_->end_token; }

std::optional<Dim> Tokenizer::padding_token() const { return pipeline_->padding_token; }

TextStream::TextStream(const Tokenizer& tokenizer, const DecodeOptions& options)
    : pipeline_(tokenizer.pipeline_), options_(options), states_(pipeline_->decoder.steps.size()) {}

std::string TextStream::push(Dim id, Where where) {
  const Frame frame("TextStream::push", where);
  if (options_.skip_special && pipeline_->special_ids.contains(id)) return "";
  return pipeline_->decoder.push(pipeline_->decoder_input(id), states_);
}

std::string TextStream::finish() { return pipeline_->decoder.finish(states_); }

}  // namespace reel
