#include "base/listener.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>

#include "base/escape.h"
#include "base/text.h"

namespace unidle {
namespace {

constexpr rlim_t kSpareDescriptors = 128;  // For files, databases, pipes and the process's own requests.

template <typename Address>
Address As(const sockaddr_storage& storage) {
  Address address{};
  std::memcpy(&address, &storage, sizeof address);
  return address;
}

}  // namespace

Result<ListenAddress> ListenAddress::Parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const bool has_host = colon != std::string_view::npos;
  const std::string_view digits = has_host ? text.substr(colon + 1) : text;
  const std::string host(has_host ? text.substr(0, colon) : "127.0.0.1");
  const std::int64_t port = ParseInteger(digits).value_or(-1);
  ListenAddress address;
  bool is_ip = false;
  if (host.starts_with('[') && host.ends_with(']')) {
    sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(static_cast<std::uint16_t>(port))};
    is_ip = inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &six.sin6_addr) == 1;
    std::memcpy(&address.storage_, &six, sizeof six);
  } else {
    sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(static_cast<std::uint16_t>(port))};
    is_ip = inet_pton(AF_INET, host.c_str(), &four.sin_addr) == 1;
    std::memcpy(&address.storage_, &four, sizeof four);
  }
  if (!is_ip || !AllDigits(digits) || port < 0 || port > std::numeric_limits<std::uint16_t>::max()) {
    return InputError(
        Quoted(text) +
        " is not an address to listen on; write PORT or IP:PORT, such as 9090, 0.0.0.0:9090 or [::]:9090");
  }
  return address;
}

ListenAddress ListenAddress::Of(const File& socket) {
  ListenAddress address;
  socklen_t size = sizeof address.storage_;
  getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&address.storage_), &size);
  return address;
}

bool ListenAddress::is_loopback() const {
  if (storage_.ss_family == AF_INET) {
    return ntohl(As<sockaddr_in>(storage_).sin_addr.s_addr) >> 24U == IN_LOOPBACKNET;
  }
  const in6_addr ip = As<sockaddr_in6>(storage_).sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&ip);
}

std::string ListenAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> ip{};
  if (storage_.ss_family == AF_INET) {
    const auto four = As<sockaddr_in>(storage_);
    return fmt::format("{}:{}", inet_ntop(AF_INET, &four.sin_addr, ip.data(), ip.size()), ntohs(four.sin_port));
  }
  const auto six = As<sockaddr_in6>(storage_);
  return fmt::format("[{}]:{}", inet_ntop(AF_INET6, &six.sin6_addr, ip.data(), ip.size()), ntohs(six.sin6_port));
}

Result<File> ListenAddress::Listen() const {
  File listener(socket(storage_.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  const socklen_t size = storage_.ss_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  if (!listener.is_open() || setsockopt(listener.descriptor(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener.descriptor(), reinterpret_cast<const sockaddr*>(&storage_), size) != 0 ||
      listen(listener.descriptor(), SOMAXCONN) != 0) {
    const std::string cause = SystemError();
    return ExternalError(fmt::format("cannot listen on {}: {}", text(), cause));
  }
  return listener;
}

std::size_t RoomForConnections(std::size_t wanted) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) {
    return wanted;
  }
  const rlimit raised{.rlim_cur = std::min(wanted + kSpareDescriptors, limit.rlim_max), .rlim_max = limit.rlim_max};
  if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0) {
    limit = raised;
  }
  return std::min(wanted, limit.rlim_cur - std::min(kSpareDescriptors, limit.rlim_cur / 2));
}

}  // namespace unidle
