#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "io/folders.hpp"
#include "pretrained/spec.hpp"
#include "reel/io.hpp"
#include "text/files/chat_templates.hpp"

// Saving into a folder that may have been used before.
namespace reel::nn::detail {

/// PyTorch's name for a dtype that a model may be saved in, and null for any other.
const char* torch_name(DType dtype);

/// The text of config.json for weights of this dtype.
std::string exported_config(const Settings& source, DType dtype);

/// Whether the folder has any file of a tokenizer, if only a chat template.
bool has_tokenizer_files(const std::string& folder);

/// The adapter's, or else the model's.
reel::detail::ChatTemplates chat_templates_in(const ModelFolders& source);

/// One save of a model or an adapter. Making it decides which files are replaced and removed, and
/// throws if one of them is not the old model's or adapter's. Only `commit` changes the folder.
/// The source has an adapter only if that came with a tokenizer's files, and no model if it is
/// the user's own.
class Export {
 public:
  /// The tokenizer, generation_config.json and the Python files that the settings name go along.
  /// A given tokenizer takes the place of the source's.
  static Export of_model(const std::string& folder, const ModelFolders& source,
                         const ModelSpec& spec, const std::optional<Tokenizer>& tokenizer);
  /// The tokenizer is written too if the source has an adapter, if the old one in `folder` had its
  /// own, or if the model has files of sentence-transformers, which looks for it beside them.
  static Export of_adapter(const std::string& folder, const ModelFolders& source,
                           const ModelSpec& spec);

  /// The files that are there now, and would be replaced or removed.
  std::vector<std::string> displaced() const { return {displaced_.begin(), displaced_.end()}; }

  /// A weight named "<subfolder>/<name>" goes into that subfolder.
  void commit(const NamedTensors& weights, const std::string& settings, Metadata metadata = {});

 private:
  Export(const std::string& folder, ModelFolders source, const char* weights_name,
         const char* settings_name);

  /// Plans the files of the model's Architecture.
  void add_own_files(const ModelSpec& spec);
  void displace(const std::vector<std::string>& names);
  /// Throws if one of these is there, unless it is what would be written, or is the source's
  /// tokenizer as `Tokenizer::save` writes it.
  void require_free(const std::vector<std::string>& names) const;

  std::string folder_;
  ModelFolders source_;
  const char* weights_name_;
  const char* settings_name_;
  std::unique_ptr<reel::detail::FolderUpdate> update_;
  /// The contents of the small files to write, by name.
  std::map<std::string, std::string> files_;
  std::set<std::string> displaced_;
};

}  // namespace reel::nn::detail
