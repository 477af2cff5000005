#include "pretrained/family.hpp"

#include <array>
#include <nlohmann/json.hpp>

#include "core/require.hpp"

namespace reel::nn::detail {
namespace {

constexpr std::array families{
    &gpt2_family,       &llama_family,      &mistral_family, &qwen2_family,       &qwen3_family,
    &gemma2_family,     &gemma3_family,     &phi3_family,    &ministral_family,   &smollm3_family,
    &bert_family,       &distilbert_family, &roberta_family, &xlm_roberta_family, &mpnet_family,
    &modernbert_family, &t5_family,         &bart_family,    &vit_family,         &dinov2_family,
    &whisper_family};

/// The layers are laid out before the files can vouch for their number.
constexpr Dim most_layers = 10'000;

/// The first name of an activation is the one that is written.
constexpr auto activation_names = std::to_array<std::pair<std::string_view, Activation>>({
    {"gelu", Activation::gelu},
    {"gelu_python", Activation::gelu},
    {"gelu_pytorch_tanh", Activation::gelu_tanh},
    {"gelu_accurate", Activation::gelu_tanh},
    {"gelu_fast", Activation::gelu_tanh},
    {"gelu_new", Activation::gelu_tanh},
    {"gelu_python_tanh", Activation::gelu_tanh},
    {"linear", Activation::linear},
    {"relu", Activation::relu},
    {"relu2", Activation::relu_squared},
    {"sigmoid", Activation::sigmoid},
    {"silu", Activation::silu},
    {"swish", Activation::silu},
    {"tanh", Activation::tanh},
});

}  // namespace

std::span<const Family* const> all_families() { return families; }

const Family& family_of(const Settings& config, bool wants_head) {
  config.require_keys({"model_type"});
  std::string known;
  for (const Family* family : families) {
    if (family->model_type == config.text("model_type")) {
      if (family->with_head == nullptr) return *family;
      const std::vector<std::string> classes = config.texts("architectures");
      const bool has_head = !classes.empty() && classes[0].ends_with(family->classifier_ending);
      return wants_head || has_head ? *family->with_head : *family;
    }
    known.append(known.empty() ? "" : ", ").append(family->model_type);
  }
  config.reject("model_type", "and reel supports " + known);
}

Dim depth_of(const Settings& config, const char* key) {
  config.require_keys({key});
  const Dim depth = config.size(key, 0);
  config.expect(depth <= most_layers, key, fmt::format("over the limit of {}", most_layers));
  return depth;
}

Activation activation_of(const Settings& config, const char* key) {
  for (const auto& [name, activation] : activation_names) {
    if (name == config.text(key)) return activation;
  }
  config.reject(key, "which reel does not support");
}

std::string_view activation_name(Activation activation) {
  for (const auto& [name, known] : activation_names) {
    if (known == activation) return name;
  }
  reel::detail::refuse("there is no such activation");
}

std::optional<Dim> padding_row(const Settings& config, Dim vocab) {
  const nlohmann::json& id = config.at("pad_token_id");
  if (!id.is_number_integer() || id < -vocab || id >= vocab) return std::nullopt;
  return (id.get<Dim>() % vocab + vocab) % vocab;
}

nlohmann::json padding_id(std::optional<Dim> row) {
  return row ? nlohmann::json(*row) : nlohmann::json();
}

void add_layers(std::vector<StoredModule>& modules, const std::vector<StoredModule>& layer,
                std::string_view stored, std::string_view path, std::string_view order, Dim depth) {
  for (Dim index = 0; index < depth; ++index) {
    for (StoredModule module : layer) {
      module.name = fmt::format("{}.{}.{}", stored, index, module.name);
      for (std::string& part : module.parts) {
        const std::size_t sublayer = index * order.size() + order.find(part[0]);
        part.replace(0, 1, fmt::format("{}.layers.{}", path, sublayer));
      }
      modules.push_back(std::move(module));
    }
  }
}

}  // namespace reel::nn::detail
