#pragma once

#include <map>
#include <string>

#include "pretrained/folder.hpp"
#include "reel/io.hpp"

// Between a LanguageModel's parameters and the tensors that transformers stores.
namespace reel::nn::detail {

/// A model's safetensors files, taken as one.
class StoredWeights {
 public:
  /// Reads the headers. Throws unless they hold just the tensors that the settings call for, so
  /// that no size in config.json is trusted any further than the files go.
  StoredWeights(const ModelFolder& source, const std::string& folder);

  /// Holds only a few rows of one tensor at a time.
  void copy_into(const NamedTensors& parameters) const;

 private:
  struct Place {
    TensorFile file;
    /// As the file spells it.
    std::string name;
  };

  void check_shapes() const;

  const ModelFolder& source_;
  std::string folder_;
  std::map<std::string, Place> places_;
};

/// What to save for transformers. Most are views of the parameters.
NamedTensors as_stored(const ModelFolder& source, const NamedTensors& parameters, DType dtype);

}  // namespace reel::nn::detail
