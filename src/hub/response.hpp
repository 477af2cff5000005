#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "reel/shape.hpp"

// What a server says, and what that tells of a file. Nothing here touches the network.
namespace reel::detail {

struct HttpResponse {
  /// Takes the status line, which starts the response anew, or a header's line.
  void add_line(std::string_view line);
  /// `name` is in lower case. The value is empty if the header is absent.
  std::string header(const std::string& name) const;

  bool is_redirect() const;
  /// Whether the same request may well succeed a moment later.
  bool is_transient() const;
  /// Where the body starts within the file. Nothing if it is no part of the file.
  std::optional<Dim> body_offset() const;

  /// 0 if the server gave none.
  int status = 0;
  std::map<std::string, std::string> headers;
  /// Why the exchange broke off, if it did.
  std::string failure;
};

/// One file of one commit.
struct RemoteFile {
  /// Fills in what is still unknown. A redirect describes the file only in its X- headers.
  void learn_from(const HttpResponse& response);
  bool is_known() const { return !commit.empty() && !etag.empty() && size.has_value(); }
  /// Throws unless all is known, and the commit and the etag are hashes, as they go into paths.
  void check(const std::string& name) const;

  std::string commit;
  /// A SHA-256, or git's SHA-1 of a blob.
  std::string etag;
  std::optional<Dim> size;
};

/// "scheme://host:port". Throws unless `url` is one of HTTP or HTTPS.
std::string origin_of(const std::string& url);

/// Where a redirect from `url` leads. Throws if that is not HTTP or HTTPS, or if it drops HTTPS.
std::string redirected(const std::string& url, const std::string& location);

}  // namespace reel::detail
