#include "reel/text/tokenizer.hpp"

#include <filesystem>

#include "core/require.hpp"
#include "reel/io.hpp"
#include "text/files/side_files.hpp"
#include "text/files/tokenizer_files.hpp"
#include "text/model_input.hpp"
#include "text/unicode.hpp"

namespace reel {

using namespace detail;

namespace {

/// A blob is named by its hash, and other snapshots and programs trust that name.
void require_outside_hub_cache(const std::string& file) {
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::canonical(file, ignored).parent_path();
  require(folder.filename() != "blobs" ||
              !folder.parent_path().filename().string().starts_with("models--"),
          "'{}' leads into the hub's cache; save into a folder of your own", file);
}

}  // namespace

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
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const std::string file = is_folder ? path + "/tokenizer.json" : path;
  require_outside_hub_cache(file);
  write_file(file, tokenizer_json(*pipeline_));
}

void Tokenizer::save_pretrained(const std::string& folder, Where where) const {
  const Frame frame("Tokenizer::save_pretrained", where);
  const std::string file = folder + "/tokenizer.json";
  const std::string config_file = folder + "/tokenizer_config.json";
  require(!folder.empty(), "the folder's name is empty");
  require_outside_hub_cache(file);
  require_outside_hub_cache(config_file);
  const std::string config = tokenizer_config_json(*pipeline_);
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, "cannot make the folder '{}': {}", folder, error.message());
  write_file(file, tokenizer_json(*pipeline_));
  write_file(config_file, config);
}

std::vector<Dim> Tokenizer::encode(std::string_view text, const EncodeOptions& options,
                                   Where where) const {
  const Frame frame("Tokenizer::encode", where);
  require_utf8(text);
  return pipeline_->encode(text, options);
}

EncodedText Tokenizer::tokenize(const TextInput& input, const TokenizeOptions& options,
                                Where where) const {
  const Frame frame("Tokenizer::tokenize", where);
  return first_window(*pipeline_, input, options);
}

std::vector<EncodedText> Tokenizer::windows(const TextInput& input, const TokenizeOptions& options,
                                            Where where) const {
  const Frame frame("Tokenizer::windows", where);
  return all_windows(*pipeline_, input, options);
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

bool Tokenizer::is_special(Dim id) const { return pipeline_->special_ids.contains(id); }

std::optional<Dim> Tokenizer::start_token() const { return pipeline_->role(Role::start); }

std::optional<Dim> Tokenizer::end_token() const { return pipeline_->role(Role::end); }

std::optional<Dim> Tokenizer::padding_token() const { return pipeline_->role(Role::padding); }

std::optional<Dim> Tokenizer::class_token() const { return pipeline_->role(Role::classifier); }

std::optional<Dim> Tokenizer::separator_token() const { return pipeline_->role(Role::separator); }

std::optional<Dim> Tokenizer::mask_token() const { return pipeline_->role(Role::mask); }

std::optional<Dim> Tokenizer::unknown_token() const { return pipeline_->role(Role::unknown); }

std::optional<Dim> Tokenizer::max_length() const { return pipeline_->lengths.max_length; }

TextSide Tokenizer::padding_side() const { return pipeline_->lengths.padding_side; }

TextStream::TextStream(const Tokenizer& tokenizer, const DecodeOptions& options)
    : pipeline_(tokenizer.pipeline_), options_(options), states_(pipeline_->decoder.steps.size()) {}

std::string TextStream::push(Dim id, Where where) {
  const Frame frame("TextStream::push", where);
  if (options_.skip_special && pipeline_->special_ids.contains(id)) return "";
  return pipeline_->decoder.push(pipeline_->decoder_input(id), states_);
}

std::string TextStream::finish() { return pipeline_->decoder.finish(states_); }

}  // namespace reel
