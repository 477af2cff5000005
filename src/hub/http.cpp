#include "hub/http.hpp"

#include <curl/curl.h>

#include <array>
#include <exception>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "reel/version.hpp"

namespace reel::detail {
namespace {

constexpr int most_redirects = 10;
/// The body of a redirect or an error is read only to keep the connection.
constexpr std::size_t longest_ignored_body = 65'536;

/// Before libcurl 7.84, two threads may not initialise it at once.
constinit std::mutex curl_init_mutex;
const HeldAcrossFork<curl_init_mutex> curl_init_held_across_fork;

void* new_curl_handle() {
  const std::lock_guard lock(curl_init_mutex);
  CURL* curl = curl_easy_init();
  require(curl != nullptr, "libcurl cannot start");
  return curl;
}

/// What libcurl's callbacks share. No exception may pass through libcurl, so one waits here.
struct Exchange {
  template <bool (Exchange::*Take)(std::string_view)>
  static std::size_t callback(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    try {
      return (exchange.*Take)({data, size}) ? size : 0;
    } catch (...) {
      exchange.thrown = std::current_exception();
      return 0;
    }
  }

  bool take_header(std::string_view line) {
    response.add_line(line);
    return true;
  }

  bool take_body(std::string_view bytes) {
    if (sink != nullptr && response.body_offset()) return (*sink)(response, bytes);
    ignored_bytes += bytes.size();
    return ignored_bytes <= longest_ignored_body;
  }

  const BodySink* sink;
  HttpResponse response{};
  std::size_t ignored_bytes = 0;
  std::exception_ptr thrown{};
};

}  // namespace

HubClient::HubClient(HubAccess access)
    : access_(std::move(access)),
      origin_(origin_of(access_.endpoint)),
      curl_(new_curl_handle(), [](void* curl) { curl_easy_cleanup(static_cast<CURL*>(curl)); }) {}

HttpResponse HubClient::describe(const std::string& path, RemoteFile& file) {
  return follow(path, 0, nullptr, [&](const HttpResponse& response) {
    file.learn_from(response);
    return file.is_known();
  });
}

HttpResponse HubClient::get(const std::string& path, Dim offset, BodySink sink) {
  return follow(path, offset, &sink, [](const HttpResponse&) { return false; });
}

HttpResponse HubClient::follow(const std::string& path, Dim offset, const BodySink* sink,
                               FunctionRef<bool(const HttpResponse&)> is_enough) {
  std::string url = access_.endpoint + path;
  bool sends_token = has_token();
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    HttpResponse response = exchange(url, sends_token, offset, sink);
    if (is_enough(response) || !response.is_redirect()) return response;
    url = redirected(url, response.header("location"));
    if (origin_of(url) != origin_) sends_token = false;
  }
  refuse("{} redirects more than {} times", origin_, most_redirects);
}

HttpResponse HubClient::exchange(const std::string& url, bool sends_token, Dim offset,
                                 const BodySink* sink) {
  auto* curl = static_cast<CURL*>(curl_.get());
  const auto set = [&](CURLoption option, auto value) {
    const CURLcode result = curl_easy_setopt(curl, option, value);
    if (result != CURLE_OK) refuse("libcurl refuses an option: {}", curl_easy_strerror(result));
  };
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  const auto add_header = [&](const std::string& line) {
    curl_slist* list = curl_slist_append(headers.get(), line.c_str());
    if (list == nullptr) throw std::bad_alloc();
    if (headers == nullptr) headers.reset(list);
  };
  // A compressed file would have another size and etag.
  add_header("Accept-Encoding: identity");
  add_header(fmt::format("User-Agent: reel/{}.{}.{}", REEL_VERSION_MAJOR, REEL_VERSION_MINOR,
                         REEL_VERSION_PATCH));
  if (sends_token) add_header("Authorization: Bearer " + access_.token);
  if (offset > 0) add_header(fmt::format("Range: bytes={}-", offset));

  Exchange exchange{sink};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_reset(curl);
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_NOBODY, sink == nullptr ? 1L : 0L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_TIMEOUT, sink == nullptr ? access_.describe_seconds : 0L);
  set(CURLOPT_CONNECTTIMEOUT, sink == nullptr ? access_.describe_seconds : access_.stall_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, sink == nullptr ? 0L : 1L);
  set(CURLOPT_LOW_SPEED_TIME, access_.stall_seconds);
  if (!access_.certificate_file.empty()) set(CURLOPT_CAINFO, access_.certificate_file.c_str());
  if (!access_.certificate_folder.empty()) set(CURLOPT_CAPATH, access_.certificate_folder.c_str());
  set(CURLOPT_HEADERFUNCTION, Exchange::callback<&Exchange::take_header>);
  set(CURLOPT_HEADERDATA, &exchange);
  set(CURLOPT_WRITEFUNCTION, Exchange::callback<&Exchange::take_body>);
  set(CURLOPT_WRITEDATA, &exchange);
  set(CURLOPT_ERRORBUFFER, reason.data());
  const CURLcode result = curl_easy_perform(curl);
  // The handle outlives what these options point to.
  curl_easy_reset(curl);
  if (exchange.thrown) std::rethrow_exception(exchange.thrown);
  if (result != CURLE_OK) {
    exchange.response.failure = reason[0] != '\0' ? reason.data() : curl_easy_strerror(result);
  }
  return std::move(exchange.response);
}

std::string url_escaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (escaped == nullptr) throw std::bad_alloc();
  return escaped.get();
}

}  // namespace reel::detail
