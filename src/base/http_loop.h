#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/http.h"
#include "base/time.h"

namespace unidle {

struct HttpOutcome {
  int status = 0;  // 0 unless the whole reply came.
  std::string body;
  std::string problem;  // Why the status is 0.
  Duration retry_after{};
  bool too_large = false;  // The body, or a line of a stream, passed its limit.
};

struct HttpRequest {
  const char* method = "GET";
  std::string path;  // From its slash, with its query, escaped.
  std::string body;
  const char* content_type = "application/json";
  Duration timeout = std::chrono::seconds{30};

  // With `line`, the body of a 200 is handed over as it arrives, after one call of `began`.
  // A last line that was cut off is withheld.
  std::function<void()> began;
  std::function<void(std::string_view)> line;
  std::function<void(HttpOutcome)> done;
};

// Timers, and many HTTP/1.1 requests at once to one server, on one thread. Callbacks run inside Poll, may be empty, and
// may call anything but Poll. Redirects are not followed. Where a kept-alive connection dies before any answer, a GET
// is sent again and any other request fails.
class HttpLoop {
 public:
  using Id = std::uint64_t;  // Never 0.

  // `server` is a URL with no slash at its end. The timeout in `options` is not used.
  static Result<std::unique_ptr<HttpLoop>> Create(const std::string& server, HttpOptions options);
  HttpLoop(const HttpLoop&) = delete;
  HttpLoop& operator=(const HttpLoop&) = delete;
  ~HttpLoop();

  // For later requests. Changes nothing if it fails.
  Status SetOptions(HttpOptions options);

  Id Start(HttpRequest request);
  Id After(Duration delay, std::function<void()> act);
  // None of its callbacks is called after this. Does nothing for what has ended.
  void Cancel(Id id);
  // Waits once, for the network, a timer or a signal, and runs the callbacks that are then due, if any.
  void Poll(Duration most);

 private:
  struct Parts;
  explicit HttpLoop(std::unique_ptr<Parts> parts);
  std::unique_ptr<Parts> parts_;
};

}  // namespace unidle
