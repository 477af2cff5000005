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

constexpr std::string_view reserved_prefix = "reel.";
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

}  // namespace

NamedTensors tensors_of(const TrainingState& state) {
  for (const NamedTensor& entry : state.model) {
    require(!entry.name.starts_with(reserved_prefix), "the name '{}' is reserved for reel",
            entry.name);
  }
  NamedTensors tensors = state.model;
  for (std::size_t i = 0; i < state.optimizers.size(); ++i) {
    require(state.optimizers[i] != nullptr, "optimizer {} is null", i);
    tensors.add_all(state.optimizers[i]->state(), fmt::format("reel.optimizer.{}.", i));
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
    require(metadata.contains("reel.crc32"), "'{}' is damaged: it has no checksum", path);
    tensors = load(path);
    require(metadata.contains(format_key), "'{}' is not a checkpoint", path);
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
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
