#pragma once

#include <string>
#include <vector>

#include "pretrained/family.hpp"

namespace reel::nn::detail {

/// A parameter of the skeleton, which is a range of the outputs of a stored weight.
struct WeightPart {
  std::string name;
  Dim start = 0;
  Dim stop = 0;
};

/// A weight or a bias, as transformers stores it.
struct StoredWeight {
  std::string name;
  std::string module;
  WeightLayout layout = WeightLayout::plain;
  Shape shape{};
  std::vector<WeightPart> parts{};
  /// The earlier weight that this one is tied to, if any.
  std::string tied_to{};

  bool is_linear() const { return shape.size() == 2 && layout != WeightLayout::table; }
  /// Joins the skeleton's parameters into this weight. The result is a view if there is one part.
  Tensor joined(const NamedTensors& parameters) const;
  /// The view of this weight's `values` that is one of its parts, laid out as reel has it.
  Tensor part_of(const Tensor& values, const WeightPart& part) const;
};

/// All that a config.json says about a model. Making one takes no memory for weights.
struct ModelSpec {
  /// `v1_rules` is as in PretrainedOptions.
  ModelSpec(const Settings& config, bool v1_rules);

  /// The same model with another vocabulary or tying, as an adapter may ask for.
  ModelSpec with_table(Dim vocab, bool tie) const;

  /// Adds the backbone's name to one that lacks it and is not a head's.
  std::string full_name(const std::string& name) const;
  const StoredWeight& token_table() const;

  /// The config as the file has it.
  Settings config;
  bool v1_rules;
  std::string family;
  /// Its skeleton has every default filled in.
  Architecture architecture;
  /// The config's own end tokens, or else the family's.
  std::vector<Dim> end_tokens;
  std::vector<StoredWeight> weights;
};

}  // namespace reel::nn::detail
