#include "hub/files.hpp"

#include "core/require.hpp"
#include "io/json.hpp"

namespace reel::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_fetched_modules = 100;

bool gather_tokenizer(FetchFile fetch) {
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                           "chat_template.jinja"}) {
    fetch(name);
  }
  return fetch("tokenizer.json") || (fetch("vocab.json") && fetch("merges.txt")) ||
         fetch("tokenizer.model") || fetch("vocab.txt") || fetch("sentencepiece.bpe.model") ||
         fetch("spiece.model");
}

/// What sentence-transformers adds to a model: its length, prompts, pooling and dense layers.
void gather_sentence_modules(const fs::path& snapshot, FetchFile fetch) {
  if (!fetch("modules.json")) return;
  fetch("sentence_bert_config.json");
  fetch("config_sentence_transformers.json");
  const std::string path = snapshot / "modules.json";
  const Settings list = Settings::of({{"modules", read_json(path)}}, path);
  require(list.at("modules").size() <= most_fetched_modules, "'{}' is over the limit of {} modules",
          path, most_fetched_modules);
  for (const Settings& module : list.objects("modules")) {
    if (module.text("path").empty()) continue;
    const std::string folder = subfolder_named_by(module, "path");
    fetch(folder + "/config.json");
    if (module.text("type").ends_with(".Dense")) fetch(folder + "/model.safetensors");
  }
}

/// Returns what is missing.
std::string gather_weights(const fs::path& snapshot, FetchFile fetch) {
  const Settings config = Settings::read(snapshot / "config.json");
  constexpr const char* key = "transformers_weights";
  std::string name = config.has(key) ? file_named_by(config, key) : "model.safetensors";
  if (!config.has(key) && !fetch(name)) name += ".index.json";
  if (!fetch(name)) return "safetensors weights";
  if (!name.ends_with(".json")) return "";
  for (const std::string& shard : shards_in(Settings::read(snapshot / name))) {
    if (!fetch(shard)) return shard;
  }
  return "";
}

/// Nothing if the base is on this machine, or is a path that does not show the model's name.
std::optional<ModelName> base_of(const Settings& adapter) {
  const std::string base = adapter.text("base_model_name_or_path");
  std::error_code absent;
  if (fs::exists(base, absent)) return std::nullopt;
  return parse_model_name(base, adapter.text("revision"));
}

}  // namespace

GatheredFiles gather_files(const fs::path& snapshot, bool weights, FetchFile fetch) {
  const bool has_config = fetch("config.json");
  const bool has_adapter = fetch("adapter_config.json");
  fetch("generation_config.json");
  const bool has_tokenizer = gather_tokenizer(fetch);
  const auto base = [&] { return base_of(Settings::read(snapshot / "adapter_config.json")); };
  if (!weights) {
    if (has_tokenizer) return {};
    if (has_adapter) return {"", base()};
    return {has_config ? "" : "config.json and no tokenizer", std::nullopt};
  }
  gather_sentence_modules(snapshot, fetch);
  if (!fetch("preprocessor_config.json")) fetch("processor_config.json");
  if (has_adapter && !fetch("adapter_model.safetensors")) {
    return {"adapter_model.safetensors", std::nullopt};
  }
  std::string missing = has_config ? gather_weights(snapshot, fetch) : "config.json";
  const bool has_model = has_config && missing != "safetensors weights";
  if (has_adapter && !has_model) return {"", base()};
  return {std::move(missing), std::nullopt};
}

}  // namespace reel::detail
