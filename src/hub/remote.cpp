#include "hub/remote.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "core/require.hpp"
#include "io/json.hpp"

namespace reel::detail {
namespace {

/// How often in a row a request may bring nothing new.
constexpr int most_tries = 4;

/// Waits 0, 0.25 and then 1 second.
void wait_to_retry(int failures) {
  std::this_thread::sleep_for(std::chrono::milliseconds(250) * (failures - 1) * (failures - 1));
}

}  // namespace

RemoteModel::RemoteModel(const ModelName& name, const ModelCache& cache,
                         const hub::Options& options)
    : name_(name), cache_(cache), options_(options), client_(HubAccess::from_environment()) {}

std::string RemoteModel::path_of(const std::string& revision, const std::string& file) const {
  std::string path = fmt::format("/{}/resolve/{}", name_.repository, url_escaped(revision));
  for (const auto& part : std::filesystem::path(file)) path += "/" + url_escaped(part);
  return path;
}

const std::string& RemoteModel::find_commit() {
  for (const char* file :
       {"config.json", "adapter_config.json", "tokenizer_config.json", "tokenizer.json"}) {
    const std::optional<RemoteFile> remote = describe(name_.revision, file);
    if (!remote) continue;
    require(!is_commit(name_.revision) || remote->commit == name_.revision,
            "the hub answers for '{}' with another commit, {}", name_.shown(), remote->commit);
    return commit_ = remote->commit;
  }
  refuse(
      "'{}' is no folder or file here, and {} has no model of that name with a config.json, an "
      "adapter or a tokenizer",
      name_.shown(), client_.origin());
}

std::optional<RemoteFile> RemoteModel::describe(const std::string& revision,
                                                const std::string& file) {
  // A user whose cache has the model should not wait for a hub that is down.
  const bool has_fallback = commit_.empty() && cache_.commit_of(name_.revision);
  for (int tries = 1;; ++tries) {
    RemoteFile remote;
    const HttpResponse response = client_.describe(path_of(revision, file), remote);
    if (response.status == 200 || response.is_redirect()) {
      remote.check(file);
      return remote;
    }
    const std::string code = response.header("x-error-code");
    if (response.status == 404 && (code.empty() || code == "EntryNotFound")) return std::nullopt;
    lacks_revision_ = code == "RevisionNotFound";
    if (!response.is_transient() || has_fallback || tries == most_tries) {
      refuse_response(response, file);
    }
    wait_to_retry(tries);
  }
}

bool RemoteModel::fetch(const std::string& file) {
  if (cache_.has(commit_, file)) return true;
  if (cache_.is_known_absent(commit_, file)) return false;
  const std::optional<RemoteFile> remote = describe(commit_, file);
  if (!remote) {
    cache_.mark_absent(commit_, file);
    return false;
  }
  const auto size = static_cast<std::uintmax_t>(remote->size.value_or(0));
  require(file.ends_with(".safetensors") || size <= largest_json_bytes,
          "{} of '{}' is over the limit of {} bytes", file, name_.shown(), largest_json_bytes);
  const Stream lock = cache_.lock(remote->etag);
  if (cache_.has(commit_, file)) return true;
  std::error_code absent;
  const bool is_new = std::filesystem::file_size(cache_.blob(remote->etag), absent) != size;
  if (is_new) download(file, *remote);
  cache_.link(commit_, file, remote->etag, is_new);
  return true;
}

void RemoteModel::download(const std::string& file, const RemoteFile& remote) {
  const Dim size = remote.size.value_or(0);
  PartialBlob blob(cache_.blob(remote.etag));
  blob.require_room(size);
  // What an earlier process left may be damaged, and then the download gets a second go.
  for (bool is_fresh = blob.size() == 0;; is_fresh = true) {
    Dim furthest = blob.size();
    for (int failures = 0; blob.size() < size;) {
      const HttpResponse response = resume(file, size, blob);
      if (blob.size() >= size) break;
      if (!response.is_transient() && !response.body_offset() && response.status != 416) {
        refuse_response(response, file);
      }
      failures = blob.size() > furthest ? 0 : failures + 1;
      furthest = std::max(furthest, blob.size());
      if (failures == most_tries) refuse_response(response, file);
      if (failures > 0) wait_to_retry(failures);
    }
    if (blob.verify_and_commit()) break;
    require(!is_fresh, "{} of '{}' does not have the hash that the hub states; it was discarded",
            file, name_.shown());
  }
  if (options_.progress) options_.progress({file, size, size});
}

HttpResponse RemoteModel::resume(const std::string& file, Dim size, PartialBlob& blob) {
  bool has_begun = false;
  const auto take = [&](const HttpResponse& response, std::string_view bytes) {
    // A server that does not go on from the offset starts again, or else is asked to.
    if (!std::exchange(has_begun, true) && response.body_offset() != blob.size()) {
      blob.clear();
      if (response.body_offset() != 0) return false;
    }
    const Dim room = size - blob.size();
    blob.append(bytes.substr(0, room));
    if (options_.progress && blob.size() < size) options_.progress({file, blob.size(), size});
    return std::ssize(bytes) <= room;
  };
  // Each request starts at the hub, as the address that it redirects to expires.
  HttpResponse response = client_.get(path_of(commit_, file), blob.size(), take);
  if (response.status == 416) blob.clear();
  return response;
}

void RemoteModel::refuse_response(const HttpResponse& response, const std::string& file) const {
  const std::string code = response.header("x-error-code");
  const std::string shown = name_.shown();
  const char* advice = client_.has_token()
                           ? "check that your token is valid, and that its account has access"
                           : "set HF_TOKEN to a token of an account that has access";
  require(code != "GatedRepo", "'{}' is gated; accept its terms on its page of the hub, and {}",
          shown, advice);
  require(code != "RevisionNotFound", "'{}' has no revision '{}'", name_.repository,
          name_.revision);
  require(code != "RepoNotFound" && response.status != 401,
          "'{}' is no folder or file here, and {} shows no such model; if it is private, {}", shown,
          client_.origin(), advice);
  // Until the hub has shown the model, its name may as well be a mistyped path.
  const std::string start =
      commit_.empty() ? fmt::format("'{}' is no folder or file here, and ", shown) : "";
  if (response.status == 0) {
    fail_in_system(fmt::format("{}reel cannot reach {} for {}: {}", start, client_.origin(), file,
                               response.failure));
  }
  if (response.body_offset()) {
    fail_in_system(fmt::format(
        "the download of {} of '{}' keeps breaking off, and the next try will resume it: {}", file,
        shown, response.failure.empty() ? "the server sends too little" : response.failure));
  }
  const std::string message = response.header("x-error-message");
  refuse("{}the request to {} for {} ends with the status {}{}{:.200}", start, client_.origin(),
         file, response.status, message.empty() ? "" : ": ", message);
}

}  // namespace reel::detail
