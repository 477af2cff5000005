#include "open_model.hpp"

#include <fmt/format.h>

#include <algorithm>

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

}  // namespace

reel::DType weight_dtype_named(const std::string& name) {
  for (const reel::DType dtype : weight_dtypes) {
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

std::future<reel::Tokenizer> load_tokenizer_aside(const std::string& path) {
  const auto policy =
      reel::threads() > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred;
  return std::async(policy, [path] { return reel::Tokenizer::load(path); });
}

bool is_language_model(const reel::nn::PretrainedInfo& info) { return info.options.vocab > 0; }

const char* verbs_for(const reel::nn::PretrainedInfo& info) {
  if (info.encoder) return names_of(info.encoder->head.task).verbs;
  if (info.image_encoder) return "classify or embed";
  if (info.speech_transformer) return "transcribe";
  return info.transformer ? "generate, finetune or perplexity" : "generate";
}

void require_language_model(const reel::nn::PretrainedInfo& info) {
  if (is_language_model(info)) return;
  throw reel::Error(fmt::format("{} is {}, which does not continue a text; use {}", info.family,
                                info.kind, verbs_for(info)));
}

Model open_model(const ModelFlags& flags, const Frontend& frontend, bool takes_sources) {
  const ModelSource source = locate(flags, frontend);
  auto tokenizer =
      load_tokenizer_aside(reel::nn::Pretrained::find_tokenizer(source.path, source.options));
  auto pretrained = reel::nn::Pretrained::load(source.path, source.options);
  if (!takes_sources || !pretrained.info().transformer) require_language_model(pretrained.info());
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
