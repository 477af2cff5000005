#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <typeinfo>
#include <vector>

#include "reel/nn/generate.hpp"
#include "reel/nn/image_encoder.hpp"
#include "reel/nn/language_model.hpp"
#include "reel/nn/lora.hpp"
#include "reel/nn/speech_transformer.hpp"
#include "reel/nn/text_encoder.hpp"
#include "reel/nn/transformer.hpp"

namespace reel::nn {

namespace detail {
struct ReadingRules {
  /// Reads the settings as reel 1.0 did, to resume a run that it began: there is no padding row,
  /// RoPE scaling does not extend the context, and aliases and an adapter's tokenizer are ignored.
  bool v1 = false;
};
}  // namespace detail

struct PretrainedOptions {
  /// The weights' dtype in memory, whatever the files hold. Narrow ones are frozen, and quantized
  /// ones are mixed as by `quantize`. With f32, see `dequantize`.
  DType dtype = DType::f32;
  Device device = cpu();
  /// The seed gives new adapters and heads their first values.
  std::int64_t seed = 0;
  /// Gradient checkpointing, as in StackOptions.
  bool checkpoint = false;
  /// The folder of an adapter to load with a model that has none.
  std::string adapter{};
  /// Gives the folder of an adapter's base model, where the adapter names it by something other
  /// than a folder, such as its name on the hub. The revision may be empty.
  std::function<std::string(const std::string& name, const std::string& revision)> find_base{};
  detail::ReadingRules rules{};
  /// Weights that are stored in `dtype` stay in their files, as with LoadOptions::map.
  bool map = false;
  /// The head that the model is to have. The default is the stored one, or its adapter's. That is
  /// also kept if it has this task, and these labels or none are given. Otherwise the logits' layer
  /// is new, and so is any other of the head that the files lack.
  std::optional<Head> head{};
  /// With the dtype f32, quantized weights and those of a GGUF file stay as they are stored, unless
  /// this is set.
  bool dequantize = false;
};

/// How a folder says to prepare its texts and to read the results, as sentence-transformers does.
struct TextSettings {
  /// Texts are cut to so many tokens, the special ones included.
  Dim max_length = 0;
  /// Texts are put in lower case before the tokenizer sees them.
  bool lower_case = false;
  /// What to put before a text, by name, such as "query" and "document".
  std::map<std::string, std::string> prompts{};
  /// The name of the prompt for a caller who names none. It may be empty.
  std::string default_prompt{};
  /// If not, give a prompt's tokens to `PackedTokens::add` as `unpooled`.
  bool pool_prompt = true;
  /// How embeddings are compared: "cosine", "dot", "euclidean" or "manhattan".
  std::string similarity = "cosine";
  /// Turns a cross-encoder's logits into its scores.
  Activation score_activation = Activation::linear;
};

/// The class that a family fills.
enum class ModelKind {
  language_model,
  text_encoder,
  transformer,
  image_encoder,
  speech_transformer,
};

/// For messages, such as "a language model".
std::string to_string(ModelKind kind);

struct PretrainedInfo {
  /// The config's model_type.
  std::string family{};
  ModelKind kind = ModelKind::language_model;
  /// The folder with the model's weights, or its GGUF file. Like the next, it is absolute.
  std::string folder{};
  /// This is empty if there is no adapter.
  std::string adapter_folder{};

  /// The options of its one stack, or of its encoder.
  StackOptions stack{};
  /// The layers of a decoder that follows an encoder, or 0.
  Dim decoder_depth = 0;
  /// This is 0 for a model of images.
  Dim vocab = 0;
  Dim context_length = 0;
  /// A TextEncoder and an ImageEncoder have one.
  std::optional<Head> head{};
  TextSettings text{};

  /// The model's elements, with a tied weight counted once and LoRA's matrices left out.
  Dim parameters = 0;
  /// The memory that those take.
  Dim weight_bytes = 0;
  /// The dtype of the largest tensor in the files, or of most of the quantized layers.
  DType stored_dtype = DType::f32;
  /// The parameters that the files lacked, which have their initial values and need training.
  std::vector<std::string> new_parameters{};
  /// The stored tensors of other heads, which were not read.
  std::vector<std::string> unused_tensors{};
};

struct ExportOptions {
  /// The default is that of the weights in memory, or f32 if an adapter is merged into quantized
  /// ones. A quantized dtype is mixed as by `quantize`, and only reel loads such a folder.
  std::optional<DType> dtype{};
  /// For a model of one's own, or in place of the one that came with the model.
  std::optional<Tokenizer> tokenizer{};
};

/// How tokens are to be chosen. A folder's settings for another way are not read.
enum class Decoding {
  /// Greedily, unless the folder sets do_sample or num_beams.
  as_stored,
  greedy,
  /// By the folder's sampling settings, at a temperature of 1 if it gives none.
  sampling,
};

/// What a config states and a model of one's own does not know.
struct FamilyOptions {
  /// The model_type to write, such as "xlm-roberta". The default is the first that fits.
  std::string family{};
  /// The most tokens that the model was trained on, unless its position table says so.
  Dim context_length = 2048;
  /// The tokens that end a language model's text.
  std::vector<Dim> end_tokens{};
};

/// A model from a Hugging Face folder, and the way back to one. GPT-2, Llama, Mistral, Qwen2 and 3,
/// Gemma 2 and 3, Phi-3 and SmolLM3 fill a LanguageModel. BERT, DistilBERT, RoBERTa, XLM-R, MPNet
/// and ModernBERT fill a TextEncoder, from a sentence-transformers folder too. T5 and BART fill a
/// Transformer, BART's classifier a TextEncoder, ViT and DINOv2 an ImageEncoder, and Whisper a
/// SpeechTransformer.
class Pretrained {
 public:
  /// Opens a model's folder, an adapter's, one with both, a hub cache's "models--" folder or a
  /// GGUF file. Throws, naming them, on a setting that reel cannot follow exactly and on missing,
  /// extra or misshapen tensors.
  ///
  /// An adapter that comes with the model is in use at once, and freezes nothing. It lasts until
  /// `take_adapter` hands it over, or `load_adapter` or a new Lora on `model()` replaces it.
  static Pretrained load(const std::string& folder, const PretrainedOptions& options = {},
                         Where where = {});
  /// Checks a model as `load` does, but reads no weights and does not look into its adapter.
  static PretrainedInfo inspect(const std::string& folder, const PretrainedOptions& options = {},
                                Where where = {});
  /// The path of the tokenizer that `load_tokenizer` would read, for a caller who needs no weights.
  /// The model need not be one that reel can load.
  static std::string find_tokenizer(const std::string& folder,
                                    const PretrainedOptions& options = {}, Where where = {});

  /// A model of one's own as the first family that it fits, to be saved. The two share their
  /// weights, and a bias that only the family has is 0. Throws if none fits, naming the options
  /// that keep it from the nearest one.
  static Pretrained of(const LanguageModel& model, const FamilyOptions& options = {},
                       Where where = {});
  static Pretrained of(const TextEncoder& model, const FamilyOptions& options = {},
                       Where where = {});

  Pretrained(Pretrained&&) = default;
  Pretrained& operator=(Pretrained&& other) noexcept;

  /// The model lives only as long as this object, so keep that in a variable. `Skeleton` is its
  /// class, or Module for any. Throws if it is another.
  template <class Skeleton = LanguageModel>
  Skeleton& model(Where where = {}) REEL_LIFETIMEBOUND {
    return static_cast<Skeleton&>(model_as(typeid(Skeleton), where));
  }
  template <class Skeleton = LanguageModel>
  const Skeleton& model(Where where = {}) const REEL_LIFETIMEBOUND {
    return static_cast<const Skeleton&>(model_as(typeid(Skeleton), where));
  }

  PretrainedInfo info(Where where = {}) const;
  /// The most tokens that the model was made to see at once.
  Dim context_length() const;
  /// The tokens that end a text. There may be none.
  std::vector<Dim> end_tokens() const;
  /// The first input of an encoder-decoder's decoder.
  std::optional<Dim> start_token() const;
  /// How the folder says to generate. Throws, naming it, on a setting that `generate` lacks.
  GenerateOptions generate_options(Where where = {}) const;
  GenerateOptions generate_options(Decoding decoding, Where where = {}) const;

  /// Reads the tokenizer that came with the model, which is its adapter's if that has one.
  Tokenizer load_tokenizer(Where where = {}) const;

  /// Writes a folder that transformers loads, with the tokenizer and the settings that were loaded.
  /// A model in that folder is replaced whole or not at all, and any other file never is. The
  /// adapter that came with the model is merged into what is written; any other must be merged
  /// first.
  void save(const std::string& folder, const ExportOptions& options = {}, Where where = {}) const;

  /// Writes a language model as one file that llama.cpp runs, with its tokenizer and chat template.
  /// Adapters are as for `save`. Throws, naming it, on a setting that GGUF cannot hold.
  void save_gguf(const std::string& path, const ExportOptions& options = {},
                 Where where = {}) const;

  // These are in PEFT's format: adapter_config.json and adapter_model.safetensors.
  /// `lora` must have been made on `model()`.
  void save_adapter(const Lora& lora, const std::string& folder, Where where = {}) const;
  /// Throws, naming it, on a setting that reel cannot follow, and then changes nothing. If the
  /// adapter replaces whole weights, `model()` has new parameters for as long as the Lora lives.
  [[nodiscard]] Lora load_adapter(const std::string& folder, Where where = {});
  /// The adapter that came with the model, if there is one. Taking it freezes the model.
  [[nodiscard]] std::optional<Lora> take_adapter(Where where = {});

  // Each throws if its save would refuse the folder, and returns the names of the files there that
  // it would replace or remove.
  std::vector<std::string> check_save(const std::string& folder, Where where = {}) const;
  std::vector<std::string> check_save_adapter(const std::string& folder, Where where = {}) const;

 private:
  friend class Chat;
  friend class SpeechModel;
  struct State;

  explicit Pretrained(std::shared_ptr<State> state);
  State& state() const;
  /// These also end at the tokenizer's end token, and only max_new_tokens or the context limits a
  /// reply.
  GenerateOptions chat_options(Decoding decoding, const Tokenizer& tokenizer, Where where) const;
  Module& model_as(const std::type_info& skeleton, Where where) const;

  std::shared_ptr<State> state_;
};

}  // namespace reel::nn
