#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pretrained/family.hpp"
#include "pretrained/name_pattern.hpp"

namespace reel::nn::detail {

/// What adapter_config.json says about each module, which goes by its name in transformers.
class PeftConfig {
 public:
  /// Throws, naming it, on a setting that reel cannot follow.
  explicit PeftConfig(const std::string& path);

  const Settings& settings() const { return settings_; }

  /// Whether the module takes a LoRA adapter.
  bool targets(const std::string& module) const;
  /// Whether the module is among modules_to_save, or lies within one of them.
  bool saves(const std::string& module) const;
  Dim rank(const std::string& module) const;
  double scale(const std::string& module) const;
  /// The rows of the module's table that are trained by themselves.
  std::vector<Dim> trainable_tokens(const std::string& module) const;

 private:
  /// The exceptions to `r` or to `lora_alpha`, of which the first that matches counts.
  using Exceptions = std::vector<std::pair<NamePattern, double>>;

  Exceptions exceptions(const char* key) const;

  Settings settings_;
  Exceptions ranks_;
  Exceptions alphas_;
};

}  // namespace reel::nn::detail
