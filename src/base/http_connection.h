#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/http_parser.h"
#include "base/http_server.h"
#include "base/socket_stream.h"

namespace unidle {

// One client of an HttpServer. It has one request in hand at a time, and never blocks.
class HttpConnection {
 public:
  using Clock = std::chrono::steady_clock;

  // `ask` is given each whole request, and must see to it that Answer is called later.
  HttpConnection(SocketStream stream, const HttpService& service, std::function<void(IncomingRequest)> ask);

  // Does a bounded amount of work, so that no client starves another. `events` are those that poll reported.
  void Advance(int events);
  void Answer(HttpPage page);
  void Close() { state_ = State::kClosed; }

  [[nodiscard]] int descriptor() const { return stream_.descriptor(); }
  [[nodiscard]] short events() const { return events_; }     // What to poll for.
  [[nodiscard]] bool has_work() const { return has_work_; }  // Advance is due whatever poll says.
  [[nodiscard]] bool is_closed() const { return state_ == State::kClosed; }
  [[nodiscard]] Clock::time_point deadline() const { return deadline_; }
  // Since when the client has been waited on. Empty while it is the client that waits.
  [[nodiscard]] std::optional<Clock::time_point> stalled_since() const { return stalled_since_; }

 private:
  enum class State : std::uint8_t { kReading, kInviting, kAsked, kAnswering, kDraining, kClosed };

  // Each returns whether more can be done at once.
  bool Read();
  bool Write();
  bool Drain();
  bool Moved(SocketStream::Outcome outcome);

  void Judge(HttpParser::Progress progress);
  void Send(HttpPage page, bool is_last);
  void Fail(int status, std::string_view cause);
  void Enter(State state, Duration allowed);

  SocketStream stream_;
  const HttpService& service_;
  std::function<void(IncomingRequest)> ask_;
  std::optional<HttpParser> parser_;
  State state_ = State::kReading;
  std::string received_;
  bool needs_bytes_ = true;
  bool is_between_requests_ = false;

  std::string head_;
  std::shared_ptr<const std::string> body_;
  std::string_view unsent_head_;
  std::string_view unsent_body_;
  bool is_last_ = false;

  short events_ = 0;
  bool has_work_ = true;
  Clock::time_point deadline_;
  std::optional<Clock::time_point> stalled_since_;
};

HttpPage FaultPage(const HttpService& service, int status, std::string_view cause);

}  // namespace unidle
