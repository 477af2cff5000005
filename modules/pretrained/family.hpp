#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/settings.hpp"
#include "pretrained/skeletons.hpp"

// A family of models says what its config.json means, and where its tensors go in a skeleton.
// Shapes, loading, saving and adapters all follow from that. To add one, write a file in families/
// and give it a row in family.cpp.
namespace reel::nn::detail {

using reel::detail::Settings;

enum class WeightLayout {
  /// The weight lies as reel has it.
  plain,
  /// A linear layer's weight is [in, out], as in GPT-2.
  transposed,
  /// The weight is an embedding's table.
  table,
};

/// One of transformers' modules. It has whichever of a weight and a bias its parts have, and is
/// left out if the skeleton lacks them. If its part is a lone parameter, so is it.
struct StoredModule {
  std::string name;
  /// The modules of the skeleton that it stands for. A fused projection joins several outputs.
  std::vector<std::string> parts;
  WeightLayout layout = WeightLayout::plain;
  /// The name that its bias goes by while its weight is tied, if that is another.
  std::string bias_alias{};
};

struct Architecture {
  LanguageModelOptions& language_model() { return std::get<LanguageModelOptions>(skeleton); }

  SkeletonOptions skeleton{};
  /// The context that the config names, and the one that RoPE scaling extends it to.
  Dim trained_length = 0;
  Dim context_length = 0;
  /// The start of every name but the head's. A file that was saved without a head leaves it out.
  std::string backbone{};
  std::vector<StoredModule> modules{};
  /// The endings of tensors in older files that follow from the settings, and are not read.
  std::vector<std::string> derived{};

  /// Further names under which a file may hold the token table.
  std::vector<std::string> table_copies{};
  /// The endings of tensors that the skeleton lacks, and that must therefore be 0.
  std::vector<std::string> zeros{};
  /// An encoder-decoder has one.
  std::optional<Dim> start_token{};
  /// Tensors that the model never needs and that a save writes again, named without the backbone.
  std::vector<std::string> idle{};
  /// PEFT's task_types are for models that read text.
  bool reads_text = true;
  /// transformers 5 renames some modules as it loads them, and adapters go by its names. Each pair
  /// is a piece of a stored name, and what it becomes.
  std::vector<std::pair<std::string, std::string>> renamed{};

  /// The rest is for a family with a choice of heads.
  std::optional<Head> head{};
  /// How the names of all its heads' tensors start, without the backbone. Those of other heads are
  /// passed over, and those of a new one may be missing.
  std::vector<std::string> heads{};
  /// The model is the backbone alone, whose name is then left out of the modules'.
  bool is_bare = false;
  TextSettings text{};
  /// The paths of the subfolders with weights of their own, whose modules are "<subfolder>/<name>".
  std::map<std::string, std::string> subfolders{};
  /// The contents of further small files that a save writes, by name.
  std::map<std::string, std::string> files{};
};

/// Gives the family's config that comes nearest to a model's options, which have every default
/// filled in. `length` is its context's. What the family lacks is passed over.
template <class Options>
using ConfigWriter = nlohmann::json (*)(const Options& model, Dim length);

struct Family {
  std::string_view model_type;
  /// A JSON object with the values that transformers' config class gives to absent keys.
  std::string_view defaults;
  /// Takes the config with those defaults filled in. Throws on a setting that it cannot follow.
  Architecture (*read)(const Settings& config);
  std::variant<std::monostate, ConfigWriter<LanguageModelOptions>, ConfigWriter<TextEncoderOptions>>
      write{};
  /// A JSON object from the other names of keys to their own: transformers' attribute_map.
  std::string_view aliases = "{}";
  /// The start of transformers' class names, if the family has a choice of heads.
  std::string_view class_stem{};
  /// The end of the name of its class that classifies.
  std::string_view classifier_ending = "ForSequenceClassification";
  /// The same family with a head, if that fills another skeleton.
  const Family* with_head = nullptr;
};

extern const Family bert_family, distilbert_family, modernbert_family, mpnet_family, roberta_family,
    xlm_roberta_family;
extern const Family gemma2_family, gemma3_family, gpt2_family, llama_family, ministral_family,
    mistral_family, phi3_family, qwen2_family, qwen3_family, smollm3_family;
extern const Family bart_family, t5_family;
extern const Family dinov2_family, vit_family, whisper_family;

/// A model of one's own is saved as the first of these that it fits.
std::span<const Family* const> all_families();

/// The family that `model_type` names. Like transformers, it does not go by the class's name, but
/// for whether there is a head. `wants_head` asks for one whatever that name.
const Family& family_of(const Settings& config, bool wants_head = false);

/// Reads num_hidden_layers or its like.
Dim depth_of(const Settings& config, const char* key);
Activation activation_of(const Settings& config, const char* key);
/// transformers' usual name for it.
std::string_view activation_name(Activation activation);
/// The row of pad_token_id. As in PyTorch, a negative one counts from the end. One outside the
/// table is no row.
std::optional<Dim> padding_row(const Settings& config, Dim vocab);
/// The pad_token_id of a padding row, or null.
nlohmann::json padding_id(std::optional<Dim> row);

/// Adds the modules of one `layer` for each layer of the stack at `path`. Their names follow
/// "<stored>.<layer>.", and each part starts with the letter of its sublayer in `order`.
void add_layers(std::vector<StoredModule>& modules, const std::vector<StoredModule>& layer,
                std::string_view stored, std::string_view path, std::string_view order, Dim depth);

}  // namespace reel::nn::detail
