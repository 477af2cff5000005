#include "core/require.hpp"
#include "io/json.hpp"
#include "text/stages/stages.hpp"

namespace reel::detail {
namespace {

constexpr std::size_t longest_added_token = 1024;

/// As in Hugging Face, a token that the model lacks takes the next id, whichever the file states.
TokenId id_for(const Settings& entry, const std::string& content, Pipeline& pipeline) {
  if (const auto known = pipeline.find(content)) return *known;
  const TokenId next = pipeline.model->vocabulary().count() + pipeline.added.count();
  if (pipeline.model->vocabulary().token(next) != nullptr) {
    entry.reject("content", fmt::format("which would take the id {}, and that is in use", next));
  }
  pipeline.added.add(content, next);
  return next;
}

void add_token(const Settings& entry, Pipeline& pipeline) {
  entry.require_keys({"content"});
  std::string content = entry.text("content");
  if (content.empty()) return;
  entry.expect(content.size() <= longest_added_token, "content",
               "which is over the limit of 1024 bytes");
  const AddedToken token{.id = id_for(entry, content, pipeline),
                         .is_special = entry.flag("special", false),
                         .single_word = entry.flag("single_word", false),
                         .lstrip = entry.flag("lstrip", false),
                         .rstrip = entry.flag("rstrip", false)};
  if (token.is_special) pipeline.special_ids.insert(token.id);
  const bool is_normalized = entry.flag("normalized", !token.is_special);
  if (is_normalized) {
    std::string normal;
    pipeline.normalize({content}, [&](const Piece& piece) { normal = piece.text; });
    pipeline.normalized_forms[token.id] = content = normal;
    if (content.empty()) return;
  }
  AddedTokens& tokens = is_normalized ? pipeline.normalized_tokens : pipeline.raw_tokens;
  if (tokens.add(content, token)) return;
  refuse("'{}' has added tokens over the limit of {} bytes, with shared starts counted once",
         entry.path(), AddedTokens::most_bytes);
}

/// Where a role is not stated, the model knows its unknown token, and the padding its own.
void read_roles(const Settings& document, Pipeline& pipeline) {
  const Settings config = document.object("model").object(kept_config);
  const auto id_of = [&](const std::string& token) {
    return token.empty() ? std::nullopt : pipeline.find(token);
  };
  pipeline.role(Role::unknown) = pipeline.model->unknown();
  pipeline.role(Role::padding) = id_of(document.object("padding").text("pad_token"));
  for (std::size_t i = 0; i < token_roles.size(); ++i) {
    if (config.has(token_roles[i])) pipeline.roles[i] = id_of(config.text(token_roles[i]));
  }
}

}  // namespace

Pipeline read_pipeline(const Settings& document, std::shared_ptr<const TokenizerModel> model) {
  Pipeline pipeline{.normalizers = read_normalizer(document),
                    .pre_tokenizer = read_pre_tokenizer(document),
                    .model = std::move(model),
                    .post_processor = read_post_processor(document),
                    .decoder = read_decoder(document)};
  for (const Settings& entry : document.objects("added_tokens")) add_token(entry, pipeline);

  const Settings config = document.object("model").object(kept_config);
  pipeline.splits_special = config.flag("split_special_tokens", false);
  read_roles(document, pipeline);
  pipeline.around = pipeline.post_processor.around();
  const auto side_of = [&](const char* key) {
    const bool is_left =
        document.at(key).contains("direction") && document.at(key)["direction"] == "Left";
    return is_left ? TextSide::left : TextSide::right;
  };
  pipeline.lengths = {.truncation_side = side_of("truncation"), .padding_side = side_of("padding")};
  return pipeline;
}

}  // namespace reel::detail
