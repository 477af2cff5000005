#include "char_model.hpp"

#include <filesystem>
#include <numeric>

#include "common/fields.hpp"

namespace example {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Settings, dim, depth, heads, context, rotary, rms_norm, qk_norm,
                                   squared_relu)

namespace {

using nlohmann::json;

nn::LanguageModelOptions network_options(const Settings& settings, Dim vocab) {
  using reel::Activation;
  return {
      .vocab = vocab,
      .max_length = settings.rotary ? 0 : settings.context,
      .decoder = {.dim = settings.dim,
                  .depth = settings.depth,
                  .heads = settings.heads,
                  .qk_norm = settings.qk_norm,
                  .positions = settings.rotary ? nn::Positions::rotary : nn::Positions::none,
                  .activation = settings.squared_relu ? Activation::relu_squared : Activation::gelu,
                  .ff_bias = false,
                  .norm = settings.rms_norm ? nn::Norm::rms : nn::Norm::layer,
                  .norm_bias = false}};
}

std::string joined(const std::vector<std::string>& parts) {
  return std::accumulate(parts.begin(), parts.end(), std::string());
}

Settings load_settings(const std::string& path) {
  const auto settings =
      from_fields<Settings>(json::parse(reel::load_metadata(path)["settings"], nullptr, false));
  if (!settings)
    reel::fail(
        fmt::format("{} does not hold the settings that `language_model train` saves", path));
  return *settings;
}

/// No size is used to build a model until the file's own tensors bear it out.
void check_sizes(const Settings& settings, const reel::NamedTensors& weights,
                 const std::string& path) {
  const auto has_size = [&](const char* name, Dim axis, Dim size) {
    return weights.contains(name) && weights.at(name).rank() == 2 &&
           weights.at(name).size(axis) == size;
  };
  const auto dim = static_cast<double>(settings.dim);
  if (!has_size("tokens.weight", 1, settings.dim) || settings.depth > weights.size() ||
      static_cast<double>(settings.depth) * dim * dim > static_cast<double>(weights.numel()) ||
      settings.context < 1 ||
      !(settings.rotary || has_size("positions.weight", 0, settings.context))) {
    reel::fail(fmt::format("the settings in {} do not fit its tensors", path));
  }
}

Vocabulary load_vocabulary(const std::string& path) {
  try {
    const auto listed = json::parse(reel::read_text(path)).get<std::vector<std::string>>();
    Vocabulary vocabulary(joined(listed));
    if (vocabulary.characters() == listed) return vocabulary;
  } catch (const json::exception&) {
    reel::fail(fmt::format("{} is not a JSON list of characters", path));
  }
  reel::fail(fmt::format("{} must list single characters, once each and in Unicode's order", path));
}

}  // namespace

CharModel::CharModel(const Settings& chosen, Vocabulary characters, Dim seed)
    : settings(chosen),
      vocabulary(std::move(characters)),
      network(nn::Scope::root({.seed = seed}), network_options(settings, vocabulary.size())) {}

void save_model(const CharModel& model, const std::string& folder) {
  reel::save(model.network.state(), folder + "/" + weights_file,
             {.metadata = {{"settings", json(model.settings).dump()}}});
  reel::write_file(folder + "/" + vocabulary_file,
                   json(model.vocabulary.characters()).dump() + "\n");
}

CharModel load_model(const std::string& folder) {
  const std::string weights = folder + "/" + weights_file;
  if (!std::filesystem::exists(weights)) {
    reel::fail(fmt::format(
        "there is no {}: give --model the folder that `language_model train` wrote", weights));
  }
  const Settings settings = load_settings(weights);
  const reel::NamedTensors tensors = reel::load(weights);
  check_sizes(settings, tensors, weights);
  CharModel model(settings, load_vocabulary(folder + "/" + vocabulary_file));
  assign(model.network.state(), tensors);
  return model;
}

}  // namespace example
