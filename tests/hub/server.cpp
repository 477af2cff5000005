#include "hub/server.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace reel::test {

std::string Request::header(const std::string& name) const {
  const std::size_t line = headers.find("\r\n" + name + ": ");
  if (line == std::string::npos) return "";
  const std::size_t start = line + name.size() + 4;
  return headers.substr(start, headers.find('\r', start) - start);
}

Server::Server(std::function<Reply(const Request&)> answer)
    : answer_(std::move(answer)), socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (socket_ < 0 || bind(socket_, generic, size) != 0 || listen(socket_, 16) != 0 ||
      getsockname(socket_, generic, &size) != 0) {
    throw std::runtime_error("cannot listen on the loopback interface");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept(socket_, nullptr, nullptr)) >= 0;) {
      serve(connection);
      close(connection);
    }
  });
}

Server::~Server() {
  shutdown(socket_, SHUT_RDWR);
  thread_.join();
  close(socket_);
}

std::string Server::url(const std::string& host) const {
  return "http://" + host + ":" + std::to_string(port_);
}

std::vector<Request> Server::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void Server::serve(int connection) {
  std::string text;
  std::array<char, 4096> block{};
  while (text.find("\r\n\r\n") == std::string::npos) {
    const ssize_t count = read(connection, block.data(), block.size());
    if (count <= 0) return;
    text.append(block.data(), count);
  }
  Request request;
  std::istringstream(text) >> request.method >> request.path;
  request.headers = text.substr(text.find("\r\n"));
  Reply reply;
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    reply = answer_(request);
  }
  if (reply.status == 0) return;
  reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
  text = "HTTP/1.1 " + std::to_string(reply.status) + " Status\r\nConnection: close\r\n";
  for (const auto& [name, value] : reply.headers) {
    text.append(name).append(": ").append(value).append("\r\n");
  }
  text += "\r\n";
  if (request.method != "HEAD") text += reply.body.substr(0, reply.cut);
  send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

}  // namespace reel::test
