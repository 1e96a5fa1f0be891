#pragma once

#include <curl/curl.h>

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/curl_setup.h"
#include "base/http_loop.h"

namespace unidle {

// A server and the way to reach it. libcurl borrows the lists, so each transfer keeps its own alive.
struct CurlServer {
  CurlServer(const std::string& server, HttpOptions server_options);

  HttpOptions options;
  std::string shown;
  StringList connect_to{nullptr, curl_slist_free_all};  // Filled as `url` is made, so it must come first.
  std::string url;
  std::map<std::string, StringList, std::less<>> headers_by_content_type;
};

// One easy handle, which carries one request after another. It only gathers what arrives, since libcurl cannot be
// called from its own callbacks.
class CurlTransfer {
 public:
  // The id is added to `news` whenever a stream has something to hand over.
  CurlTransfer(std::shared_ptr<CurlServer> server, std::vector<HttpLoop::Id>& news);
  CurlTransfer(const CurlTransfer&) = delete;
  CurlTransfer& operator=(const CurlTransfer&) = delete;

  static CurlTransfer& Of(CURL* curl);
  [[nodiscard]] CURL* curl() const { return curl_.get(); }
  [[nodiscard]] const CurlServer* server() const { return server_.get(); }
  [[nodiscard]] HttpLoop::Id id() const { return id_; }
  [[nodiscard]] const HttpRequest& request() const { return exchange_->request; }
  [[nodiscard]] bool has_ended() const { return exchange_->result || exchange_->too_large; }

  void Prepare(HttpLoop::Id id, HttpRequest request);
  void Finish(CURLcode result) { exchange_->result = result; }
  // True once, when a stream's 200 has been seen.
  bool TakeBeginning();
  // Valid until the next call, or until more arrives.
  std::optional<std::string_view> TakeLine();
  HttpOutcome TakeOutcome();
  // Frees the request and the reply.
  void Clear() { exchange_.reset(); }

 private:
  struct Exchange {
    HttpRequest request;
    std::string received;
    std::size_t taken = 0;     // Bytes of `received` that were handed over as lines.
    std::size_t searched = 0;  // No line ends between `taken` and here.
    bool is_get = false;
    bool sent = false;
    bool streaming = false;
    bool beginning_taken = false;
    bool too_large = false;
    std::optional<CURLcode> result;
  };

  static int BeforeSending(void* self, char* peer, char* local, int peer_port, int local_port);
  static std::size_t ReceiveHeader(char* data, std::size_t size, std::size_t count, void* self);
  static std::size_t Receive(char* data, std::size_t size, std::size_t count, void* self);
  [[nodiscard]] int status() const;
  [[nodiscard]] std::string Problem() const;

  std::shared_ptr<CurlServer> server_;
  std::vector<HttpLoop::Id>& news_;
  HttpLoop::Id id_ = 0;
  std::optional<Exchange> exchange_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace unidle
