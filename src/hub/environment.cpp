#include "hub/environment.hpp"

#include <strings.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/require.hpp"
#include "io/folders.hpp"
#include "io/text.hpp"

namespace reel::detail {
namespace {

/// The first of these that is set.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = variable(names);
  const auto words = {"1", "on", "yes", "true"};
  return std::any_of(words.begin(), words.end(),
                     [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

long seconds_in(const char* name) {
  constexpr long default_seconds = 10;
  // libcurl refuses much longer ones, which people set to mean no limit.
  constexpr long longest_seconds = 30'000;
  const std::string text = variable({name});
  long seconds = 0;
  const char* end = text.data() + text.size();
  require(text.empty() || (std::from_chars(text.data(), end, seconds).ptr == end && seconds >= 0),
          "{} must be a whole number of seconds, not '{}'", name, text);
  return seconds == 0 ? default_seconds : std::min(seconds, longest_seconds);
}

/// Empty if the path needs a home folder and there is none.
std::string with_home(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  const std::string home = variable({"HOME"});
  return home.empty() ? "" : home + path.substr(1);
}

/// The path that one of `names` gives, or else `name_in_home` within HF_HOME.
std::string hub_path(std::initializer_list<const char*> names, const char* name_in_home) {
  if (const std::string path = variable(names); !path.empty()) return with_home(path);
  std::string home = variable({"HF_HOME"});
  if (home.empty()) {
    const std::string caches = variable({"XDG_CACHE_HOME"});
    home = (caches.empty() ? "~/.cache" : caches) + "/huggingface";
  }
  return with_home(home + "/" + name_in_home);
}

std::string hub_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  std::string source = "HF_TOKEN";
  if (const std::string path = hub_path({"HF_TOKEN_PATH"}, "token");
      token.empty() && !path.empty() && has_file(path)) {
    token = read_limited_text(path, {.bytes = 65'536});
    source = "'" + path + "'";
  }
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  token.erase(0, token.find_first_not_of(" \t\r\n"));
  // A line break would start another header. The message must not show the token.
  require(std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c < 0x7F; }),
          "the token in {} has a space, or a character that is not ASCII", source);
  return token;
}

}  // namespace

std::string hub_cache_folder() {
  std::string folder = hub_path({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, "hub");
  require(!folder.empty(), "there is no HOME to keep models in; set HF_HOME");
  return folder;
}

bool is_hub_offline() { return is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

bool are_links_disabled() { return is_switched_on({"HF_HUB_DISABLE_SYMLINKS"}); }

HubAccess HubAccess::from_environment() {
  std::string endpoint = variable({"HF_ENDPOINT"});
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  return {.endpoint = endpoint.empty() ? "https://huggingface.co" : endpoint,
          .token = hub_token(),
          .describe_seconds = seconds_in("HF_HUB_ETAG_TIMEOUT"),
          .stall_seconds = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT"),
          .certificate_file = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
          .certificate_folder = variable({"SSL_CERT_DIR"})};
}

}  // namespace reel::detail
