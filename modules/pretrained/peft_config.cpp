#include "pretrained/peft_config.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "io/json.hpp"
#include "layers/checks.hpp"

namespace reel::nn::detail {
namespace {

/// Each module is tried against each pattern.
constexpr std::size_t most_patterns = 10'000;

/// PEFT gains variants often, so every setting that is on and is not among these is refused.
constexpr auto known_peft_keys = std::to_array<std::string_view>({"alpha_pattern",
                                                                  "auto_mapping",
                                                                  "base_model_name_or_path",
                                                                  "bias",
                                                                  "ensure_weight_tying",
                                                                  "eva_config",
                                                                  "exclude_modules",
                                                                  "fan_in_fan_out",
                                                                  "inference_mode",
                                                                  "init_lora_weights",
                                                                  "layers_pattern",
                                                                  "layers_to_transform",
                                                                  "loftq_config",
                                                                  "lora_alpha",
                                                                  "lora_dropout",
                                                                  "megatron_core",
                                                                  "modules_to_save",
                                                                  "peft_type",
                                                                  "peft_version",
                                                                  "qalora_group_size",
                                                                  "r",
                                                                  "rank_pattern",
                                                                  "revision",
                                                                  "runtime_config",
                                                                  "target_modules",
                                                                  "task_type",
                                                                  "trainable_token_indices",
                                                                  "use_rslora"});

void check_peft_settings(const Settings& config) {
  config.require_keys({"peft_type"});
  config.expect(config.text("peft_type") == "LORA", "peft_type", "and reel supports LORA");
  for (const std::string& key : config.keys()) {
    // Unsloth adds notes of its own, which PEFT ignores.
    const bool is_known =
        std::ranges::count(known_peft_keys, key) > 0 || key.starts_with("unsloth_");
    config.expect_supported(is_known || !config.is_on(key), key);
  }
  const std::string bias = config.text("bias", "none");
  config.expect_supported(bias == "none" || bias == "all" || bias == "lora_only", "bias");
  // The other ways to start, such as PiSSA, also change the base weights.
  const char* key = "init_lora_weights";
  const std::string start = config.is_text(key) ? config.text(key) : "gaussian";
  config.expect_supported(start == "gaussian" || start == "eva" || start == "orthogonal", key);
}

/// The keys of the object `name`, in the file's order. A parsed object has them sorted.
std::vector<std::string> keys_in_order(const std::string& path, std::string_view name) {
  using Json = nlohmann::json;
  std::vector<std::string> keys;
  bool is_inside = false;
  const auto note = [&](int depth, Json::parse_event_t event, const Json& key) {
    if (event != Json::parse_event_t::key) return true;
    if (depth == 1) is_inside = key.get<std::string>() == name;
    if (depth == 2 && is_inside) keys.push_back(key.get<std::string>());
    return true;
  };
  const Json ignored = Json::parse(reel::detail::read_json_text(path), note, false);
  return keys;
}

bool ends_in_name(const std::string& module, const std::string& name) {
  return module == name || module.ends_with("." + name);
}

/// A string is a pattern for the whole name, and a list has endings.
bool is_listed(const Settings& config, const char* key, const std::string& module) {
  if (config.is_text(key)) return NamePattern(config.text(key), config.path()).matches(module);
  const std::vector<std::string> names = config.texts(key);
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return ends_in_name(module, name); });
}

double first_match(const auto& exceptions, const std::string& module, double usual) {
  for (const auto& [pattern, value] : exceptions) {
    if (pattern.matches(module)) return value;
  }
  return usual;
}

}  // namespace

PeftConfig::PeftConfig(const std::string& path) : settings_(Settings::read(path)) {
  check_peft_settings(settings_);
  ranks_ = exceptions("rank_pattern");
  alphas_ = exceptions("alpha_pattern");
}

PeftConfig::Exceptions PeftConfig::exceptions(const char* key) const {
  const Settings values = settings_.object(key);
  if (!settings_.is_on(key)) return {};
  const std::vector<std::string> patterns = keys_in_order(settings_.path(), key);
  settings_.expect(patterns.size() <= most_patterns, key,
                   fmt::format("over the limit of {} patterns", most_patterns));
  Exceptions result;
  for (const std::string& pattern : patterns) {
    result.emplace_back(NamePattern(R"((.*\.)?()" + pattern + ")", settings_.path()),
                        values.number(pattern, 0));
  }
  return result;
}

bool PeftConfig::targets(const std::string& module) const {
  if (saves(module) || is_listed(settings_, "exclude_modules", module)) return false;
  const char* key = "target_modules";
  // PEFT chose the modules itself, and the tensors show which.
  if (!settings_.has(key) || settings_.at(key) == "all-linear") return true;
  if (!is_listed(settings_, key, module)) return false;
  const std::vector<Dim> layers = settings_.ids("layers_to_transform");
  if (layers.empty() || std::ranges::count(settings_.texts(key), module) > 0) return true;
  return std::any_of(layers.begin(), layers.end(), [&](Dim layer) {
    return module.find(fmt::format(".{}.", layer)) != std::string::npos;
  });
}

bool PeftConfig::saves(const std::string& module) const {
  const std::vector<std::string> names = settings_.texts("modules_to_save");
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    return ("." + module + ".").find("." + name + ".") != std::string::npos;
  });
}

Dim PeftConfig::rank(const std::string& module) const {
  const auto usual = static_cast<double>(settings_.size("r", 8));
  return static_cast<Dim>(std::clamp(first_match(ranks_, module, usual), 1.0, 1e9));
}

double PeftConfig::scale(const std::string& module) const {
  const double alpha = first_match(alphas_, module, settings_.number("lora_alpha", 8));
  const auto size = static_cast<double>(rank(module));
  return alpha / (settings_.flag("use_rslora", false) ? std::sqrt(size) : size);
}

std::vector<Dim> PeftConfig::trainable_tokens(const std::string& module) const {
  const char* key = "trainable_token_indices";
  if (!settings_.at(key).is_object()) return settings_.ids(key);
  const Settings by_module = settings_.object(key);
  for (const std::string& name : by_module.keys()) {
    if (ends_in_name(module, name)) return by_module.ids(name);
  }
  return {};
}

}  // namespace reel::nn::detail
