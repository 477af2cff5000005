#pragma once

#include <future>

#include "command.hpp"
#include "reel/nn/pretrained.hpp"

// From --model, --adapter and --weights to a model.
namespace cli {

/// What --weights may name.
std::vector<reel::DType> weight_dtypes();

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
std::future<reel::Tokenizer> load_tokenizer_aside(const ModelSource& source);

struct Model {
  reel::nn::Pretrained pretrained;
  reel::Tokenizer tokenizer;
};

/// The verbs that run such a model, for a message.
const char* verbs_for(const reel::nn::PretrainedInfo& info);
/// For another kind it throws, naming the verbs that run that one.
void require_kind(const reel::nn::PretrainedInfo& info, reel::nn::ModelKind kind);
/// Of a language model, or if the verb `takes_sources` also of an encoder-decoder.
Model open_model(const ModelFlags& flags, const Frontend& frontend, bool takes_sources = false);

/// As --task spells it.
const char* task_name(reel::nn::Task task);
reel::nn::Task task_named(const std::string& name);

}  // namespace cli
