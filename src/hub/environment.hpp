#pragma once

#include <string>

// The environment variables of huggingface_hub, read at each call. An empty one counts as unset.
namespace reel::detail {

/// Such as ~/.cache/huggingface/hub.
std::string hub_cache_folder();
bool is_hub_offline();
bool are_links_disabled();

/// How to reach the hub.
struct HubAccess {
  static HubAccess from_environment();

  /// A URL with no slash at its end.
  std::string endpoint;
  /// It may be empty.
  std::string token;
  /// For the whole of a request for a file's description.
  long describe_seconds;
  /// For a download that stands still.
  long stall_seconds;
  // Either may be empty, for the system's own certificates.
  std::string certificate_file;
  std::string certificate_folder;
};

}  // namespace reel::detail
