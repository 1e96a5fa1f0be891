#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/time.h"

namespace unidle {

struct IncomingRequest {
  std::string method;  // HEAD is given as GET.
  std::string path;    // This and the query are still escaped.
  std::string query;
  std::map<std::string, std::string, std::less<>> headers;  // By name in lower case; repeats are joined by commas.
  std::string body;

  [[nodiscard]] std::string_view Header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : std::string_view(found->second);
  }
};

struct HttpPage {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
  std::shared_ptr<const std::string> shared_body;  // In place of `body`, so that many answers need one copy.
  std::vector<std::pair<std::string, std::string>> headers;
};

// The defaults suit a page of metrics.
struct HttpLimits {
  std::size_t header_bytes = 8192;
  std::size_t header_count = 100;
  std::size_t body_bytes = 0;
  // Beyond these, the connection that has waited longest on its client is closed, so that slow clients cannot keep a
  // quick one out.
  std::size_t connections = 64;
  Duration request_time = std::chrono::seconds{5};  // For the handshake and a whole request, or to idle before one.
  Duration answer_time = std::chrono::seconds{5};   // For the client to take an answer.
  bool keep_alive = false;
};

struct HttpService {
  // To be called once, from any thread. It does nothing once the client or the server has gone. If every copy is
  // dropped uncalled, the client gets a 500.
  using Respond = std::function<void(HttpPage)>;

  HttpLimits limits;
  // With these two, the server speaks only TLS. They are the files' contents.
  std::string certificate_pem;
  std::string key_pem;
  // These are called on the server's thread, and must be quick.
  // Sees the headers. A page that it returns is sent without the body being read.
  std::function<std::optional<HttpPage>(const IncomingRequest&)> refuse;
  std::function<void(IncomingRequest, Respond)> answer;
  // Makes the page for a request that breaks HTTP or a limit. Without it, that is plain text.
  std::function<HttpPage(int status, std::string_view cause)> fault;
};

// Serves on a thread of its own, which takes no signals, until it is destroyed.
// An address is PORT, which is on loopback, or IP:PORT, for IPv6 in brackets. Port 0 takes a free one.
class HttpServer {
 public:
  // Called on the server's thread, with the path less its query.
  using Handler = std::function<HttpPage(std::string_view path)>;

  // For GET and HEAD alone, within the default limits.
  static Result<std::unique_ptr<HttpServer>> Listen(const std::string& address, Handler handler);
  // These two also take localhost:PORT.
  static Result<std::unique_ptr<HttpServer>> Listen(const std::string& address, HttpService service);
  static Result<bool> IsLoopback(const std::string& address);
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
