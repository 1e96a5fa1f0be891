#include "base/http_server.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_static_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "base/escape.h"
#include "base/text.h"

namespace unidle {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t kHeaderBytes = 8192;
constexpr std::size_t kConnections = 64;
constexpr std::chrono::seconds kRequestTime{5};
constexpr std::chrono::milliseconds kAcceptPause{100};

std::optional<tcp::endpoint> ParseAddress(std::string_view address) {
  const std::size_t colon = address.rfind(':');
  const bool has_host = colon != std::string_view::npos;
  const std::string_view digits = has_host ? address.substr(colon + 1) : address;
  const std::string host(has_host ? address.substr(0, colon) : "127.0.0.1");
  const std::int64_t port = ParseInteger(digits).value_or(-1);
  error_code error;
  const asio::ip::address ip =
      host.starts_with('[') && host.ends_with(']')
          ? asio::ip::address(asio::ip::make_address_v6(host.substr(1, host.size() - 2), error))
          : asio::ip::address(asio::ip::make_address_v4(host, error));
  if (error || !AllDigits(digits) || port < 0 || port > std::numeric_limits<std::uint16_t>::max()) {
    return std::nullopt;
  }
  return tcp::endpoint(ip, static_cast<std::uint16_t>(port));
}

std::string FormatAddress(const tcp::endpoint& endpoint) {
  const std::string ip = endpoint.address().to_string();
  return fmt::format("{}:{}", endpoint.address().is_v6() ? "[" + ip + "]" : ip, endpoint.port());
}

// Lives for as long as an operation on its socket is pending.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, const HttpServer::Handler& handler)
      : socket_(std::move(socket)), deadline_(socket_.get_executor(), kRequestTime), handler_(handler) {}

  void Start() {
    fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
    deadline_.async_wait([weak = weak_from_this()](error_code /*error*/) {
      if (const auto self = weak.lock()) {
        self->Close();
      }
    });
    parser_.header_limit(kHeaderBytes);
    // No body is read. This only lets a request that announces one be refused for the right reason.
    parser_.body_limit(std::numeric_limits<std::uint64_t>::max());
    http::async_read_header(socket_, buffer_, parser_,
                            [self = shared_from_this()](error_code error, std::size_t bytes) {
                              if (self->socket_.is_open() && error != http::error::end_of_stream) {
                                self->Send(self->Answer(error, bytes));
                              }
                            });
  }

  void Close() {
    error_code ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value): it returns `ignored`.
  }

 private:
  HttpPage Answer(error_code error, std::size_t header_bytes) const {
    if (error == http::error::header_limit || error == http::error::buffer_overflow || header_bytes > kHeaderBytes) {
      return {.status = 431, .body = "The headers are too long.\n"};
    }
    if (error) {
      return {.status = 400, .body = "This is not an HTTP request.\n"};
    }
    const auto& request = parser_.get();
    if (request.method() != http::verb::get && request.method() != http::verb::head) {
      return {.status = 405, .body = "Only GET and HEAD are answered.\n"};
    }
    if (!parser_.is_done()) {
      return {.status = 413, .body = "A request may have no body.\n"};
    }
    return handler_(Cut({request.target().data(), request.target().size()}, '?').first);
  }

  void Send(HttpPage page) {
    response_.result(static_cast<unsigned>(page.status));
    response_.set(http::field::content_type, page.content_type);
    if (page.status == 405) {
      response_.set(http::field::allow, "GET, HEAD");
    }
    response_.keep_alive(false);
    response_.content_length(page.body.size());
    if (parser_.get().method() != http::verb::head) {
      response_.body() = std::move(page.body);
    }
    http::async_write(socket_, response_, [self = shared_from_this()](error_code error, std::size_t /*bytes*/) {
      if (!error && !self->socket_.shutdown(tcp::socket::shutdown_send, error)) {
        self->Drain();
      }
    });
  }

  // Closing with bytes unread would reset the connection, and the client might lose the answer.
  void Drain() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(kHeaderBytes),
                            [self = shared_from_this()](error_code error, std::size_t /*bytes*/) {
                              if (!error) {
                                self->Drain();
                              }
                            });
  }

  tcp::socket socket_;
  asio::steady_timer deadline_;
  const HttpServer::Handler& handler_;
  boost::beast::flat_static_buffer<kHeaderBytes> buffer_;
  http::request_parser<http::empty_body> parser_;
  http::response<http::string_body> response_;
};

// A new thread inherits the mask, so no signal can reach it even as it starts.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

struct HttpServer::Parts {
  void Accept();
  void Admit(tcp::socket socket);

  Handler handler;
  std::string address;
  asio::io_context context{1};
  tcp::acceptor acceptor{context};
  asio::steady_timer pause{context};
  std::deque<std::weak_ptr<Connection>> connections;  // Oldest first.
  std::thread thread;
};

void HttpServer::Parts::Accept() {
  acceptor.async_accept([this](error_code error, tcp::socket socket) {
    if (error) {
      // Such as a lack of descriptors, which trying again at once would not cure.
      pause.expires_after(kAcceptPause);
      pause.async_wait([this](error_code /*error*/) { Accept(); });
      return;
    }
    Admit(std::move(socket));
    Accept();
  });
}

void HttpServer::Parts::Admit(tcp::socket socket) {
  std::erase_if(connections, [](const auto& connection) { return connection.expired(); });
  if (connections.size() == kConnections) {
    connections.front().lock()->Close();
    connections.pop_front();
  }
  const auto connection = std::make_shared<Connection>(std::move(socket), handler);
  connections.push_back(connection);
  connection->Start();
}

Result<std::unique_ptr<HttpServer>> HttpServer::Listen(const std::string& address, Handler handler) {
  const std::optional<tcp::endpoint> endpoint = ParseAddress(address);
  if (!endpoint) {
    return InputError(
        Quoted(address) +
        " is not an address to listen on; write PORT or IP:PORT, such as 9090, 0.0.0.0:9090 or [::]:9090");
  }
  const auto refusal = [&](const std::string& cause) {
    return ExternalError(fmt::format("cannot listen on {}: {}", FormatAddress(*endpoint), cause));
  };
  try {
    auto parts = std::make_unique<Parts>();
    parts->handler = std::move(handler);
    parts->acceptor = tcp::acceptor(parts->context, *endpoint, /*reuse_addr=*/true);
    fcntl(parts->acceptor.native_handle(), F_SETFD, FD_CLOEXEC);
    parts->address = FormatAddress(parts->acceptor.local_endpoint());
    parts->Accept();
    const SignalsBlocked blocked;
    parts->thread = std::thread([&context = parts->context] { context.run(); });
    return std::unique_ptr<HttpServer>(new HttpServer(std::move(parts)));
  } catch (const boost::system::system_error& error) {
    return refusal(error.code().message());
  } catch (const std::system_error& error) {
    return refusal(error.code().message());
  }
}

HttpServer::HttpServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

HttpServer::~HttpServer() {
  parts_->context.stop();
  parts_->thread.join();
}

std::string HttpServer::address() const { return parts_->address; }

}  // namespace unidle
