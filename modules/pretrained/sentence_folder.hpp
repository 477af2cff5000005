#pragma once

#include <map>
#include <string>
#include <vector>

#include "pretrained/family.hpp"

// The files that sentence-transformers keeps beside a model of transformers.
namespace reel::nn::detail {

inline constexpr const char* modules_file = "modules.json";

struct SentenceFolder {
  /// Whether the folder's modules turn the model's output into an embedding.
  bool embeds() const { return !layers.pooling.empty(); }

  std::string folder{};
  HeadOptions layers{};
  /// The subfolder of each dense layer.
  std::vector<std::string> dense_folders{};
  /// Its max_length is 0 if no file states one.
  TextSettings text{};
  /// A cross-encoder's activation, by PyTorch's name, if the folder gives it.
  std::optional<Activation> score_activation{};
  /// The contents of the small files, by name.
  std::map<std::string, std::string> files{};
};

/// Reads whichever of the files `folder` has. Throws on a module or setting that reel lacks.
SentenceFolder read_sentence_folder(const std::string& folder);

/// The folder that would have these layers, which are resolved, on hidden states of width `dim`.
/// Throws if it cannot have them.
SentenceFolder make_sentence_folder(const HeadOptions& layers, Dim dim, Dim max_length);

/// Gives an encoder its text settings, and its layers and files too if its task is theirs.
void use_sentence_folder(Architecture& architecture, const SentenceFolder& sentence,
                         const Settings& config);

/// The names of all such files in `folder`, as far as its modules.json can be read.
std::vector<std::string> sentence_file_names(const std::string& folder);

}  // namespace reel::nn::detail
