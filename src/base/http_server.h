#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"

namespace unidle {

struct HttpPage {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
};

// Answers GET and HEAD on a thread of its own, which takes no signals, until it is destroyed.
// A connection carries one request, with at most 8 KiB of headers and no body, and lasts at most 5 s. Beyond 64
// connections the oldest is closed, so that slow clients cannot keep a quick one out.
class HttpServer {
 public:
  // Called on the server's thread, with the path less its query.
  using Handler = std::function<HttpPage(std::string_view path)>;

  // `address` is PORT, which is on loopback, or IP:PORT, with an IPv6 address in brackets. Port 0 takes a free one.
  static Result<std::unique_ptr<HttpServer>> Listen(const std::string& address, Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  [[nodiscard]] std::string address() const;

 private:
  struct Parts;
  explicit HttpServer(std::unique_ptr<Parts> parts);
  std::unique_ptr<Parts> parts_;
};

}  // namespace unidle
