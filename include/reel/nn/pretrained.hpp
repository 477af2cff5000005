#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reel/nn/generate.hpp"
#include "reel/nn/language_model.hpp"
#include "reel/nn/lora.hpp"

namespace reel::nn {

namespace detail {
struct ModelFolder;
}

struct PretrainedOptions {
  /// Of the weights in memory, whatever the files hold. bf16 ones are frozen.
  DType dtype = DType::f32;
  Device device = cpu();
  /// For the first values of adapters.
  std::int64_t seed = 0;
  /// As in StackOptions.
  bool checkpoint = false;
};

struct ExportOptions {
  /// The default is that of the weights in memory.
  std::optional<DType> dtype{};
};

/// A LanguageModel from a Hugging Face model's folder, and the way back to one. The architectures
/// are GPT-2, Llama, Mistral, Qwen2 and Qwen3.
class Pretrained {
 public:
  /// Reads config.json, generation_config.json and the safetensors files. Throws, naming them, on
  /// a setting that reel cannot follow exactly and on missing, extra or misshapen tensors.
  static Pretrained load(const std::string& folder, const PretrainedOptions& options = {},
                         Where where = {});

  LanguageModel& model() { return model_; }
  const LanguageModel& model() const { return model_; }

  /// The most tokens that the model was made to see at once.
  Dim context_length() const;
  /// The tokens that end a text. There may be none.
  std::vector<Dim> end_tokens() const;
  /// How the folder says to generate, which is greedily unless it sets do_sample.
  /// Throws, naming it, on a setting that `generate` lacks.
  GenerateOptions generate_options(Where where = {}) const;

  /// Writes a folder that transformers loads, with copies of the tokenizer files of the one that
  /// was loaded. Throws while the model has adapters: merge them first.
  void save(const std::string& folder, const ExportOptions& options = {}, Where where = {}) const;

  // In PEFT's format: adapter_config.json and adapter_model.safetensors.
  /// `lora` must have been made on `model()`.
  void save_adapter(const Lora& lora, const std::string& folder, Where where = {}) const;
  /// Throws, naming it, on a setting that plain LoRA lacks, and then changes nothing.
  [[nodiscard]] Lora load_adapter(const std::string& folder, Where where = {});

 private:
  Pretrained(std::shared_ptr<const detail::ModelFolder> source, LanguageModel model);

  std::shared_ptr<const detail::ModelFolder> source_;
  LanguageModel model_;
};

}  // namespace reel::nn
