#include "pretrained/rope.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/require.hpp"

namespace reel::nn::detail {
namespace {

constexpr const char* original_length_key = "original_max_position_embeddings";

const char* rope_type_key(const Settings& rope) {
  return rope.has("rope_type") ? "rope_type" : "type";
}

double positive(const Settings& rope, const char* key, double fallback) {
  const double value = rope.number(key, fallback);
  rope.expect(value > 0, key, "which is not positive");
  return value;
}

std::vector<double> pair_factors(const Settings& rope, const char* key, Dim pairs) {
  const nlohmann::json& list = rope.at(key);
  const auto is_factor = [](const nlohmann::json& x) { return x.is_number() && x > 0; };
  rope.expect(list.is_array() && std::ssize(list) == pairs &&
                  std::all_of(list.begin(), list.end(), is_factor),
              key, fmt::format("which is not a list of {} positive numbers", pairs));
  return list.get<std::vector<double>>();
}

RotaryScaling llama3_scaling(const Settings& rope, Dim original_length) {
  rope.require_keys({"factor", "low_freq_factor", "high_freq_factor"});
  RotaryScaling scaling{.factor = positive(rope, "factor", 1),
                        .original_length = original_length,
                        .low_turns = rope.number("low_freq_factor", 0),
                        .high_turns = rope.number("high_freq_factor", 0)};
  rope.expect(scaling.low_turns < scaling.high_turns, "high_freq_factor",
              "which is not above low_freq_factor");
  return scaling;
}

RotaryScaling yarn_scaling(const Settings& rope, Dim original_length, double factor) {
  const auto gain = [&](const char* key) {
    return 1 + 0.1 * rope.number(key, 1) * std::log(std::max(factor, 1.0));
  };
  const double usual_gain = rope.is_on("mscale") && rope.is_on("mscale_all_dim")
                                ? gain("mscale") / gain("mscale_all_dim")
                                : 1 + 0.1 * std::log(std::max(factor, 1.0));
  RotaryScaling scaling{.factor = factor,
                        .original_length = original_length,
                        .low_turns = rope.is_on("beta_slow") ? rope.number("beta_slow", 0) : 1,
                        .high_turns = rope.is_on("beta_fast") ? rope.number("beta_fast", 0) : 32,
                        .rule = RotaryRule::yarn,
                        .attention_factor = positive(rope, "attention_factor", usual_gain),
                        .truncate = rope.flag("truncate", true)};
  rope.expect(scaling.low_turns < scaling.high_turns, "beta_fast", "which is not above beta_slow");
  return scaling;
}

RotaryScaling long_rope_scaling(const Settings& rope, Dim original_length, double factor,
                                Dim pairs) {
  const double usual_gain =
      std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(std::max<Dim>(original_length, 2)));
  return {.original_length = original_length,
          .rule = RotaryRule::long_rope,
          .attention_factor = positive(rope, "attention_factor", usual_gain),
          .short_factors = pair_factors(rope, "short_factor", pairs),
          .long_factors = pair_factors(rope, "long_factor", pairs)};
}

}  // namespace

Settings rope_settings(const Settings& config) {
  return config.object(config.is_on("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

std::string rope_type(const Settings& rope) { return rope.text(rope_type_key(rope), "default"); }

Rope read_rope(const Settings& config, const Settings& rope, const std::string& type, double base,
               Dim dims) {
  rope.expect_off({"full_attention", "sliding_attention"});
  const Dim length = config.size("max_position_embeddings", 1);
  const Dim original = config.size(original_length_key, rope.size(original_length_key, length));
  const double growth = static_cast<double>(length) / static_cast<double>(original);
  Rope result{.base = positive(rope, "rope_theta", base), .context_length = length};
  RotaryScaling& scaling = result.scaling;
  const auto extend = [&](Dim from) {
    const double extended = std::min(static_cast<double>(from) * scaling.factor, 0x1p31);
    result.context_length = std::max(length, static_cast<Dim>(extended));
  };

  if (type == "linear") {
    rope.require_keys({"factor"});
    scaling = {.factor = positive(rope, "factor", 1)};
    extend(original);
  } else if (type == "dynamic") {
    rope.require_keys({"factor"});
    scaling = {.factor = positive(rope, "factor", 1),
               .original_length = length,
               .rule = RotaryRule::dynamic};
    extend(length);
  } else if (type == "yarn") {
    scaling = yarn_scaling(rope, original, positive(rope, "factor", growth));
    extend(original);
  } else if (type == "llama3") {
    scaling = llama3_scaling(rope, original);
  } else if (type == "longrope") {
    scaling = long_rope_scaling(rope, original, positive(rope, "factor", growth), dims / 2);
  } else {
    rope.expect(type == "default", rope_type_key(rope),
                "and reel supports default, linear, dynamic, yarn, llama3 and longrope");
  }
  return result;
}

void use_rope(Architecture& architecture, const Rope& rope) {
  StackOptions& stack = architecture.language_model().decoder;
  stack.rotary_base = rope.base;
  stack.rotary_scaling = rope.scaling;
  architecture.context_length = rope.context_length;
}

nlohmann::json rope_scaling_json(const RotaryScaling& s) {
  if (s == RotaryScaling()) return nullptr;
  switch (s.rule) {
    case RotaryRule::linear:
      if (s.original_length == 0) return {{"rope_type", "linear"}, {"factor", s.factor}};
      return {{"rope_type", "llama3"},
              {"factor", s.factor},
              {original_length_key, s.original_length},
              {"low_freq_factor", s.low_turns},
              {"high_freq_factor", s.high_turns}};
    case RotaryRule::yarn:
      return {{"rope_type", "yarn"},
              {"factor", s.factor},
              {original_length_key, s.original_length},
              {"beta_slow", s.low_turns},
              {"beta_fast", s.high_turns},
              {"attention_factor", s.attention_factor},
              {"truncate", s.truncate}};
    case RotaryRule::dynamic: return {{"rope_type", "dynamic"}, {"factor", s.factor}};
    case RotaryRule::long_rope:
      return {{"rope_type", "longrope"},
              {original_length_key, s.original_length},
              {"attention_factor", s.attention_factor},
              {"short_factor", s.short_factors},
              {"long_factor", s.long_factors}};
  }
  return nullptr;
}

}  // namespace reel::nn::detail
