#include "base/curl_multi.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>

namespace unidle {
namespace {

constexpr long kKeptConnections = 256;

}  // namespace

CurlMulti::CurlMulti() : epoll_(epoll_create1(EPOLL_CLOEXEC)), multi_(curl_multi_init()) {
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, WatchSocket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, SetTimer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, kKeptConnections);
  curl_multi_setopt(multi_, CURLMOPT_PIPELINING, static_cast<long>(CURLPIPE_NOTHING));
}

CurlMulti::~CurlMulti() {
  curl_multi_cleanup(multi_);
  if (epoll_ >= 0) {
    close(epoll_);
  }
}

bool CurlMulti::Add(CURL* curl) { return curl_multi_add_handle(multi_, curl) == CURLM_OK; }

void CurlMulti::Remove(CURL* curl) { curl_multi_remove_handle(multi_, curl); }

void CurlMulti::Advance() {
  if (due_ > Clock::now()) {
    return;
  }
  int running = 0;
  curl_multi_socket_action(multi_, CURL_SOCKET_TIMEOUT, 0, &running);
  // libcurl does not announce a time again that it has announced before, even if that is still to come.
  long milliseconds = -1;
  curl_multi_timeout(multi_, &milliseconds);
  SetTimer(multi_, milliseconds, this);
}

void CurlMulti::Wait(Clock::time_point until) {
  const Clock::time_point now = Clock::now();
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::max(now, std::min(until, due_)) - now);
  std::array<epoll_event, 64> events{};
  const int count =
      epoll_wait(epoll_, events.data(), events.size(), static_cast<int>(std::min<std::int64_t>(wait.count(), INT_MAX)));
  for (int i = 0; i < count; ++i) {
    // An error counts as readable, so that what came before it is still read.
    const int ready = ((events[i].events & (EPOLLIN | EPOLLERR | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                      ((events[i].events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0);
    int running = 0;
    curl_multi_socket_action(multi_, events[i].data.fd, ready, &running);
  }
  Advance();
}

std::optional<std::pair<CURL*, CURLcode>> CurlMulti::NextFinished() {
  int left = 0;
  const CURLMsg* message = curl_multi_info_read(multi_, &left);
  if (message == nullptr) {
    return std::nullopt;
  }
  return std::pair(message->easy_handle, message->data.result);
}

int CurlMulti::WatchSocket(CURL* /*curl*/, curl_socket_t socket, int what, void* self, void* /*known*/) {
  const int epoll = static_cast<CurlMulti*>(self)->epoll_;
  epoll_event event{
      .events = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) | ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
      .data = {.fd = socket}};
  if (what == CURL_POLL_REMOVE) {
    epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
  } else if (epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event) != 0 && errno == EEXIST) {
    epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event);
  }
  return 0;
}

int CurlMulti::SetTimer(CURLM* /*multi*/, long milliseconds, void* self) {
  static_cast<CurlMulti*>(self)->due_ =
      milliseconds < 0 ? Clock::time_point::max() : Clock::now() + std::chrono::milliseconds{milliseconds};
  return 0;
}

}  // namespace unidle
