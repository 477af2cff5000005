#pragma once

#include "pretrained/folders.hpp"

// The tiny encoders that tests/reference/write_encoders.py wrote.
namespace reel::test {

inline const std::vector<std::string> encoder_labels{"no", "perhaps", "sí"};

inline Tensor expected_of_encoder(const std::string& name) {
  return TensorFile(reference("encoders.safetensors")).read(name);
}

/// The sequences that the references were computed on.
inline nn::PackedTokens reference_tokens(const nn::TextEncoder& model) {
  nn::PackedTokens tokens;
  for (const std::vector<Dim>& ids :
       {std::vector<Dim>{2, 9, 4, 15, 7, 7, 5, 12, 8, 6, 11, 14, 4, 13, 10, 9, 5, 6, 3},
        {2},
        {2, 8, 1, 0, 5, 3}}) {
    std::vector<Dim> types(ids.size());
    for (std::size_t i = 3; i < ids.size() && model.options().token_types > 1; ++i) types[i] = 1;
    tokens.add(ids, types);
  }
  return tokens;
}

inline Tensor outputs_of(const nn::Pretrained& loaded) {
  const NoGrad no_grad;
  const auto& model = loaded.model<nn::TextEncoder>();
  return cast(model(reference_tokens(model), nn::Pass::inference()), DType::f32);
}

/// A family's folder, with the head of a task beside that of its masked language model.
struct EncoderCopy : Copy {
  EncoderCopy(const std::string& family, const std::string& task) : Copy(family) {
    const std::string name = family + "/" + task;
    patch("config.json", load_metadata(reference("encoders.safetensors")).at(name));
    const TensorFile cases(reference("encoders.safetensors"));
    const std::string prefix = name + "/new/";
    NamedTensors added;
    for (const auto& entry : cases.shapes()) {
      if (!entry.first.starts_with(prefix)) continue;
      added.add({entry.first.substr(prefix.size()), cases.read(entry.first)});
    }
    rewrite("model.safetensors", added);
  }
};

}  // namespace reel::test
