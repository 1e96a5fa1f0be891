#pragma once

#include <curl/curl.h>

#include <chrono>
#include <optional>
#include <utility>

namespace unidle {

// Drives libcurl's transfers from epoll, so that a turn costs nothing for those that are quiet.
class CurlMulti {
 public:
  using Clock = std::chrono::steady_clock;

  CurlMulti();
  CurlMulti(const CurlMulti&) = delete;
  CurlMulti& operator=(const CurlMulti&) = delete;
  ~CurlMulti();

  [[nodiscard]] bool ok() const { return epoll_ >= 0 && multi_ != nullptr; }
  [[nodiscard]] bool Add(CURL* curl);
  void Remove(CURL* curl);

  // Does the work that needs no waiting, such as sending what was added.
  void Advance();
  // Returns after any work, at a signal, or at `until`.
  void Wait(Clock::time_point until);
  std::optional<std::pair<CURL*, CURLcode>> NextFinished();

 private:
  static int WatchSocket(CURL* curl, curl_socket_t socket, int what, void* self, void* known);
  static int SetTimer(CURLM* multi, long milliseconds, void* self);

  int epoll_;
  CURLM* multi_;
  Clock::time_point due_ = Clock::time_point::max();
};

}  // namespace unidle
