#include <cmath>
#include <nlohmann/json.hpp>

#include "layers/adapter.hpp"
#include "layers/checks.hpp"
#include "pretrained/heads.hpp"
#include "pretrained/peft.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/joining.hpp"

namespace reel::nn::detail {
namespace {

using Json = nlohmann::json;

/// Joins the adapters of a weight's parts into one, whose rank is the sum of theirs: the a's one
/// below the other, and the b's along a diagonal. Its `a` is undefined if no part has one.
LoraLayer joined_adapter(const StoredWeight& weight,
                         const std::map<std::string, LoraLayer>& layers) {
  LoraLayer whole{weight.module};
  std::vector<Tensor> a;
  std::vector<Tensor> b;
  for (const WeightPart& part : weight.parts) {
    const auto found = layers.find(part.name);
    if (found == layers.end()) continue;
    const LoraLayer& layer = found->second;
    if (a.empty() && layer.scale > 0) whole.scale = layer.scale;
    a.push_back(layer.a);
    const PadWidths rows{part.start, weight.parts.back().stop - part.stop};
    b.push_back(pad(layer.b * (layer.scale / whole.scale), {rows, {}}));
  }
  if (a.empty()) return whole;
  whole.a = concat(a, 0);
  whole.b = concat(b, 1);
  return whole;
}

/// PEFT declares lora_alpha an integer, so a whole one is written as that.
Json alpha_of(const LoraLayer& layer) {
  const double alpha = layer.scale * static_cast<double>(layer.a.size(0));
  const bool is_whole = alpha < 1e9 && std::abs(alpha - std::round(alpha)) < 1e-12 * alpha;
  return is_whole ? Json(std::lround(alpha)) : Json(alpha);
}

void describe_ranks(Json& config, const std::vector<LoraLayer>& adapters) {
  // The last is seldom a joined one, so it sets the rule and the others are the exceptions.
  config["r"] = adapters.back().a.size(0);
  config["lora_alpha"] = alpha_of(adapters.back());
  config["rank_pattern"] = config["alpha_pattern"] = Json::object();
  for (const LoraLayer& adapter : adapters) {
    const Json rank = adapter.a.size(0);
    const Json alpha = alpha_of(adapter);
    if (rank != config["r"]) config["rank_pattern"][adapter.name] = rank;
    if (alpha != config["lora_alpha"]) config["alpha_pattern"][adapter.name] = alpha;
  }
}

/// Gives a short name, such as "q_proj", where every module of that name has an adapter.
std::set<std::string> targets_of(const ModelSpec& spec, const std::set<std::string>& adapted) {
  const auto last_part = [](const std::string& name) { return name.substr(name.rfind('.') + 1); };
  std::set<std::string> partial;
  if (spec.is_idle("pooler.dense")) partial.insert("dense");
  for (const StoredWeight& weight : spec.weights) {
    if (!adapted.contains(weight.module)) partial.insert(last_part(weight.module));
  }
  std::set<std::string> targets;
  for (const std::string& module : adapted) {
    targets.insert(partial.contains(last_part(module)) ? module : last_part(module));
  }
  return targets;
}

void add_whole_weights(NamedTensors& tensors, Json& config, const ModelSpec& spec,
                       const AdapterExtras& extras, const std::set<std::string>& adapted) {
  std::set<std::string> saved;
  for (const StoredWeight& weight : spec.weights) {
    // PEFT stores a tied weight under both names.
    const StoredWeight& holder = weight.tied_to.empty() ? weight : spec.token_table();
    if (!extras.whole.contains(holder.parts[0].name)) continue;
    if (weight.is_in_subfolder()) {
      tensors.add({weight.name, weight.joined(extras.whole)});
      continue;
    }
    const bool is_adapted = adapted.contains(weight.module);
    const std::string kind = weight.name.substr(weight.module.size());
    tensors.add(
        {fmt::format("{}{}{}{}", peft_prefix, weight.module, is_adapted ? ".base_layer" : "", kind),
         holder.joined(extras.whole)});
    if (!extras.trained.contains(holder.parts[0].name)) continue;
    if (&holder != &weight) {
      config["ensure_weight_tying"] = true;
    } else if (kind == ".weight") {
      saved.insert(weight.module);
    } else if (!saved.contains(weight.module)) {
      config["bias"] = "all";
    }
  }
  // PEFT saves all of a module named "classifier", and cannot save its parts as well.
  if (std::erase_if(saved, [](const auto& name) { return name.starts_with("classifier."); }) > 0) {
    saved.insert("classifier");
  }
  if (!saved.empty()) config["modules_to_save"] = saved;
}

}  // namespace

AdapterFiles adapter_files(ModelSpec spec, const Lora& lora, const AdapterExtras* extras,
                           const std::string& base_folder) {
  for (StoredWeight& weight : spec.weights) weight = spec.as_loaded(weight);
  const NoGrad no_grad;
  std::map<std::string, LoraLayer> layers;
  for (const LoraLayer& layer : lora.layers()) layers.emplace(layer.name + ".weight", layer);
  Json config{{"peft_type", "LORA"},
              {"task_type", spec.architecture.start_token ? "SEQ_2_SEQ_LM" : "CAUSAL_LM"},
              {"base_model_name_or_path", base_folder},
              {"bias", "none"},
              {"fan_in_fan_out", false},
              {"inference_mode", true},
              {"lora_dropout", lora.dropout()}};
  Metadata metadata;
  if (const std::optional<Head>& head = spec.architecture.head) {
    config["task_type"] = peft_task(head->task).empty() ? Json() : Json(peft_task(head->task));
    metadata[head_key] = head_text(*head);
  }
  if (!spec.architecture.reads_text) config["task_type"] = nullptr;

  NamedTensors tensors;
  std::vector<LoraLayer> adapters;
  std::set<std::string> adapted;
  for (const StoredWeight& weight : spec.weights) {
    if (weight.layout == WeightLayout::transposed) config["fan_in_fan_out"] = true;
    const LoraLayer adapter = joined_adapter(weight, layers);
    if (!adapter.a.defined()) continue;
    require(!weight.is_in_subfolder(), "PEFT has no adapter for '{}'", weight.module);
    tensors.add({peft_prefix + weight.module + ".lora_A.weight", adapter.a});
    tensors.add({peft_prefix + weight.module + ".lora_B.weight", adapter.b});
    adapters.push_back(adapter);
    adapted.insert(weight.module);
  }
  require(!adapters.empty(), "none of the adapters is on a layer that transformers has");
  describe_ranks(config, adapters);
  config["target_modules"] = targets_of(spec, adapted);
  if (extras != nullptr) add_whole_weights(tensors, config, spec, *extras, adapted);
  return {tensors, config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n", metadata};
}

}  // namespace reel::nn::detail
