#pragma once

#include "hub/blob.hpp"
#include "hub/cache.hpp"
#include "hub/http.hpp"
#include "reel/hub.hpp"

namespace reel::detail {

/// A model on the hub, whose files it copies into the cache. The arguments must outlive it.
class RemoteModel {
 public:
  RemoteModel(const ModelName& name, const ModelCache& cache, const hub::Options& options);

  /// Asks which commit the revision is now. Every file then comes from that one, even if the
  /// branch moves meanwhile. Throws if the hub does not give the model.
  const std::string& find_commit();
  /// Whether the hub said that the repository has no such revision.
  bool lacks_revision() const { return lacks_revision_; }

  /// Puts the file into the commit's snapshot, unless it is there. False if the commit lacks it.
  bool fetch(const std::string& file);

 private:
  std::string path_of(const std::string& revision, const std::string& file) const;
  /// Nothing if the file is absent.
  std::optional<RemoteFile> describe(const std::string& revision, const std::string& file);
  void download(const std::string& file, const RemoteFile& remote);
  /// Appends what one request gives.
  HttpResponse resume(const std::string& file, Dim size, PartialBlob& blob);
  [[noreturn]] void refuse_response(const HttpResponse& response, const std::string& file) const;

  const ModelName& name_;
  const ModelCache& cache_;
  const hub::Options& options_;
  HubClient client_;
  std::string commit_;
  bool lacks_revision_ = false;
};

}  // namespace reel::detail
