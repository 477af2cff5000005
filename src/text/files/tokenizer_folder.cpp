#include "text/files/tokenizer_folder.hpp"

#include <array>

#include "core/require.hpp"
#include "io/folders.hpp"
#include "io/json.hpp"
#include "text/files/documents.hpp"

namespace reel::detail {
namespace {

constexpr std::string_view end_of_text = "<|endoftext|>";

// In the order bos, eos, unk, sep, pad, cls, mask.
using RoleNames = decltype(TokenizerClass::roles);
constexpr RoleNames gpt2_roles{end_of_text, end_of_text, end_of_text};
constexpr RoleNames qwen_roles{"", end_of_text, end_of_text, "", end_of_text};
constexpr RoleNames llama_roles{"<s>", "</s>", "<unk>"};
constexpr RoleNames gemma_roles{"<bos>", "<eos>", "<unk>", "", "<pad>"};
constexpr RoleNames bert_roles{"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
constexpr RoleNames mpnet_roles{"<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"};
constexpr RoleNames roberta_roles{"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};
constexpr RoleNames t5_roles{"", "</s>", "<unk>", "", "<pad>"};

constexpr TokenizerRecipe gpt2_recipe{.vocabulary = VocabularyFile::vocab_and_merges,
                                      .sets_byte_prefix = true};
constexpr TokenizerRecipe qwen2_recipe{.vocabulary = VocabularyFile::vocab_and_merges,
                                       .word_pattern = qwen_words,
                                       .sets_byte_prefix = true};
constexpr TokenizerRecipe llama_recipe{.vocabulary = VocabularyFile::sentencepiece_bpe,
                                       .sets_piece_prefix = true};
constexpr TokenizerRecipe gemma_recipe{VocabularyFile::sentencepiece_bpe};
constexpr TokenizerRecipe bert_recipe{VocabularyFile::word_list,
                                      ClassTemplate::class_and_separator};
constexpr TokenizerRecipe mpnet_recipe{.vocabulary = VocabularyFile::word_list,
                                       .around = ClassTemplate::roberta_processing,
                                       .mask_takes_space = true};
constexpr TokenizerRecipe roberta_recipe{.vocabulary = VocabularyFile::vocab_and_merges,
                                         .around = ClassTemplate::roberta_processing,
                                         .sets_processor_flags = true,
                                         .mask_takes_space = true};
constexpr TokenizerRecipe xlm_roberta_recipe{VocabularyFile::unigram, ClassTemplate::start_and_end};
constexpr TokenizerRecipe t5_recipe{
    .vocabulary = VocabularyFile::unigram, .around = ClassTemplate::end, .has_sentinels = true};

constexpr TokenizerClass gpt2_class{"GPT2Tokenizer", " gpt2 ", gpt2_recipe, false, gpt2_roles};
constexpr TokenizerClass bert_class{"BertTokenizer", " bert ", bert_recipe, false, bert_roles};

constexpr std::array<TokenizerClass, 14> tokenizer_classes{{
    gpt2_class,
    {"Qwen2Tokenizer", " qwen2 qwen3 ", qwen2_recipe, false, qwen_roles},
    {"LlamaTokenizer", " llama mistral phi3 ", llama_recipe, true, llama_roles},
    {"CodeLlamaTokenizer", "", llama_recipe, true, llama_roles},
    {"GemmaTokenizer", " gemma gemma2 gemma3 gemma3_text ", gemma_recipe, true, gemma_roles},
    {"GPTNeoXTokenizer", " gpt_neox ", {}, true, gpt2_roles},
    bert_class,
    {"DistilBertTokenizer", " distilbert ", bert_recipe, false, bert_roles},
    {"ElectraTokenizer", " electra ", bert_recipe, false, bert_roles},
    {"MPNetTokenizer", " mpnet ", mpnet_recipe, false, mpnet_roles},
    {"RobertaTokenizer", " roberta ", roberta_recipe, false, roberta_roles},
    {"BartTokenizer", " bart ", roberta_recipe, false, roberta_roles},
    {"XLMRobertaTokenizer", " xlm-roberta ", xlm_roberta_recipe, false, roberta_roles},
    {"T5Tokenizer", " t5 mt5 ", t5_recipe, false, t5_roles},
}};

/// Beside a tokenizer.json, a config.json may be any program's own, and need not be an object.
Settings model_config(const TokenizerFolder& folder) {
  const std::string path = folder.file("config.json");
  if (!folder.has("config.json") || !folder.has("tokenizer.json")) {
    return folder.settings("config.json");
  }
  const std::string text = read_json_text(path);
  try {
    return Settings::of(parse_json(text, path), path);
  } catch (const Error&) {
    return Settings::of(Json::object(), path);
  }
}

TokenizerClass class_of(const TokenizerFolder& folder) {
  if (folder.class_key.empty()) {
    if (!folder.has("tokenizer.json")) {
      if (folder.has("vocab.json")) return gpt2_class;
      if (folder.has("vocab.txt") && !folder.has("tokenizer.model")) return bert_class;
    }
    return {.name = "", .overrides_template = true};
  }
  const std::string name = folder.class_source.text(folder.class_key);
  for (const TokenizerClass& row : tokenizer_classes) {
    const bool matches = folder.class_key == "model_type"
                             ? row.model_types.find(" " + name + " ") != std::string_view::npos
                             : name == row.name || name == std::string(row.name) + "Fast";
    if (matches) return row;
  }
  return {.name = ""};
}

}  // namespace

TokenizerFolder::TokenizerFolder(const std::string& folder)
    : path(snapshot_of(folder)),
      config(settings("tokenizer_config.json")),
      class_source(config.text("tokenizer_class").empty() ? model_config(*this) : config),
      class_key(class_source.is_text("tokenizer_class") ? "tokenizer_class"
                : class_source.is_text("model_type")    ? "model_type"
                                                        : ""),
      kind(class_of(*this)) {}

std::string TokenizerFolder::file(const char* name) const {
  return std::filesystem::path(path) / name;
}

bool TokenizerFolder::has(const char* name) const { return has_file(file(name)); }

Settings TokenizerFolder::settings(const char* name) const {
  return Settings::of(has(name) ? read_python_json(file(name)) : Json::object(), file(name));
}

void TokenizerFolder::refuse_class(const char* name, std::string_view classes) const {
  require(!class_key.empty(), "'{}' needs a tokenizer_config.json that names its tokenizer_class",
          file(name));
  class_source.unsupported(class_key,
                           fmt::format("{} for a {} with no tokenizer.json", classes, name));
}

}  // namespace reel::detail
