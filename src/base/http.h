#pragma once

#include <memory>
#include <string>

#include "base/error.h"
#include "base/time.h"

namespace unidle {

struct HttpOptions {
  std::string bearer_token;
  std::string ca_pem;  // Empty trusts the system's authorities.
  std::string client_certificate_pem;
  std::string client_key_pem;
  std::string server_name;  // The name to verify, where it is not the URL's host.
  std::string proxy_url;
  bool verify_server = true;
  Duration timeout = std::chrono::minutes{3};
};

struct HttpReply {
  int status = 0;
  std::string body;
  std::string location;    // Of a redirect, in full.
  bool too_large = false;  // The body passed the size limit and was abandoned.
};

// Requests over one kept-alive connection. Redirects are not followed, so credentials reach the named server only.
class HttpClient {
 public:
  explicit HttpClient(HttpOptions options);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Tries again, with growing pauses, after a lost connection, 429, 502, 503 or 504.
  // Any reply that the server gave is a value, whatever its status.
  Result<HttpReply> Get(const std::string& url);
  // With a JSON body, and only once: the server may have acted on a request whose reply was lost.
  Result<HttpReply> Send(const char* method, const std::string& url, const std::string& body);

 private:
  struct Handle;
  Result<HttpReply> Perform(const std::string& url, int attempts);
  HttpOptions options_;
  std::unique_ptr<Handle> handle_;
};

// The scheme, host and path, for messages: no password and no query.
std::string DisplayUrl(const std::string& url);

}  // namespace unidle
