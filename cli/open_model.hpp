#pragma once

#include <array>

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

struct Model {
  reel::nn::Pretrained pretrained;
  reel::Tokenizer tokenizer;
};

Model open_model(const ModelFlags& flags, const Frontend& frontend);

}  // namespace cli
