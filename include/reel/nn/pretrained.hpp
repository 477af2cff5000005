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
  /// Reads the settings as reel 1.0 did, to resume a run that it began: there is no padding row,
  /// RoPE scaling does not extend the context, and aliases and an adapter's tokenizer are ignored.
  bool v1_rules = false;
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

struct PretrainedInfo {
  /// The config's model_type.
  std::string family{};
  /// The folder with the model's weights, or its GGUF file. Like the next two, it is absolute.
  std::string folder{};
  /// This is empty if there is no adapter.
  std::string adapter_folder{};
  /// Give this to `Tokenizer::load`. It is the adapter's folder if that has a tokenizer.
  std::string tokenizer_folder{};
  /// These are the defaults unless the model is a LanguageModel.
  LanguageModelOptions options{};
  Dim context_length = 0;
  /// The model's elements, with a tied weight counted once and LoRA's matrices left out.
  Dim parameters = 0;
  /// The dtype of the largest tensor in the files, or of most of the quantized layers.
  DType stored_dtype = DType::f32;
  /// This is set if the model is a TextEncoder.
  std::optional<TextEncoderOptions> encoder{};
  TextSettings text{};
  /// The parameters that the files lacked, which have their initial values and need training.
  std::vector<std::string> new_parameters{};
  /// The stored tensors of other heads, which were not read.
  std::vector<std::string> unused_tensors{};
  /// The memory that the weights take, without LoRA's matrices.
  Dim weight_bytes = 0;
  /// This is set if the model is a Transformer.
  std::optional<TransformerOptions> transformer{};
  /// Likewise for an ImageEncoder and a SpeechTransformer.
  std::optional<ImageEncoderOptions> image_encoder{};
  std::optional<SpeechTransformerOptions> speech_transformer{};
  /// For messages, such as "a language model".
  std::string kind{};
};

struct ExportOptions {
  /// The default is that of the weights in memory, or f32 if an adapter is merged into quantized
  /// ones. A quantized dtype is mixed as by `quantize`, and only reel loads such a folder.
  std::optional<DType> dtype{};
};

struct GgufOptions {
  /// f32, f16, bf16 or a quantized one. The default is as in ExportOptions.
  std::optional<DType> dtype{};
  /// The path of a tokenizer, for a model that came with none.
  std::string tokenizer{};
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
  /// The path to give to `Tokenizer::load`. The model need not be one that reel can load.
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
  /// How the folder says to generate, which is greedily unless it sets do_sample or num_beams.
  /// Throws, naming it, on a setting that `generate` lacks.
  GenerateOptions generate_options(Where where = {}) const;
  /// The same for greedy decoding, whatever the folder says about sampling or beams.
  GenerateOptions greedy_options(Where where = {}) const;
  /// Only how the folder says to sample.
  SamplingOptions sampling_options(Where where = {}) const;
  /// The options as they suit a chat: they also end at the tokenizer's end token, and the limit of
  /// a reply is the folder's max_new_tokens, or else the context.
  GenerateOptions for_chat(GenerateOptions options, const Tokenizer& tokenizer,
                           Where where = {}) const;

  /// Writes a folder that transformers loads, with the tokenizer and the settings that were loaded.
  /// A model in that folder is replaced whole or not at all, and any other file never is. The
  /// adapter that came with the model is merged into what is written; any other must be merged
  /// first.
  void save(const std::string& folder, const ExportOptions& options = {}, Where where = {}) const;

  /// Writes a language model as one file that llama.cpp runs, with its tokenizer and chat template.
  /// Adapters are as for `save`. Throws, naming it, on a setting that GGUF cannot hold.
  void save_gguf(const std::string& path, const GgufOptions& options = {}, Where where = {}) const;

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
  friend class SpeechModel;
  struct State;

  explicit Pretrained(std::shared_ptr<State> state);
  State& state() const;
  Module& model_as(const std::type_info& skeleton, Where where) const;

  std::shared_ptr<State> state_;
};

}  // namespace reel::nn
