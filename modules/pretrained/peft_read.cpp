#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "layers/checks.hpp"
#include "pretrained/mismatches.hpp"
#include "pretrained/peft.hpp"
#include "reel/io.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

/// PEFT gains variants often, so every setting that is on and is not known to be harmless is
/// refused. The tensors' names say which modules are adapted.
void check_settings(const Settings& config) {
  static const std::set<std::string> understood{"alpha_pattern",
                                                "auto_mapping",
                                                "base_model_name_or_path",
                                                "bias",
                                                "eva_config",
                                                "exclude_modules",
                                                "fan_in_fan_out",
                                                "inference_mode",
                                                "init_lora_weights",
                                                "layers_pattern",
                                                "layers_to_transform",
                                                "lora_alpha",
                                                "lora_dropout",
                                                "megatron_core",
                                                "peft_type",
                                                "peft_version",
                                                "qalora_group_size",
                                                "r",
                                                "rank_pattern",
                                                "revision",
                                                "runtime_config",
                                                "target_modules",
                                                "task_type",
                                                "use_rslora"};
  config.require_keys({"peft_type"});
  config.expect(config.text("peft_type") == "LORA", "peft_type", "and reel supports LORA");
  for (const std::string& key : config.keys()) {
    config.expect_supported(understood.contains(key) || !config.is_on(key), key);
  }
  config.expect_supported(config.text("bias", "none") == "none", "bias");
  // The other ways to start, such as PiSSA, also change the base weights.
  const char* key = "init_lora_weights";
  const std::string start = config.is_text(key) ? config.text(key) : "gaussian";
  config.expect_supported(start == "gaussian" || start == "eva" || start == "orthogonal", key);
}

/// The exceptions to `r` or to `lora_alpha`. PEFT takes each key as a regular expression for the
/// end of a module's name, and of those reel takes the plain ones.
class Exceptions {
 public:
  explicit Exceptions(const Settings& patterns) {
    for (const std::string& key : patterns.keys()) {
      std::string ending = key.starts_with('^') ? "" : ".";
      for (const char letter : key) {
        if (letter == '.' && ending.ends_with('\\')) ending.pop_back();
        ending += letter;
      }
      patterns.expect(ending.find_first_of("\\^$*+?|()[]{}", 1) == std::string::npos, key,
                      "and reel supports only plain names as patterns");
      values_.emplace(ending, patterns.number(key, 0));
    }
  }

  double of(const std::string& module, double usual, const std::string& path) const {
    std::optional<double> value;
    const auto consider = [&](const std::string& ending) {
      const auto found = values_.find(ending);
      if (found == values_.end()) return;
      require(value.value_or(found->second) == found->second,
              "'{}' has patterns that disagree about '{}'", path, module);
      value = found->second;
    };
    consider("^" + module);
    const std::string dotted = "." + module;
    for (std::size_t at = 0; at != std::string::npos; at = dotted.find('.', at + 1)) {
      consider(dotted.substr(at));
    }
    return value.value_or(usual);
  }

 private:
  std::map<std::string, double> values_;
};

/// An adapter for each of the module's parts. A part does without the ranks that only the other
/// parts use, which undoes what writing did.
void split_into(std::vector<LoraLayer>& layers, const StoredModule& module,
                const LoraLayer& whole) {
  const Tensor is_used = cast(whole.b, DType::f64) != 0;
  const std::vector<bool> by_any = any(is_used, 0).to_vector<bool>();
  Dim start = 0;
  for (const std::string& part : module.parts) {
    const Dim stop = start + module.shape[0];
    const std::vector<bool> by_part = any(slice(is_used, 0, start, stop), 0).to_vector<bool>();
    std::vector<Dim> ranks;
    for (Dim rank = 0; rank < std::ssize(by_any); ++rank) {
      if (by_part[rank] || !by_any[rank]) ranks.push_back(rank);
    }
    if (!ranks.empty()) {
      const Tensor kept = from_values(ranks);
      layers.push_back({part, index_select(whole.a, 0, kept),
                        index_select(slice(whole.b, 0, start, stop), 1, kept), whole.scale});
    }
    start = stop;
  }
}

bool is_linear(const StoredModule& module) {
  return module.shape.size() == 2 && module.parts[0] != "tokens" && module.parts[0] != "positions";
}

}  // namespace

Lora read_adapter(const ModelFolder& source, Module& model, const std::string& folder) {
  for (const char* name : {adapter_config_file, adapter_weights_file}) {
    require(has_file(folder, name), "'{}' has no {}", folder, name);
  }
  const Settings config = Settings::read(file_in(folder, adapter_config_file));
  check_settings(config);
  const Exceptions ranks(config.object("rank_pattern"));
  const Exceptions alphas(config.object("alpha_pattern"));
  const NamedTensors tensors = load(file_in(folder, adapter_weights_file));

  Mismatches mismatches;
  std::set<std::string> wanted;
  std::vector<std::pair<const StoredModule*, double>> scales;
  for (const StoredModule& module : source.modules) {
    const std::string a = peft_name(module, 'A');
    const std::string b = peft_name(module, 'B');
    if (!is_linear(module) || !(tensors.contains(a) || tensors.contains(b))) continue;
    const double given =
        ranks.of(module.name, static_cast<double>(config.size("r", 8)), config.path());
    const auto rank = static_cast<Dim>(std::clamp(given, 1.0, 1e9));
    const Dim outputs = module.shape[0] * std::ssize(module.parts);
    for (const auto& [name, shape] :
         {std::pair(a, Shape{rank, module.shape[1]}), {b, {outputs, rank}}}) {
      wanted.insert(name);
      tensors.contains(name) ? mismatches.compare(name, tensors.at(name).shape(), shape)
                             : mismatches.add_missing(name);
    }
    const double alpha = alphas.of(module.name, config.number("lora_alpha", 8), config.path());
    scales.emplace_back(&module,
                        alpha / (config.flag("use_rslora", false) ? std::sqrt(given) : given));
  }
  for (const NamedTensor& entry : tensors) {
    if (!wanted.contains(entry.name)) mismatches.add_extra(entry.name);
  }
  mismatches.require_none(fmt::format("the adapter in '{}' does not fit the model", folder));
  require(!scales.empty(), "the adapter in '{}' has no tensors", folder);

  std::vector<LoraLayer> layers;
  for (const auto& [module, scale] : scales) {
    split_into(layers, *module,
               {module->name, tensors.at(peft_name(*module, 'A')),
                tensors.at(peft_name(*module, 'B')), scale});
  }
  return Lora::from_layers(model, layers, config.probability("lora_dropout", 0));
}

}  // namespace reel::nn::detail
