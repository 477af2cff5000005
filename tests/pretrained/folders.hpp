#pragma once

#include "io/scratch.hpp"

namespace reel::test {

/// A file or folder that tests/reference/write_pretrained.py wrote.
inline std::string reference(const std::string& name) {
  return REEL_SOURCE_DIR "/tests/reference/pretrained/" + name;
}

/// The logits that transformers or PEFT gave for a folder, or the "ids" that they were given.
inline Tensor expected(const std::string& name) {
  return load(reference("logits.safetensors")).at(name);
}

/// What tests/reference/write_pretrained_cases.py stored under this name.
inline Tensor expected_case(const std::string& name) {
  return TensorFile(reference("cases.safetensors")).read(name);
}

inline Tensor logits_of(const nn::LanguageModel& model) {
  const NoGrad no_grad;
  return cast(model(expected("ids"), nn::Pass::inference()), DType::f32);
}

/// A copy of a reference folder, to be spoilt.
struct Copy : Scratch {
  explicit Copy(const std::string& name) { std::filesystem::copy(reference(name), folder); }

  std::string file(const std::string& name) const { return folder + "/" + name; }

  /// Copies in the files of another reference folder.
  void add(const std::string& name) const {
    std::filesystem::copy(reference(name), folder,
                          std::filesystem::copy_options::overwrite_existing |
                              std::filesystem::copy_options::recursive);
  }

  /// Adds the keys of a JSON object to a file's, and removes those that are null in it.
  void patch(const std::string& name, const std::string& changes) const;

  /// Adds tensors to a file's or replaces them, and removes those that `pattern` matches.
  void rewrite(const std::string& name, NamedTensors added, const std::string& pattern = "") const;
};

}  // namespace reel::test
