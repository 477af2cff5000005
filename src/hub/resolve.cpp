#include "core/require.hpp"
#include "hub/files.hpp"
#include "hub/remote.hpp"
#include "reel/hub.hpp"

namespace reel::hub {

using namespace reel::detail;

namespace {

struct Snapshot {
  std::string folder;
  GatheredFiles files;
  /// The cache knows of each file that was looked for whether the commit has it.
  bool is_settled = true;
};

Snapshot look_in_cache(const ModelName& name, const ModelCache& cache, bool weights) {
  const std::optional<std::string> commit = cache.commit_of(name.revision);
  if (!commit) return {"", {"copy of it", std::nullopt}, false};
  Snapshot snapshot{cache.snapshot(*commit), {}};
  snapshot.files = gather_files(snapshot.folder, weights, [&](const std::string& file) {
    if (cache.has(*commit, file)) return true;
    if (!cache.is_known_absent(*commit, file)) snapshot.is_settled = false;
    return false;
  });
  return snapshot;
}

Snapshot find_snapshot(const ModelName& name, const Options& options) {
  const std::string root = hub_cache_folder();
  const ModelCache cache(root, name.repository);
  if (options.offline || is_hub_offline()) {
    Snapshot cached = look_in_cache(name, cache, options.weights);
    require(cached.files.missing.empty(),
            "'{}' is no folder or file here, the hub is set to offline, and its cache in '{}' has "
            "no {}",
            name.shown(), root, cached.files.missing);
    return cached;
  }
  // A commit never changes, so the hub could add nothing.
  if (is_commit(name.revision)) {
    Snapshot cached = look_in_cache(name, cache, options.weights);
    if (cached.is_settled && cached.files.missing.empty()) return cached;
  }

  RemoteModel remote(name, cache, options);
  std::string commit;
  try {
    commit = remote.find_commit();
  } catch (const Error&) {
    Snapshot cached = look_in_cache(name, cache, options.weights);
    if (remote.lacks_revision() || !cached.files.missing.empty()) throw;
    return cached;
  }
  Snapshot snapshot{cache.snapshot(commit), {}};
  snapshot.files = gather_files(snapshot.folder, options.weights,
                                [&](const std::string& file) { return remote.fetch(file); });
  require(snapshot.files.missing.empty(), "'{}' on the hub has no {}", name.shown(),
          snapshot.files.missing);
  // The revision moves only now, so a broken update leaves the earlier commit in use. Nor does it
  // leave a commit with weights for one without.
  if (options.weights || !look_in_cache(name, cache, true).files.missing.empty()) {
    cache.set_commit(name.revision, commit);
  }
  return snapshot;
}

}  // namespace

std::string resolve(const std::string& model, const Options& options, Where where) {
  const Frame frame("hub::resolve", where);
  // A path that cannot be looked at is its reader's to report, and is not sent to the hub.
  std::error_code error;
  if (std::filesystem::symlink_status(model, error).type() !=
      std::filesystem::file_type::not_found) {
    return model;
  }
  const std::optional<ModelName> name = parse_model_name(model, options.revision);
  if (!name) refuse("'{}' is no folder or file here, nor a model's name such as owner/name", model);
  const Snapshot snapshot = find_snapshot(*name, options);
  if (options.base && snapshot.files.base) find_snapshot(*snapshot.files.base, options);
  return snapshot.folder;
}

}  // namespace reel::hub
