#pragma once

#include <map>
#include <optional>
#include <string>

#include "pretrained/spec.hpp"
#include "reel/io.hpp"

// Between a skeleton's parameters and the tensors that transformers stores.
namespace reel::nn::detail {

/// A model's safetensors files taken as one, or its GGUF file.
class StoredWeights {
 public:
  /// Reads the headers. Throws unless they hold just the tensors that `spec` calls for, so that no
  /// size in config.json is trusted any further than the files go. `spec` must outlive this.
  StoredWeights(const ModelSpec& spec, const std::string& folder, const LoadOptions& options);

  /// See PretrainedInfo::stored_dtype.
  DType dtype() const;

  /// The dtype in which each parameter is to be loaded.
  std::map<std::string, DType> dtypes_in_memory(const PretrainedOptions& options) const;

  /// The parameters of a new head that the files do not give.
  std::vector<std::string> lacking() const;
  /// The tensors of other heads, as the files spell them.
  std::vector<std::string> unused() const;
  /// The tensors that are `ModelSpec::is_idle`, for a save to write again.
  NamedTensors read_idle() const;

  /// Throws if both names of a tied weight are stored, with different values.
  void check_ties() const;

  /// The values of one parameter, or an undefined tensor if the model has no such parameter. A
  /// conversion holds only a few rows at a time.
  Tensor fetch(const std::string& parameter, const TensorOptions& options) const;

 private:
  struct Place {
    TensorFile file;
    /// The same file, if mapping was asked for.
    std::optional<TensorFile> mapped;
    /// The tensor's name as the file spells it.
    std::string name;
  };

  /// `prefix` goes before its tensors' names.
  void add_file(const std::string& path, const std::string& prefix, const LoadOptions& options);
  /// Whether the file has [in, out]. A quantized weight's blocks must lie along `in`.
  bool is_stored_transposed(const StoredWeight& weight, const Place& place) const;
  void set_aside_other_heads();
  void check_shapes() const;

  const ModelSpec& spec_;
  std::string folder_;
  std::map<std::string, Place> places_;
  std::map<std::string, Place> unused_;
  std::vector<Place> table_copies_;
  std::map<std::string, std::pair<const StoredWeight*, const WeightPart*>> parameters_;
};

/// Whether two floating tensors have one shape, and the same values in the narrower dtype.
bool same_values(const Tensor& a, const Tensor& b);

/// A model on its way into files.
struct SavedModel {
  Tensor values_of(const StoredWeight& weight) const {
    return weight.stacked(parameters, dtypes.at(weight.parts[0].name));
  }

  ModelSpec spec;
  /// That of whatever is not narrowed further.
  DType dtype;
  std::map<std::string, DType> dtypes{};
  NamedTensors parameters{};
};

/// What to save for transformers. Most are views of the parameters.
NamedTensors as_stored(const SavedModel& model);

}  // namespace reel::nn::detail
