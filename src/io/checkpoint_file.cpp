#include "io/checkpoint_file.hpp"

#include "core/require.hpp"
#include "io/files.hpp"
#include "io/header.hpp"
#include "reel/optim/optimizer.hpp"

namespace reel::detail {
namespace {

// The checksum leaves out metadata under "reel.", so none of these keys starts with that.
constexpr const char* format_key = "checkpoint.format";
constexpr const char* step_key = "checkpoint.step";
constexpr std::string_view identity_prefix = "identity.";
constexpr std::string_view value_prefix = "value.";
constexpr const char* format_version = "1";

constexpr std::string_view optimizer_prefix = "reel.optimizer.";
constexpr std::string_view user_prefix = "reel.user.";

void add_under(std::string_view prefix, const Metadata& items, Metadata& all) {
  for (const auto& [key, value] : items) all.emplace(std::string(prefix) + key, value);
}

Metadata found_under(std::string_view prefix, const Metadata& all) {
  Metadata items;
  for (const auto& [key, value] : all) {
    if (key.starts_with(prefix)) items.emplace(key.substr(prefix.size()), value);
  }
  return items;
}

/// A newer file's checksum cannot be tested. It raises both versions, as no flipped bit does.
bool has_other_formats(const Metadata& metadata) {
  const auto differs = [&](const char* key, const std::string& ours) {
    return metadata.contains(key) && metadata.at(key) != ours;
  };
  return differs(file_version_key, std::to_string(file_version)) &&
         differs(format_key, format_version);
}

}  // namespace

void require_optimizers(const NamedTensors& saved, const TrainingState& state) {
  const std::string next = fmt::format("{}{}.", optimizer_prefix, state.optimizers.size());
  for (const NamedTensor& entry : saved) {
    require(
        !entry.name.starts_with(next),
        "the checkpoint holds more optimizers than the {} given; `load` reads the weights alone",
        state.optimizers.size());
  }
  for (const NamedTensor& entry : tensors_of(state)) {
    if (!entry.name.starts_with(optimizer_prefix) || !saved.contains(entry.name)) continue;
    const DType theirs = saved.at(entry.name).dtype();
    const DType ours = entry.tensor.dtype();
    require(theirs == ours || (is_floating(theirs) && is_floating(ours)) ||
                !entry.name.ends_with(".mean"),
            "the checkpoint has AdamW's state in {} bits, and this run in {}; resume with the "
            "state that it was saved with",
            8 * size_of(theirs), 8 * size_of(ours));
  }
}

NamedTensors tensors_of(const TrainingState& state) {
  for (const NamedTensor& entry : state.model) {
    require(!entry.name.starts_with(reserved_prefix), "the name '{}' is reserved for reel",
            entry.name);
  }
  NamedTensors tensors = state.model;
  for (std::size_t i = 0; i < state.optimizers.size(); ++i) {
    require(state.optimizers[i] != nullptr, "optimizer {} is null", i);
    tensors.add_all(state.optimizers[i]->state(), fmt::format("{}{}.", optimizer_prefix, i));
  }
  return tensors;
}

void write_checkpoint(const std::string& path, const NamedTensors& state,
                      const RunPosition& position, const Metadata& identity) {
  NamedTensors tensors = state;
  tensors.add_all(position.tensors, user_prefix);
  Metadata metadata{{format_key, format_version}, {step_key, std::to_string(position.step)}};
  add_under(identity_prefix, identity, metadata);
  add_under(value_prefix, position.values, metadata);
  save(tensors, path, {.metadata = metadata});
}

CheckpointFile read_checkpoint(const std::string& path, Dim step) {
  Metadata metadata;
  NamedTensors tensors;
  try {
    metadata = read_header(InputFile(path)).metadata;
    tensors = load(path);
    require(metadata.contains(checksum_key), "'{}' is damaged: it has no checksum", path);
    require(metadata.contains(format_key), "'{}' is not a checkpoint", path);
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    if (has_other_formats(metadata)) throw;
    return {.damage = error.reason()};
  }
  require(metadata[format_key] == format_version,
          "'{}' has checkpoint format {}, and this reel reads format {}; use a newer reel", path,
          metadata[format_key], format_version);
  require(metadata[step_key] == std::to_string(step), "'{}' holds step {}; was it renamed?", path,
          metadata[step_key]);

  CheckpointFile file{.position = {step, found_under(value_prefix, metadata)},
                      .identity = found_under(identity_prefix, metadata)};
  for (const NamedTensor& entry : tensors) {
    if (entry.name.starts_with(user_prefix)) {
      file.position.tensors.add({entry.name.substr(user_prefix.size()), entry.tensor});
    } else {
      file.state.add(entry);
    }
  }
  return file;
}

}  // namespace reel::detail
