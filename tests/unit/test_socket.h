#pragma once

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/http_server.h"

namespace unidle {

inline sockaddr_in Loopback(int port) {
  return {
      .sin_family = AF_INET, .sin_port = htons(static_cast<std::uint16_t>(port)), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

class Socket {
 public:
  explicit Socket(int descriptor = socket(AF_INET, SOCK_STREAM, 0)) : descriptor_(descriptor) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(descriptor_); }

  void Connect(const HttpServer& server) const {
    const std::string text = server.address();
    const sockaddr_in address = Loopback(std::stoi(text.substr(text.rfind(':') + 1)));
    ASSERT_EQ(connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }

  // Returns the URL.
  [[nodiscard]] std::string Listen() const {
    sockaddr_in address = Loopback(0);
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(descriptor_, reinterpret_cast<sockaddr*>(&address), size), 0);
    listen(descriptor_, 8);
    getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size);
    return "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  }

  [[nodiscard]] Socket Accept() const { return Socket(accept(descriptor_, nullptr, nullptr)); }
  void Write(std::string_view text) const { send(descriptor_, text.data(), text.size(), MSG_NOSIGNAL); }
  void EndWriting() const { shutdown(descriptor_, SHUT_WR); }

  // Until the text holds `mark`, or else until the peer closes.
  std::string Read(std::string_view mark = {}) const {
    std::string text;
    std::array<char, 4096> buffer{};
    for (ssize_t count = 0;
         (mark.empty() || !text.contains(mark)) && (count = read(descriptor_, buffer.data(), buffer.size())) > 0;) {
      text.append(buffer.data(), count);
    }
    return text;
  }

 private:
  int descriptor_;
};

}  // namespace unidle
