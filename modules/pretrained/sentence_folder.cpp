#include "pretrained/sentence_folder.hpp"

#include <algorithm>
#include <array>

#include "io/json.hpp"
#include "layers/checks.hpp"
#include "pretrained/folder.hpp"

namespace reel::nn::detail {
namespace {

constexpr const char* transformer_settings_file = "sentence_bert_config.json";
constexpr const char* sentence_settings_file = "config_sentence_transformers.json";
constexpr std::size_t most_sentence_modules = 100;

struct PoolingNames {
  Pooling mode;
  const char* name;
  /// Older releases have a flag for each mode, and join the results in this table's order.
  const char* flag;
};

constexpr auto pooling_names = std::to_array<PoolingNames>({
    {Pooling::first, "cls", "pooling_mode_cls_token"},
    {Pooling::max, "max", "pooling_mode_max_tokens"},
    {Pooling::mean, "mean", "pooling_mode_mean_tokens"},
    {Pooling::mean_sqrt_length, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::weighted_mean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {Pooling::last, "lasttoken", "pooling_mode_lasttoken"},
});

constexpr auto torch_activations = std::to_array<std::pair<Activation, std::string_view>>({
    {Activation::linear, "torch.nn.modules.linear.Identity"},
    {Activation::tanh, "torch.nn.modules.activation.Tanh"},
    {Activation::sigmoid, "torch.nn.modules.activation.Sigmoid"},
    {Activation::relu, "torch.nn.modules.activation.ReLU"},
    {Activation::gelu, "torch.nn.modules.activation.GELU"},
    {Activation::silu, "torch.nn.modules.activation.SiLU"},
});

std::string_view class_name(std::string_view path) { return path.substr(path.rfind('.') + 1); }

std::optional<Activation> torch_activation(const Settings& settings, const char* key) {
  if (!settings.has(key)) return std::nullopt;
  const std::string path = settings.text(key);
  for (const auto& [activation, name] : torch_activations) {
    if (path.starts_with("torch.") && class_name(path) == class_name(name)) return activation;
  }
  settings.reject(key, "which reel does not support");
}

bool is_subfolder_name(const std::string& name) {
  return !name.empty() && !name.starts_with('.') && is_plain_name(name);
}

/// Reads a file that a save will copy. The settings are empty if it is absent.
Settings read_kept(SentenceFolder& sentence, const std::string& name) {
  const std::string path = file_in(sentence.folder, name);
  if (!folder_has(sentence.folder, name)) return Settings::of(nlohmann::json::object(), path);
  sentence.files[name] = reel::detail::read_json_text(path);
  return Settings::of(reel::detail::parse_json(sentence.files[name], path), path);
}

std::vector<Settings> modules_in(const std::string& folder) {
  if (!folder_has(folder, modules_file)) return {};
  const std::string path = file_in(folder, modules_file);
  const Settings list = Settings::of({{"modules", reel::detail::read_json(path)}}, path);
  require(list.at("modules").size() <= most_sentence_modules,
          "'{}' is over the limit of {} modules", path, most_sentence_modules);
  return list.objects("modules");
}

void read_pooling(const Settings& settings, SentenceFolder& sentence) {
  std::vector<Pooling>& modes = sentence.layers.pooling;
  for (const std::string& name : settings.texts("pooling_mode")) {
    const auto* row = std::ranges::find(pooling_names, name, &PoolingNames::name);
    settings.expect_supported(row != pooling_names.end() && modes.size() < pooling_names.size(),
                              "pooling_mode");
    modes.push_back(row->mode);
  }
  for (const PoolingNames& row : pooling_names) {
    if (!settings.has("pooling_mode") && settings.flag(row.flag, false)) modes.push_back(row.mode);
  }
  if (modes.empty()) modes = {Pooling::mean};
  sentence.text.pool_prompt = settings.flag("include_prompt", true);
}

void expect_sentence_embedding(const Settings& settings) {
  for (const char* key : {"module_input_name", "module_output_name"}) {
    settings.expect_supported(settings.text(key, "sentence_embedding") == "sentence_embedding",
                              key);
  }
}

HeadLayer read_dense(const Settings& settings) {
  settings.require_keys({"out_features"});
  settings.expect_off({"use_residual"});
  expect_sentence_embedding(settings);
  return {
      .dim = settings.size("out_features", 0),
      .activation = torch_activation(settings, "activation_function").value_or(Activation::tanh),
      .bias = settings.flag("bias", true)};
}

void read_module(const Settings& module, bool is_first, SentenceFolder& sentence) {
  const std::string type = module.text("type");
  const std::string path = module.text("path");
  const std::string_view kind = type.starts_with("sentence_transformers.") ? class_name(type) : "";
  const bool may_follow = sentence.embeds() && !sentence.layers.normalize;
  module.expect(is_first ? kind == "Transformer"
                         : (kind == "Pooling" && !sentence.embeds()) ||
                               ((kind == "Dense" || kind == "Normalize") && may_follow),
                "type",
                "and reel supports a Transformer, a Pooling, Dense layers and a Normalize, in "
                "that order");
  module.expect(is_first ? path.empty() : is_subfolder_name(path), "path",
                is_first ? "and the model must lie in the folder itself"
                         : "which is not the name of a subfolder");
  if (is_first) return;
  const std::string name = file_in(path, config_file);
  module.expect(kind == "Normalize" || folder_has(sentence.folder, name), "path",
                fmt::format("and the folder lacks {}", name));
  const Settings settings = read_kept(sentence, name);
  if (kind == "Pooling") {
    read_pooling(settings, sentence);
  } else if (kind == "Dense") {
    sentence.layers.dense.push_back(read_dense(settings));
    sentence.dense_folders.push_back(path);
  } else {
    expect_sentence_embedding(settings);
    sentence.layers.normalize = true;
  }
}

void read_text_settings(SentenceFolder& sentence) {
  TextSettings& text = sentence.text;
  const Settings transformer = read_kept(sentence, transformer_settings_file);
  transformer.expect_off({"processing_kwargs", "query_length", "document_length"});
  text.max_length = transformer.size("max_seq_length", 0);
  text.lower_case = transformer.flag("do_lower_case", false);

  const Settings model = read_kept(sentence, sentence_settings_file);
  const Settings prompts = model.object("prompts");
  for (const std::string& name : prompts.keys()) text.prompts[name] = prompts.text(name);
  text.default_prompt = model.text("default_prompt_name");
  model.expect(text.default_prompt.empty() || text.prompts.contains(text.default_prompt),
               "default_prompt_name", "which is not among its prompts");
  text.similarity = model.text("similarity_fn_name", "cosine");
  if (text.similarity == "dot_product") text.similarity = "dot";
  model.expect_supported(text.similarity == "cosine" || text.similarity == "dot" ||
                             text.similarity == "euclidean" || text.similarity == "manhattan",
                         "similarity_fn_name");
  sentence.score_activation = torch_activation(model, "activation_fn");
}

/// The tokenizer's own limit, or 0. Its absence is often written as a huge number.
Dim tokenizer_limit(const std::string& folder) {
  constexpr const char* name = "tokenizer_config.json";
  if (!folder_has(folder, name)) return 0;
  const nlohmann::json config = reel::detail::read_python_json(file_in(folder, name));
  const auto limit = config.find("model_max_length");
  return limit != config.end() && limit->is_number() && *limit >= 1 && *limit < 1e9
             ? limit->get<Dim>()
             : 0;
}

nlohmann::json pooling_json(const std::vector<Pooling>& modes, Dim dim) {
  nlohmann::json json{{"word_embedding_dimension", dim}};
  const auto is_not_before = [](Pooling a, Pooling b) { return a >= b; };
  if (std::ranges::adjacent_find(modes, is_not_before) == modes.end()) {
    for (const PoolingNames& row : pooling_names) {
      json[row.flag] = std::ranges::count(modes, row.mode) > 0;
    }
    return json;
  }
  for (const Pooling mode : modes) {
    json["pooling_mode"].push_back(
        std::ranges::find(pooling_names, mode, &PoolingNames::mode)->name);
  }
  return json;
}

}  // namespace

SentenceFolder read_sentence_folder(const std::string& folder) {
  SentenceFolder sentence{.folder = folder};
  const std::vector<Settings> modules = modules_in(folder);
  for (const Settings& module : modules) read_module(module, &module == modules.data(), sentence);
  if (!modules.empty()) {
    sentence.files[modules_file] = reel::detail::read_json_text(file_in(folder, modules_file));
    read_text_settings(sentence);
  }
  if (sentence.text.max_length == 0) sentence.text.max_length = tokenizer_limit(folder);
  return sentence;
}

SentenceFolder make_sentence_folder(const HeadOptions& layers, Dim dim, Dim max_length) {
  require(!layers.norm, "sentence-transformers' embeddings cannot have head_layers.norm");
  SentenceFolder sentence{.layers = layers, .text = {.max_length = max_length}};
  nlohmann::json modules;
  const auto add = [&](const std::string& kind, const nlohmann::json& config) {
    const std::size_t index = modules.size();
    std::string path = index == 0 ? "" : fmt::format("{}_{}", index, kind);
    modules.push_back({{"idx", index},
                       {"name", std::to_string(index)},
                       {"path", path},
                       {"type", "sentence_transformers.models." + kind}});
    const std::string name = index == 0 ? transformer_settings_file : file_in(path, config_file);
    if (!config.is_null()) sentence.files[name] = config.dump(2) + "\n";
    return path;
  };
  add("Transformer", {{"max_seq_length", max_length}, {"do_lower_case", false}});
  add("Pooling", pooling_json(layers.pooling, dim));
  Dim width = dim * std::ssize(layers.pooling);
  for (const HeadLayer& layer : layers.dense) {
    const auto* row = std::ranges::find_if(
        torch_activations, [&](const auto& known) { return known.first == layer.activation; });
    require(row != torch_activations.end(),
            "sentence-transformers' dense layers cannot have the activation in head_layers.dense");
    sentence.dense_folders.push_back(add("Dense", {{"in_features", width},
                                                   {"out_features", layer.dim},
                                                   {"bias", layer.bias},
                                                   {"activation_function", row->second}}));
    width = layer.dim;
  }
  if (layers.normalize) add("Normalize", nullptr);
  sentence.files[modules_file] = modules.dump(2) + "\n";
  return sentence;
}

void use_sentence_folder(Architecture& architecture, const SentenceFolder& sentence,
                         const Settings& config) {
  auto& skeleton = std::get<TextEncoderOptions>(architecture.skeleton);
  const Head& head = skeleton.head;
  TextSettings& text = architecture.text;
  // Prompts and a shorter length belong to the task that the files were written for, and they go
  // no further than those files do.
  const bool are_its_own = sentence.embeds() == (head.task == Task::embed);
  if (are_its_own || sentence.files.empty()) text = sentence.text;
  if (are_its_own) architecture.files = sentence.files;
  if (text.max_length == 0 || text.max_length > architecture.context_length) {
    text.max_length = architecture.context_length;
  }

  if (head.task == Task::classify) {
    std::optional<Activation> activation = sentence.score_activation;
    if (!activation) {
      activation = torch_activation(config.object("sentence_transformers"), "activation_fn");
    }
    if (!activation) activation = torch_activation(config, "sbert_ce_default_activation_function");
    text.score_activation =
        activation.value_or(head.labels.size() == 1 ? Activation::sigmoid : Activation::linear);
  }
  if (head.task != Task::embed) return;
  if (!sentence.embeds()) {
    architecture.files =
        make_sentence_folder({.pooling = {Pooling::mean}}, skeleton.encoder.dim, text.max_length)
            .files;
    return;
  }
  skeleton.head_layers = sentence.layers;
  for (std::size_t i = 0; i < sentence.dense_folders.size(); ++i) {
    const std::string& name = sentence.dense_folders[i];
    architecture.modules.push_back({name + "/linear", {fmt::format("task_head.dense.{}", i)}});
    architecture.subfolders[name] = file_in(sentence.folder, name);
  }
}

std::vector<std::string> sentence_file_names(const std::string& folder) {
  std::vector<std::string> names{modules_file, transformer_settings_file, sentence_settings_file};
  try {
    for (const Settings& module : modules_in(folder)) {
      if (!is_subfolder_name(module.text("path"))) continue;
      for (const char* name : {config_file, weights_file, pickle_file}) {
        names.push_back(file_in(module.text("path"), name));
      }
    }
  } catch (const Error&) {
    // A damaged list names nothing.
  }
  return names;
}

}  // namespace reel::nn::detail
