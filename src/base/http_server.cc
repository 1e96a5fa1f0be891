#include "base/http_server.h"

#include <fmt/core.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <limits>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/file.h"
#include "base/http_connection.h"
#include "base/listener.h"
#include "base/service.h"
#include "base/signals_blocked.h"
#include "base/socket_stream.h"
#include "base/text.h"

namespace unidle {
namespace {

using Clock = HttpConnection::Clock;

constexpr int kAcceptsPerTurn = 16;
constexpr std::chrono::milliseconds kAcceptPause{10};
constexpr std::chrono::milliseconds kLeastStall{100};  // So that a burst of newcomers do not push out one another.
constexpr std::chrono::milliseconds kLongestPoll{60'000};

// Brings answers from any thread to the server's.
class Mailbox {
 public:
  struct Letter {
    std::uint64_t connection = 0;
    std::optional<HttpPage> page;  // Empty if the request was dropped.
  };

  [[nodiscard]] const File& bell() const { return bell_; }
  void Ring() const { eventfd_write(bell_.descriptor(), 1); }

  void Post(Letter letter) {
    const std::scoped_lock lock(mutex_);
    letters_.push_back(std::move(letter));
    if (letters_.size() == 1) {
      Ring();
    }
  }

  std::vector<Letter> Take() {
    const std::scoped_lock lock(mutex_);
    eventfd_t rings = 0;
    eventfd_read(bell_.descriptor(), &rings);
    return std::exchange(letters_, {});
  }

 private:
  File bell_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::mutex mutex_;
  std::vector<Letter> letters_;
};

// Posts exactly one letter for a request, so that no answer can be taken for that of the connection's next one.
class Ticket {
 public:
  Ticket(std::weak_ptr<Mailbox> mailbox, std::uint64_t connection)
      : mailbox_(std::move(mailbox)), connection_(connection) {}
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() { Use(std::nullopt); }

  void Use(std::optional<HttpPage> page) {
    const std::shared_ptr<Mailbox> mailbox = mailbox_.lock();
    if (mailbox && !is_used_.exchange(true)) {
      mailbox->Post({.connection = connection_, .page = std::move(page)});
    }
  }

 private:
  std::weak_ptr<Mailbox> mailbox_;
  std::uint64_t connection_;
  std::atomic<bool> is_used_ = false;
};

Result<ListenAddress> ParseNamed(const std::string& address) {
  const auto [host, port] = Cut(address, ':');
  return ListenAddress::Parse(host == "localhost" && AllDigits(port) ? port : std::string_view(address));
}

std::optional<HttpPage> RefuseAllButGet(const IncomingRequest& request) {
  if (request.method != "GET") {
    return HttpPage{.status = 405, .body = "Only GET and HEAD are answered.\n", .headers = {{"Allow", "GET, HEAD"}}};
  }
  if (request.headers.contains("transfer-encoding") || !IsOneOf(request.Header("content-length"), {"", "0"})) {
    return HttpPage{.status = 413, .body = "A request may have no body.\n"};
  }
  return std::nullopt;
}

}  // namespace

struct HttpServer::Parts {
  using Connections = std::map<std::uint64_t, HttpConnection>;

  void Run();
  void Poll();
  void Deliver();
  void Accept();
  void Admit(File socket);
  Connections::iterator LongestStalled();

  HttpService service;
  TlsContext tls;
  File listener;
  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
  Connections connections;
  std::uint64_t last_id = 0;
  Clock::time_point next_accept;
  std::vector<pollfd> polled;  // The mailbox, the listener, and then the connections in order.
  std::atomic<bool> is_stopping = false;
  std::thread thread;
};

void HttpServer::Parts::Run() {
  while (!is_stopping) {
    Poll();
    if (polled[0].revents != 0) {
      Deliver();
    }
    const Clock::time_point now = Clock::now();
    auto entry = polled.begin() + 2;
    for (auto& [id, connection] : connections) {
      const int events = (entry++)->revents;
      if (events != 0 || connection.has_work()) {
        connection.Advance(events);
      }
      if (now >= connection.deadline()) {
        connection.Close();
      }
    }
    std::erase_if(connections, [](const auto& item) { return item.second.is_closed(); });
    if (polled[1].revents != 0) {
      Accept();
    }
  }
}

void HttpServer::Parts::Poll() {
  const Clock::time_point now = Clock::now();
  const bool accepts = now >= next_accept;
  Clock::time_point until = accepts ? now + kLongestPoll : next_accept;
  polled = {{.fd = mailbox->bell().descriptor(), .events = POLLIN},
            {.fd = accepts ? listener.descriptor() : -1, .events = POLLIN}};
  for (const auto& [id, connection] : connections) {
    polled.push_back({.fd = connection.descriptor(), .events = connection.events()});
    until = std::min(until, connection.has_work() ? now : connection.deadline());
  }
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::max(until, now) - now);
  if (poll(polled.data(), polled.size(), static_cast<int>(wait.count())) < 0) {
    std::this_thread::sleep_for(kAcceptPause);
  }
}

void HttpServer::Parts::Deliver() {
  for (Mailbox::Letter& letter : mailbox->Take()) {
    if (const auto found = connections.find(letter.connection); found != connections.end()) {
      found->second.Answer(letter.page ? std::move(*letter.page) : FaultPage(service, 500, "no answer was made"));
    }
  }
}

void HttpServer::Parts::Accept() {
  for (int count = 0; count < kAcceptsPerTurn; ++count) {
    const bool is_full = connections.size() >= service.limits.connections;
    const auto stalled = is_full ? LongestStalled() : connections.end();
    if (is_full && stalled == connections.end()) {
      // No client is slow, so newcomers wait in the kernel's queue.
      next_accept = Clock::now() + kAcceptPause;
      return;
    }
    File socket(accept4(listener.descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket.is_open()) {
      if (errno != EAGAIN && errno != ECONNABORTED) {
        // Such as a lack of descriptors, which trying again at once would not cure.
        next_accept = Clock::now() + kAcceptPause;
      }
      return;
    }
    if (is_full) {
      connections.erase(stalled);
    }
    Admit(std::move(socket));
  }
}

void HttpServer::Parts::Admit(File socket) {
  const std::uint64_t id = ++last_id;
  const auto ask = [this, id](IncomingRequest request) {
    service.answer(std::move(request),
                   [ticket = std::make_shared<Ticket>(mailbox, id)](HttpPage page) { ticket->Use(std::move(page)); });
  };
  connections.try_emplace(id, SocketStream(std::move(socket), tls), service, ask);
}

HttpServer::Parts::Connections::iterator HttpServer::Parts::LongestStalled() {
  const auto found = std::ranges::min_element(
      connections, {}, [](const auto& item) { return item.second.stalled_since().value_or(Clock::time_point::max()); });
  const auto since = found == connections.end() ? std::nullopt : found->second.stalled_since();
  return since && Clock::now() - *since >= kLeastStall ? found : connections.end();
}

Result<std::unique_ptr<HttpServer>> HttpServer::Listen(const std::string& address, Handler handler) {
  UNIDLE_TRY(ListenAddress::Parse(address));
  HttpService service;
  // No body is read. This only lets a request that announces one be refused for the right reason.
  service.limits.body_bytes = std::numeric_limits<std::size_t>::max();
  service.refuse = RefuseAllButGet;
  service.answer = [handler = std::move(handler)](const IncomingRequest& request, const HttpService::Respond& respond) {
    respond(handler(request.path));
  };
  return Listen(address, std::move(service));
}

Result<std::unique_ptr<HttpServer>> HttpServer::Listen(const std::string& address, HttpService service) {
  const ListenAddress parsed = UNIDLE_TRY(ParseNamed(address));
  auto parts = std::make_unique<Parts>();
  if (!parts->mailbox->bell().is_open()) {
    return ExternalError("cannot start a server: " + SystemError());
  }
  if (!service.certificate_pem.empty() || !service.key_pem.empty()) {
    parts->tls = UNIDLE_TRY(LoadTls(service.certificate_pem, service.key_pem));
  }
  parts->listener = UNIDLE_TRY(parsed.Listen());
  if (const std::size_t room = RoomForConnections(service.limits.connections); room < service.limits.connections) {
    Log(fmt::format("The limit on open files allows {} connections, not {}", room, service.limits.connections));
    service.limits.connections = room;
  }
  parts->service = std::move(service);
  try {
    const SignalsBlocked blocked;
    parts->thread = std::thread(&Parts::Run, parts.get());
  } catch (const std::system_error& error) {
    return ExternalError("cannot start a server: " + error.code().message());
  }
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(parts)));
}

Result<bool> HttpServer::IsLoopback(const std::string& address) {
  const ListenAddress parsed = UNIDLE_TRY(ParseNamed(address));
  return parsed.is_loopback();
}

HttpServer::HttpServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

HttpServer::~HttpServer() {
  parts_->is_stopping = true;
  parts_->mailbox->Ring();
  parts_->thread.join();
}

std::string HttpServer::address() const { return ListenAddress::Of(parts_->listener).text(); }

}  // namespace unidle
