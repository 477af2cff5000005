#pragma once

#include <memory>

#include "core/function_ref.hpp"
#include "hub/environment.hpp"
#include "hub/response.hpp"

namespace reel::detail {

/// Takes the next bytes of a body that is part of the file. Returning false ends the exchange.
using BodySink = FunctionRef<bool(const HttpResponse& response, std::string_view bytes)>;

/// Requests to the hub, over connections that are kept open. It follows redirects itself, and sends
/// the token only until one of them leaves the endpoint's scheme, host and port. A failure of the
/// network is in the response, and not thrown.
class HubClient {
 public:
  explicit HubClient(HubAccess access);

  // `path` starts with a slash, and is escaped.
  /// A HEAD request. It follows no more redirects once `file` is known.
  HttpResponse describe(const std::string& path, RemoteFile& file);
  /// A GET request for the bytes from `offset` on, though the server may send them all.
  HttpResponse get(const std::string& path, Dim offset, BodySink sink);

  const std::string& origin() const { return origin_; }
  bool has_token() const { return !access_.token.empty(); }

 private:
  /// There is no sink for a HEAD request.
  HttpResponse follow(const std::string& path, Dim offset, const BodySink* sink,
                      FunctionRef<bool(const HttpResponse&)> is_enough);
  HttpResponse exchange(const std::string& url, bool sends_token, Dim offset, const BodySink* sink);

  HubAccess access_;
  std::string origin_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

/// Escapes one segment of a URL's path.
std::string url_escaped(const std::string& text);

}  // namespace reel::detail
