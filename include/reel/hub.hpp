#pragma once

#include <functional>
#include <string>

#include "reel/error.hpp"
#include "reel/shape.hpp"

// Models by name, from the Hugging Face Hub. Link reel::hub: nothing else downloads.
namespace reel::hub {

struct Progress {
  /// Such as "model.safetensors".
  std::string file;
  /// This counts what an earlier, broken download had fetched.
  Dim bytes = 0;
  Dim total_bytes = 0;
};

struct Options {
  /// A branch, a tag or a commit. By default it is the name's own "@revision", or else "main".
  std::string revision{};
  /// Without the weights, only the settings and the tokenizer are fetched.
  bool weights = true;
  /// With an adapter, fetch the base model that it names too.
  bool base = true;
  /// Use the cache alone, as HF_HUB_OFFLINE=1 does.
  bool offline = false;
  /// Called on the caller's thread as a file downloads, and with all its bytes once it is verified.
  /// An exception from it stops the download, which a later call resumes.
  std::function<void(const Progress&)> progress{};
};

/// The local path of a model. A folder or a file that exists is returned as it is. A name, such as
/// "openai-community/gpt2", gives a folder in the cache that huggingface_hub uses too, after
/// fetching what that lacks of the files that reel reads.
/// If the hub cannot be reached, the cache serves. Throws if neither has the model.
std::string resolve(const std::string& model, const Options& options = {}, Where where = {});

}  // namespace reel::hub
