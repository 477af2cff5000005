#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace reel::test {

struct Request {
  std::string header(const std::string& name) const;

  std::string method;
  std::string path;
  /// The lines after the first.
  std::string headers;
};

struct Reply {
  /// With 0, the connection is closed unanswered.
  int status = 200;
  std::map<std::string, std::string> headers{};
  std::string body{};
  /// The connection breaks after this many bytes of the body.
  std::size_t cut = std::string::npos;
};

/// An HTTP server on a free port of the loopback interface, with one request to a connection.
class Server {
 public:
  /// `answer` runs on the server's thread.
  explicit Server(std::function<Reply(const Request&)> answer);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  std::string url(const std::string& host = "127.0.0.1") const;
  /// Those since the last call.
  std::vector<Request> take_requests();

 private:
  void serve(int connection);

  std::function<Reply(const Request&)> answer_;
  int socket_;
  int port_ = 0;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace reel::test
