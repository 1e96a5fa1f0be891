#include "base/curl_transfer.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "base/input_limits.h"
#include "base/text.h"

namespace unidle {
namespace {

constexpr std::size_t kStreamLineBytes = 16 * limits::kMib;
constexpr std::size_t kKeptBufferBytes = limits::kMib;

// A dead peer is noticed after 30 s, whether the connection is quiet or has unacknowledged data.
int ProbePeer(void* /*unused*/, curl_socket_t socket, curlsocktype /*purpose*/) {
  const auto set = [&](int level, int option, int value) { setsockopt(socket, level, option, &value, sizeof value); };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 4);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000);
  return CURL_SOCKOPT_OK;
}

curl_socket_t OpenSocket(void* /*unused*/, curlsocktype /*purpose*/, curl_sockaddr* address) {
  return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

curl_slist* Headers(CurlServer& server, std::string_view content_type) {
  auto found = server.headers_by_content_type.find(content_type);
  if (found == server.headers_by_content_type.end()) {
    StringList list(curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
    curl_slist_append(list.get(), fmt::format("Content-Type: {}", content_type).c_str());
    found = server.headers_by_content_type.emplace(content_type, std::move(list)).first;
  }
  return found->second.get();
}

}  // namespace

CurlServer::CurlServer(const std::string& server, HttpOptions server_options)
    : options(std::move(server_options)),
      shown(DisplayUrl(server)),
      url(options.server_name.empty() ? server : RenameHost(server, options.server_name, connect_to)) {
  if (url.ends_with('/')) {
    url.pop_back();
  }
}

CurlTransfer::CurlTransfer(std::shared_ptr<CurlServer> server, std::vector<HttpLoop::Id>& news)
    : server_(std::move(server)), news_(news) {
  ApplyHttpOptions(server_->options, curl());
  curl_easy_setopt(curl(), CURLOPT_PRIVATE, this);
  curl_easy_setopt(curl(), CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(curl(), CURLOPT_CONNECT_TO, server_->connect_to.get());
  curl_easy_setopt(curl(), CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(curl(), CURLOPT_CONNECTTIMEOUT, 5L);
  curl_easy_setopt(curl(), CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(curl(), CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl(), CURLOPT_OPENSOCKETFUNCTION, OpenSocket);
  curl_easy_setopt(curl(), CURLOPT_SOCKOPTFUNCTION, ProbePeer);
  curl_easy_setopt(curl(), CURLOPT_PREREQFUNCTION, BeforeSending);
  curl_easy_setopt(curl(), CURLOPT_PREREQDATA, this);
  curl_easy_setopt(curl(), CURLOPT_HEADERFUNCTION, ReceiveHeader);
  curl_easy_setopt(curl(), CURLOPT_HEADERDATA, this);
  curl_easy_setopt(curl(), CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl(), CURLOPT_WRITEDATA, this);
#if LIBCURL_VERSION_NUM >= 0x075700
  // Otherwise a request that ends during its name lookup waits for that, and the whole loop with it.
  curl_easy_setopt(curl(), CURLOPT_QUICK_EXIT, 1L);
#else
  // These versions raise SIGPIPE in TLS writes, unless they may ignore it meanwhile.
  curl_easy_setopt(curl(), CURLOPT_NOSIGNAL, 0L);
#endif
}

CurlTransfer& CurlTransfer::Of(CURL* curl) {
  void* self = nullptr;
  curl_easy_getinfo(curl, CURLINFO_PRIVATE, &self);
  return *static_cast<CurlTransfer*>(self);
}

void CurlTransfer::Prepare(HttpLoop::Id id, HttpRequest request) {
  id_ = id;
  error_[0] = '\0';
  exchange_ = Exchange{.request = std::move(request)};
  const HttpRequest& kept = exchange_->request;
  curl_easy_setopt(curl(), CURLOPT_URL, (server_->url + kept.path).c_str());
  // To libcurl, 0 means no limit.
  curl_easy_setopt(curl(), CURLOPT_TIMEOUT_MS, std::max<long>(kept.timeout.count(), 1));
  curl_easy_setopt(curl(), CURLOPT_CUSTOMREQUEST, kept.method);
  exchange_->is_get = std::string_view(kept.method) == "GET";
  if (exchange_->is_get) {
    curl_easy_setopt(curl(), CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl(), CURLOPT_HTTPHEADER, nullptr);
  } else {
    curl_easy_setopt(curl(), CURLOPT_POSTFIELDSIZE, static_cast<long>(kept.body.size()));
    curl_easy_setopt(curl(), CURLOPT_POSTFIELDS, kept.body.c_str());
    curl_easy_setopt(curl(), CURLOPT_HTTPHEADER, Headers(*server_, kept.content_type));
  }
}

bool CurlTransfer::TakeBeginning() { return exchange_->streaming && !std::exchange(exchange_->beginning_taken, true); }

std::optional<std::string_view> CurlTransfer::TakeLine() {
  Exchange& exchange = *exchange_;
  if (!exchange.streaming || exchange.too_large) {
    return std::nullopt;
  }
  std::string& text = exchange.received;
  const std::size_t end = std::min(text.find('\n', exchange.searched), text.size());
  const std::string_view line = std::string_view(text).substr(exchange.taken, end - exchange.taken);
  if (line.size() > kStreamLineBytes) {
    exchange.too_large = true;
    return std::nullopt;
  }
  if (end < text.size() || (exchange.result == CURLE_OK && !line.empty())) {
    exchange.taken = exchange.searched = std::min(end + 1, text.size());
    return line;
  }
  text.erase(0, exchange.taken);
  if (exchange.taken > 0 && text.capacity() > kKeptBufferBytes) {
    text.shrink_to_fit();
  }
  exchange.taken = 0;
  exchange.searched = text.size();
  return std::nullopt;
}

HttpOutcome CurlTransfer::TakeOutcome() {
  if (exchange_->too_large || exchange_->result != CURLE_OK) {
    return {.problem = server_->shown + ": " + Problem(), .too_large = exchange_->too_large};
  }
  curl_off_t asked_s = 0;
  curl_easy_getinfo(curl(), CURLINFO_RETRY_AFTER, &asked_s);
  return {.status = status(),
          .body = std::move(exchange_->received),
          .retry_after = std::chrono::seconds{std::clamp<curl_off_t>(asked_s, 0, 86'400)}};
}

// libcurl comes here a second time when it is about to repeat a request whose kept-alive connection died.
int CurlTransfer::BeforeSending(void* self, char* /*peer*/, char* /*local*/, int /*peer_port*/, int /*local_port*/) {
  Exchange& exchange = *static_cast<CurlTransfer*>(self)->exchange_;
  return std::exchange(exchange.sent, true) && !exchange.is_get ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

std::size_t CurlTransfer::ReceiveHeader(char* data, std::size_t /*size*/, std::size_t count, void* self) {
  auto& transfer = *static_cast<CurlTransfer*>(self);
  if (transfer.request().line && Trim({data, count}).empty() && transfer.status() == 200) {
    transfer.exchange_->streaming = true;
    transfer.news_.push_back(transfer.id_);
  }
  return count;
}

std::size_t CurlTransfer::Receive(char* data, std::size_t /*size*/, std::size_t count, void* self) {
  auto& transfer = *static_cast<CurlTransfer*>(self);
  Exchange& exchange = *transfer.exchange_;
  if (exchange.received.size() + count > limits::kDocumentBytes) {
    exchange.too_large = true;
    return 0;
  }
  exchange.received.append(data, count);
  if (exchange.streaming && (transfer.news_.empty() || transfer.news_.back() != transfer.id_)) {
    transfer.news_.push_back(transfer.id_);
  }
  return count;
}

int CurlTransfer::status() const {
  long code = 0;
  curl_easy_getinfo(curl(), CURLINFO_RESPONSE_CODE, &code);
  return static_cast<int>(code);
}

std::string CurlTransfer::Problem() const {
  if (exchange_->too_large) {
    return exchange_->streaming ? fmt::format("a line of the reply is over {} MiB", kStreamLineBytes / limits::kMib)
                                : fmt::format("the reply is over {} MiB", limits::kDocumentBytes / limits::kMib);
  }
  if (exchange_->result == CURLE_ABORTED_BY_CALLBACK) {
    return "the connection was closed before any answer";
  }
  return error_[0] != '\0' ? error_.data() : curl_easy_strerror(*exchange_->result);
}

}  // namespace unidle
