#include "core/require.hpp"
#include "text/stages.hpp"

namespace reel::detail {
namespace {

constexpr std::size_t longest_added_token = 1024;

Vocabulary read_vocabulary(const Setting& entries) {
  Vocabulary vocabulary;
  entries.for_each_entry([&](const std::string& token, const Setting& id) {
    id.must_be(vocabulary.add(token, id.id()), "an id that no other token has");
  });
  return vocabulary;
}

void add_merge(const Setting& merge, Bpe& model) {
  const Json& pair = merge.json();
  if (pair.is_array()) {
    merge.must_be(pair.size() == 2 && pair[0].is_string() && pair[1].is_string(), "two tokens");
    return model.add_merge(pair[0].get<std::string>(), pair[1].get<std::string>());
  }
  const std::string_view line = merge.text();
  if (line.starts_with("#version")) return;
  const std::size_t space = line.find(' ');
  merge.must_be(space != std::string_view::npos && space == line.rfind(' '),
                "two tokens with a space between");
  model.add_merge(line.substr(0, space), line.substr(space + 1));
}

void require_bpe(const Setting& model) {
  // Old files name no type.
  if (!model["type"].is_null() && model["type"].text() != "BPE") model["type"].unsupported("BPE");
  if (!model["dropout"].is_null() && model["dropout"].json() != 0) {
    model["dropout"].unsupported("none");
  }
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].is_null() && !model[affix].text().empty()) model[affix].unsupported("none");
  }
}

Bpe read_model(const Setting& model, bool is_byte_level) {
  Vocabulary vocabulary = read_vocabulary(model["vocab"]);
  BpeOptions options{.is_byte_level = is_byte_level,
                     .byte_fallback = model["byte_fallback"].flag(),
                     .ignore_merges = model["ignore_merges"].flag(),
                     .fuse_unknown = model["fuse_unk"].flag()};
  if (is_byte_level && options.byte_fallback) {
    model["byte_fallback"].unsupported("it only without ByteLevel");
  }
  if (const Setting unknown = model["unk_token"]; !unknown.is_null()) {
    options.unknown = vocabulary.find(unknown.text());
    unknown.must_be(options.unknown.has_value(), "in the vocabulary");
  }
  Bpe bpe(std::move(vocabulary), options);
  model["merges"].for_each([&](const Setting& merge) { add_merge(merge, bpe); });
  return bpe;
}

/// As in Hugging Face, a token that the model lacks takes the next id, whichever the file states.
void add_token(const Setting& entry, Pipeline& pipeline) {
  const std::string& content = entry["content"].text();
  if (content.empty()) return;
  if (content.size() > longest_added_token) {
    entry["content"].unsupported(fmt::format("at most {} bytes", longest_added_token));
  }
  const TokenId next = pipeline.model.vocabulary().count() + pipeline.added.count();
  const std::optional<TokenId> known = pipeline.find(content);
  if (!known) {
    require(pipeline.model.vocabulary().token(next) == nullptr,
            "the added token '{}' would take the id {}, which is in use", content, next);
    pipeline.added.add(content, next);
  }
  const AddedToken token{.id = known.value_or(next),
                         .is_special = entry["special"].flag(),
                         .single_word = entry["single_word"].flag(),
                         .lstrip = entry["lstrip"].flag(),
                         .rstrip = entry["rstrip"].flag()};
  if (token.is_special) pipeline.special_ids.insert(token.id);
  if (entry["normalized"].flag(!token.is_special)) {
    pipeline.normalized_forms[token.id] = pipeline.normalize(content);
    pipeline.normalized_tokens.add(pipeline.normalized_forms[token.id], token);
  } else {
    pipeline.raw_tokens.add(content, token);
  }
}

}  // namespace

Pipeline read_pipeline(const Json& document, std::string source) {
  const Setting root(document);
  require_bpe(root["model"]);
  const PreTokenizer pre_tokenizer = read_pre_tokenizer(root["pre_tokenizer"]);
  Pipeline pipeline{.normalizers = read_normalizer(root["normalizer"]),
                    .pre_tokenizer = pre_tokenizer,
                    .model = read_model(root["model"], pre_tokenizer.is_byte_level),
                    .around = read_post_processor(root["post_processor"]),
                    .decoder = read_decoder(root["decoder"]),
                    .source = std::move(source)};
  if (const Setting added = root["added_tokens"]; !added.is_null()) {
    added.for_each([&](const Setting& entry) { add_token(entry, pipeline); });
  }
  for (const auto* side : {&pipeline.around.before, &pipeline.around.after}) {
    // This throws for an id that has no token.
    for (const Dim id : *side) pipeline.token(id);
  }
  return pipeline;
}

}  // namespace reel::detail
