#pragma once

#include <string>
#include <vector>

#include "layers/weight_mix.hpp"
#include "pretrained/folder.hpp"
#include "pretrained/sentence_folder.hpp"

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
  /// The bias_alias of its module.
  std::string alias{};

  bool is_linear() const { return shape.size() == 2 && layout != WeightLayout::table; }
  bool is_in_subfolder() const { return name.find('/') != std::string::npos; }
  /// The elements for each output.
  Dim row_length() const { return shape.numel() / parts.back().stop; }
  /// The skeleton's parameters as one tensor in `dtype`, laid out as reel has them.
  Tensor stacked(const NamedTensors& parameters, DType dtype) const;
  /// Joins them into this weight, which is f32 if one is quantized. It may be a view.
  Tensor joined(const NamedTensors& parameters) const;
  /// The view of this weight's `values` that is one of its parts, laid out as reel has it.
  Tensor part_of(const Tensor& values, const WeightPart& part) const;
};

/// All that a folder's settings say about a model. Making one takes no memory for weights.
struct ModelSpec {
  /// `v1_rules` is as in ReadingRules.
  ModelSpec(const Settings& config, bool v1_rules, SentenceFolder sentence = {});
  /// The model in these folders, with the head that the options ask for.
  static ModelSpec read(const ModelFolders& folders, const PretrainedOptions& options);

  /// The same model with another vocabulary or tying, as an adapter may ask for.
  ModelSpec with_table(Dim vocab, bool tie) const;

  /// A stored name as the model spells it: with the backbone's name just where it belongs, and with
  /// weight and bias for a LayerNorm's gamma and beta.
  std::string full_name(const std::string& name) const;
  /// The weight under the names that transformers 5 gives it once it is loaded.
  StoredWeight as_loaded(StoredWeight weight) const;
  bool has_tokens() const;
  /// Only if it `has_tokens`.
  const StoredWeight& token_table() const;
  Dim vocab() const { return has_tokens() ? token_table().shape[0] : 0; }
  bool is_tied() const;
  /// The skeleton's matrices, with a tied one listed once.
  std::vector<LayerWeight> layer_weights() const;
  /// Whether a tensor of this full name belongs to any of the family's heads.
  bool is_of_a_head(const std::string& name) const;
  /// Whether the tensor is Architecture::idle, or of the pooler that transformers' bare models
  /// have.
  bool is_idle(const std::string& name) const;

  /// The config as the file has it, but for the head.
  Settings config;
  bool v1_rules;
  SentenceFolder sentence;
  /// The head is not the one that the files were saved with.
  bool has_new_head = false;
  /// The weights have GGUF's names and layouts, and the config was made from its keys.
  bool is_gguf = false;
  std::string family;
  /// Its skeleton has every default filled in.
  Architecture architecture;
  /// The config's own end tokens, or else the family's.
  std::vector<Dim> end_tokens;
  std::vector<StoredWeight> weights;
};

}  // namespace reel::nn::detail
