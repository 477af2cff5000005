#include "open_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "reel/runtime.hpp"

namespace cli {
namespace {

struct TaskName {
  reel::nn::Task task;
  const char* name;
  /// The verbs that run a model with such a head.
  const char* verbs;
};

constexpr auto task_names = std::to_array<TaskName>({
    {reel::nn::Task::embed, "embed", "embed or search"},
    {reel::nn::Task::classify, "classify", "classify or rerank"},
    {reel::nn::Task::tag, "tag", "tag"},
    {reel::nn::Task::answer, "answer", "answer"},
    {reel::nn::Task::mask, "mask", "embed, or finetune --task"},
});

const TaskName& names_of(reel::nn::Task task) {
  return *std::find_if(task_names.begin(), task_names.end(),
                       [&](const TaskName& row) { return row.task == task; });
}

struct KindName {
  reel::nn::ModelKind kind;
  const char* example;
  /// The verbs that run such a model. Null if its head decides.
  const char* verbs;
};

constexpr auto kind_names = std::to_array<KindName>({
    {reel::nn::ModelKind::language_model, "a model that continues a text", "generate"},
    {reel::nn::ModelKind::text_encoder, "an encoder such as BERT", nullptr},
    {reel::nn::ModelKind::transformer, "a model such as T5", "generate, finetune or perplexity"},
    {reel::nn::ModelKind::image_encoder, "a model such as ViT", "classify or embed"},
    {reel::nn::ModelKind::speech_transformer, "a model such as Whisper", "transcribe"},
});

const KindName& names_of(reel::nn::ModelKind kind) {
  return *std::ranges::find(kind_names, kind, &KindName::kind);
}

}  // namespace

std::vector<reel::DType> weight_dtypes() {
  std::vector all{reel::DType::f32, reel::DType::bf16, reel::DType::f16, reel::DType::f64};
  for (const auto& row : reel::detail::dtype_table) {
    if (is_quantized(row.dtype)) all.push_back(row.dtype);
  }
  return all;
}

reel::DType weight_dtype_named(const std::string& name) {
  for (const reel::DType dtype : weight_dtypes()) {
    if (to_string(dtype) == name) return dtype;
  }
  throw reel::Error("there is no dtype " + name);
}

ModelSource locate(const ModelFlags& flags, const Frontend& frontend, Parts parts) {
  ModelSource source{flags.model, {.adapter = flags.adapter, .map = frontend.maps_weights}};
  source.options.dequantize = !flags.weights.empty();
  if (!flags.weights.empty()) source.options.dtype = weight_dtype_named(flags.weights);
  if (!frontend.fetch) return source;
  source.path = frontend.fetch(flags.model, "", parts);
  if (!flags.adapter.empty()) source.options.adapter = frontend.fetch(flags.adapter, "", parts);
  // A verb may look for an adapter's base twice, and the hub is asked once.
  source.options.find_base = [&frontend, parts, found = std::make_shared<std::string>()](
                                 const std::string& name, const std::string& revision) {
    try {
      if (found->empty()) *found = frontend.fetch(name, revision, parts);
    } catch (const reel::Error& error) {
      throw reel::Error("the adapter needs its base model, but " + std::string(error.reason()) +
                        "; or give that model as --model, and the adapter as --adapter");
    }
    return *found;
  };
  return source;
}

std::future<reel::Tokenizer> load_tokenizer_aside(const ModelSource& source) {
  const std::string path = reel::nn::Pretrained::find_tokenizer(source.path, source.options);
  const auto policy =
      reel::threads() > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred;
  return std::async(policy, [path] { return reel::Tokenizer::load(path); });
}

const char* verbs_for(const reel::nn::PretrainedInfo& info) {
  const char* verbs = names_of(info.kind).verbs;
  return verbs != nullptr ? verbs : names_of(info.head.value().task).verbs;
}

void require_kind(const reel::nn::PretrainedInfo& info, reel::nn::ModelKind kind) {
  if (info.kind == kind) return;
  throw reel::Error(fmt::format("this needs {}, and {} is {}; use {}", names_of(kind).example,
                                info.family, to_string(info.kind), verbs_for(info)));
}

Model open_model(const ModelFlags& flags, const Frontend& frontend, bool takes_sources) {
  const ModelSource source = locate(flags, frontend);
  auto tokenizer = load_tokenizer_aside(source);
  auto pretrained = reel::nn::Pretrained::load(source.path, source.options);
  const reel::nn::PretrainedInfo info = pretrained.info();
  if (!takes_sources || info.kind != reel::nn::ModelKind::transformer) {
    require_kind(info, reel::nn::ModelKind::language_model);
  }
  return {std::move(pretrained), tokenizer.get()};
}

const char* task_name(reel::nn::Task task) { return names_of(task).name; }

reel::nn::Task task_named(const std::string& name) {
  for (const TaskName& row : task_names) {
    if (row.name == name) return row.task;
  }
  throw reel::Error("there is no task " + name);
}

}  // namespace cli
