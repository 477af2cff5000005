#pragma once

#include <array>
#include <future>

#include "command.hpp"
#include "reel/nn/pretrained.hpp"

// From --model, --adapter and --weights to a model.
namespace cli {

/// What --weights may name.
inline constexpr std::array weight_dtypes{reel::DType::f32,  reel::DType::bf16, reel::DType::f16,
                                          reel::DType::f64,  reel::DType::q8_0, reel::DType::q6_k,
                                          reel::DType::q5_k, reel::DType::q5_1, reel::DType::q5_0,
                                          reel::DType::q4_k, reel::DType::q4_1, reel::DType::q4_0};

reel::DType weight_dtype_named(const std::string& name);

struct ModelFlags {
  std::string model{};
  std::string adapter{};
  /// It is empty unless the flag is given.
  std::string weights{};
};

/// The arguments for Pretrained::load.
struct ModelSource {
  std::string path;
  reel::nn::PretrainedOptions options;
};

/// Downloads what the flags name, unless it is here.
ModelSource locate(const ModelFlags& flags, const Frontend& frontend, Parts parts = Parts::all);

/// A tokenizer takes longer to load than mapped weights do, so the two load side by side.
std::future<reel::Tokenizer> load_tokenizer_aside(const std::string& path);

struct Model {
  reel::nn::Pretrained pretrained;
  reel::Tokenizer tokenizer;
};

bool is_language_model(const reel::nn::PretrainedInfo& info);
/// The verbs that run such a model, for a message.
const char* verbs_for(const reel::nn::PretrainedInfo& info);
/// For any other it throws, naming the verbs that run one.
void require_language_model(const reel::nn::PretrainedInfo& info);
/// Of a language model, or if the verb `takes_sources` also of an encoder-decoder.
Model open_model(const ModelFlags& flags, const Frontend& frontend, bool takes_sources = false);

/// As --task spells it.
const char* task_name(reel::nn::Task task);
reel::nn::Task task_named(const std::string& name);

}  // namespace cli
