// Each family writes the nearest config that it can, and reads that back. It fits if what comes
// back has the model's traits, so no writer has to know what its family lacks.
#include "pretrained/fitting.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "layers/checks.hpp"
#include "pretrained/heads.hpp"
#include "pretrained/traits.hpp"

namespace reel::nn::detail {
namespace {

struct FamilyFit {
  std::pair<std::size_t, Dim> distance() const {
    return {spec ? needs.size() : std::numeric_limits<std::size_t>::max(), added_biases};
  }

  std::string_view family;
  /// There is none if the family cannot even state the model's sizes. `needs` then says why.
  std::optional<ModelSpec> spec{};
  /// What would have to change in the model.
  std::vector<std::string> needs{};
  Dim added_biases = 0;
};

/// Going through text gives the very settings that a load of the saved file will.
Settings config_for(const Family& family, nlohmann::json json, const FamilyOptions& options) {
  const std::vector<Dim>& ends = options.end_tokens;
  json["model_type"] = family.model_type;
  // An absent id would be that of the family's own vocabulary.
  json["bos_token_id"] = json["eos_token_id"] = nullptr;
  if (!ends.empty()) json["eos_token_id"] = ends;
  if (ends.size() == 1) json["eos_token_id"] = ends[0];
  return Settings::of(nlohmann::json::parse(json.dump()), config_file);
}

ModelSpec spec_for(const Family& /*family*/, const Settings& config,
                   const LanguageModelOptions& /*model*/, Dim /*length*/) {
  return {config, false};
}

ModelSpec spec_for(const Family& family, const Settings& config, const TextEncoderOptions& model,
                   Dim length) {
  return {with_head(config, family, model.head), false,
          model.head.task == Task::embed
              ? make_sentence_folder(model.head_layers, model.encoder.dim, length)
              : SentenceFolder()};
}

void compare_traits(const std::vector<Trait>& own, FamilyFit& fit) {
  for (const Trait& theirs : traits_of(fit.spec->architecture.skeleton)) {
    const auto ours = std::ranges::find(own, theirs.option, &Trait::option);
    if (ours == own.end() || ours->value == theirs.value) continue;
    if (ours->lacks_bias) {
      ++fit.added_biases;
    } else {
      fit.needs.push_back(
          fmt::format("{} = {:.200} (not {:.200})", theirs.option, theirs.value, ours->value));
    }
  }
}

template <class Options>
std::vector<FamilyFit> fits_of(const Options& model, const FamilyOptions& options) {
  for (const Dim token : options.end_tokens) {
    require(token >= 0 && token < model.vocab, "the end token {} is not among the model's {}",
            token, model.vocab);
  }
  const Dim length = model.max_length > 0 ? model.max_length : options.context_length;
  const std::vector<Trait> own = traits_of(model);
  std::vector<std::string_view> known;
  std::vector<FamilyFit> fits;
  for (const Family* family : all_families()) {
    const auto* write = std::get_if<ConfigWriter<Options>>(&family->write);
    if (write == nullptr) continue;
    known.push_back(family->model_type);
    if (!options.family.empty() && options.family != family->model_type) continue;
    FamilyFit& fit = fits.emplace_back(FamilyFit{family->model_type});
    try {
      const Settings config = config_for(*family, (*write)(model, length), options);
      fit.spec = spec_for(*family, config, model, length);
      compare_traits(own, fit);
    } catch (const Error& error) {
      fit.needs = {error.reason()};
    }
  }
  require(!fits.empty(), "the families of such a model are {}, and not '{}'",
          fmt::to_string(fmt::join(known, ", ")), options.family);
  return fits;
}

}  // namespace

ModelSpec fitting_spec(const SkeletonOptions& skeleton, const FamilyOptions& options) {
  require_positive({{"context_length", options.context_length}});
  const auto* decoder = std::get_if<LanguageModelOptions>(&skeleton);
  const std::vector<FamilyFit> fits =
      decoder != nullptr ? fits_of(*decoder, options)
                         : fits_of(std::get<TextEncoderOptions>(skeleton), options);
  const FamilyFit& nearest = *std::ranges::min_element(fits, {}, &FamilyFit::distance);
  if (nearest.needs.empty()) return *nearest.spec;
  refuse("the model {} {}{} {}",
         options.family.empty() ? "fits no family; the nearest is" : "does not fit", nearest.family,
         nearest.spec ? ", which needs" : ":", fmt::to_string(fmt::join(nearest.needs, ", ")));
}

}  // namespace reel::nn::detail
