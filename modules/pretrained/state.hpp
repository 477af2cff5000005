#pragma once

#include <set>

#include "pretrained/export.hpp"
#include "pretrained/weights.hpp"

// What a Pretrained holds.
namespace reel::nn {
namespace detail {

/// A skeleton with its weights, and the spec that it was built by.
struct BuiltModel {
  ModelSpec spec;
  Skeleton skeleton;
};

/// What became of the stored tensors.
struct LoadReport {
  DType stored_dtype = DType::f32;
  std::vector<std::string> new_parameters{};
  std::vector<std::string> unused_tensors{};
};

/// The folders whose tokenizer's files count.
inline ModelFolders for_tokenizer(ModelFolders folders, const PretrainedOptions& options) {
  if (options.rules.v1) folders.adapter.clear();
  return folders;
}

/// Every name of `parameters` by itself, so that a tie can come apart, with `newer` in their place.
inline NamedTensors with_replaced(const NamedTensors& parameters, NamedTensors newer) {
  for (NamedTensor entry : parameters) {
    entry.aliases.push_back(entry.name);
    for (const std::string& name : entry.aliases) {
      if (!newer.contains(name)) newer.add({name, entry.tensor});
    }
  }
  return newer;
}

inline bool has_adapters(const Module& model) {
  return !model.parameters().matching("*.lora.a").empty();
}

}  // namespace detail

struct Pretrained::State {
  /// For a model of one's own, which has no folder.
  static std::shared_ptr<State> of(const Module& model, const detail::SkeletonOptions& skeleton,
                                   const FamilyOptions& family);

  detail::ModelFolders folders() const {
    // Of several adapters, the newest with a tokenizer gives that.
    for (auto at = adapter_folders.rbegin(); at != adapter_folders.rend(); ++at) {
      if (Tokenizer::exists(*at)) return {folder, *at};
    }
    return {folder, adapter_folders.empty() ? "" : adapter_folders.back()};
  }

  /// The model without the weights that an adapter replaces whole.
  const detail::BuiltModel& base() const { return set_aside ? *set_aside : *current; }

  // These are in save.cpp.
  /// The folders that a save copies from. An adapter with nothing to copy may be gone by then.
  detail::ModelFolders export_source() const;
  detail::Export plan_model(const std::string& to,
                            const std::optional<Tokenizer>& tokenizer = {}) const;
  detail::Export plan_adapter(const std::string& to) const;
  /// `narrows_all` is false for a format that keeps vectors in f32.
  detail::SavedModel to_save(std::optional<DType> dtype, bool narrows_all) const;

  std::string folder;
  PretrainedOptions options;
  detail::LoadReport report;
  /// This is config.json again, if there is no generation_config.json.
  detail::Settings generation;
  /// The model keeps its address, even through an assignment, as callers refer to it.
  std::unique_ptr<detail::BuiltModel> current;
  /// The tensors that a save writes as they were read.
  NamedTensors idle{};
  /// The model as it was, while an adapter with whole weights is on a rebuilt one.
  std::optional<detail::BuiltModel> set_aside{};
  /// The folders of the loaded adapters that are in use or have been merged.
  std::vector<std::string> adapter_folders{};
  /// Those that had a tokenizer's files when they were loaded.
  std::set<std::string> folders_with_tokenizer_files{};
};

}  // namespace reel::nn
