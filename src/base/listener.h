#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"

namespace unidle {

class ListenAddress {
 public:
  // PORT, which is on loopback, or IP:PORT, for IPv6 in brackets.
  static Result<ListenAddress> Parse(std::string_view text);
  static ListenAddress Of(const File& socket);

  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] std::string text() const;
  // A TCP socket that does not block.
  [[nodiscard]] Result<File> Listen() const;

 private:
  sockaddr_storage storage_{};
};

// How many of `wanted` connections the process can hold with descriptors to spare. Raises its limit if it must and may.
std::size_t RoomForConnections(std::size_t wanted);

}  // namespace unidle
