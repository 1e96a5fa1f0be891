#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/http_server.h"

namespace unidle {

// Reads one request from bytes that arrive in any pieces, within limits.
class HttpParser {
 public:
  enum class Progress : std::uint8_t { kNeedsMore, kHeaders, kWhole, kFault };
  struct Fault {
    int status = 400;
    std::string cause;
  };

  explicit HttpParser(const HttpLimits& limits);
  HttpParser(const HttpParser&) = delete;
  HttpParser& operator=(const HttpParser&) = delete;
  ~HttpParser();

  // Takes what it can from the front of `bytes`. It stops once at kHeaders, even if no body follows.
  Progress Read(std::string& bytes);

  [[nodiscard]] IncomingRequest& request();
  [[nodiscard]] const Fault& fault() const;
  [[nodiscard]] bool is_head() const;
  // These hold from kHeaders on.
  [[nodiscard]] bool is_whole() const;
  [[nodiscard]] bool keeps_alive() const;
  [[nodiscard]] bool expects_continue() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

std::string_view ReasonPhrase(int status);

}  // namespace unidle
