#include "hub/response.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <memory>

#include "core/require.hpp"
#include "hub/names.hpp"

namespace reel::detail {
namespace {

constexpr std::size_t most_headers = 256;

std::string_view trimmed(std::string_view text, std::string_view margin) {
  text.remove_prefix(std::min(text.find_first_not_of(margin), text.size()));
  return text.substr(0, text.find_last_not_of(margin) + 1);
}

std::optional<Dim> count_in(std::string_view text) {
  Dim count = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), count);
  const bool is_whole = result.ec == std::errc() && result.ptr == text.data() + text.size();
  return is_whole && count >= 0 ? std::optional(count) : std::nullopt;
}

/// A URL in libcurl's own reading, so that the host that is checked is the one that it contacts.
class Url {
 public:
  Url() {
    if (handle_ == nullptr) throw std::bad_alloc();
  }

  /// `text` may be relative to what was set before.
  bool set(const std::string& text) {
    return text.find('\0') == std::string::npos &&
           curl_url_set(handle_.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK &&
           (get(CURLUPART_SCHEME) == "https" || get(CURLUPART_SCHEME) == "http");
  }

  std::string get(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    curl_url_get(handle_.get(), part, &text, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return text != nullptr ? text : "";
  }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> handle_{curl_url(), curl_url_cleanup};
};

}  // namespace

void HttpResponse::add_line(std::string_view line) {
  line = trimmed(line, " \t\r\n");
  if (line.starts_with("HTTP/")) {
    headers.clear();
    status = static_cast<int>(count_in(line.substr(line.find(' ') + 1, 3)).value_or(0));
    return;
  }
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos || headers.size() == most_headers) return;
  std::string name(line.substr(0, colon));
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  std::string value(trimmed(line.substr(colon + 1), " \t"));
  // A value may be shown on a terminal.
  std::erase_if(value, [](unsigned char c) { return c < ' ' || c == 0x7F; });
  headers[name] = value;
}

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

bool HttpResponse::is_redirect() const {
  return status >= 300 && status < 400 && !header("location").empty();
}

bool HttpResponse::is_transient() const {
  return status == 408 || status == 429 || status >= 500 || (status < 400 && !failure.empty());
}

std::optional<Dim> HttpResponse::body_offset() const {
  if (status == 200) return 0;
  const std::string range = header("content-range");
  constexpr std::string_view unit = "bytes ";
  if (status != 206 || !range.starts_with(unit)) return std::nullopt;
  return count_in(range.substr(0, range.find('-')).substr(unit.size()));
}

void RemoteFile::learn_from(const HttpResponse& response) {
  const auto either = [&](const char* linked, const char* own) {
    const std::string value = response.header(linked);
    return value.empty() && response.status == 200 ? response.header(own) : value;
  };
  if (commit.empty()) commit = response.header("x-repo-commit");
  if (etag.empty()) etag = trimmed(either("x-linked-etag", "etag"), "W/\"");
  if (!size) size = count_in(either("x-linked-size", "content-length"));
}

void RemoteFile::check(const std::string& name) const {
  require(is_commit(commit),
          "the server names no commit for {}, so it is not a hub; check HF_ENDPOINT and any proxy",
          name);
  require(is_hex(etag, 64) || is_hex(etag, 40),
          "the server's etag for {}, '{:.80}', is not a hash by which to verify it", name, etag);
  require(size.has_value(), "the server gives no size for {}", name);
}

std::string origin_of(const std::string& url) {
  Url parsed;
  require(parsed.set(url), "HF_ENDPOINT must be a URL that starts with https:// or http://");
  return fmt::format("{}://{}:{}", parsed.get(CURLUPART_SCHEME), parsed.get(CURLUPART_HOST),
                     parsed.get(CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

// The messages leave the location out, as it may be signed.
std::string redirected(const std::string& url, const std::string& location) {
  const std::string origin = origin_of(url);
  Url next;
  require(next.set(url) && next.set(location), "{} redirects to what is not a URL of HTTP", origin);
  require(origin.starts_with("http:") || next.get(CURLUPART_SCHEME) == "https",
          "{} redirects from HTTPS to HTTP", origin);
  return next.get(CURLUPART_URL);
}

}  // namespace reel::detail
