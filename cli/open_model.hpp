#pragma once

#include <array>
#include <future>

#include "command.hpp"
#include "reel/nn/pretrained.hpp"

// From --model, --adapter and --weights to a model.
namespace cli {

/// What --weights may name.
inline constexpr std::array weight_dtypes{reel::DType::f32, reel::DType::bf16, reel::DType::f64};

struct ModelFlags {
  std::string model{};
  std::string adapter{};
  std::string weights = "f32";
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

/// Of a language model. For an encoder it throws, naming the verbs that run one.
Model open_model(const ModelFlags& flags, const Frontend& frontend);

/// As --task spells it.
const char* task_name(reel::nn::Task task);
reel::nn::Task task_named(const std::string& name);

}  // namespace cli
