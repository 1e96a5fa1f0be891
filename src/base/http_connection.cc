#include "base/http_connection.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace unidle {
namespace {

constexpr int kStepsPerTurn = 32;
constexpr std::size_t kReadBytes = 16384;

// Nothing in a name or a value can end its line.
void AppendHeader(std::string_view name, std::string_view value, std::string& head) {
  const auto is_plain = [](char c) { return IsLetter(c) || IsDigit(c) || c == '-'; };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) {
    return;
  }
  head.append(name).append(": ");
  for (const char c : value) {
    head += static_cast<unsigned char>(c) < ' ' || c == '\x7f' ? ' ' : c;
  }
  head += "\r\n";
}

}  // namespace

HttpPage FaultPage(const HttpService& service, int status, std::string_view cause) {
  return service.fault ? service.fault(status, cause) : HttpPage{.status = status, .body = fmt::format("{}\n", cause)};
}

HttpConnection::HttpConnection(SocketStream stream, const HttpService& service,
                               std::function<void(IncomingRequest)> ask)
    : stream_(std::move(stream)), service_(service), ask_(std::move(ask)), parser_(std::in_place, service.limits) {
  Enter(State::kReading, service_.limits.request_time);
}

void HttpConnection::Advance(int events) {
  if (state_ == State::kAsked) {
    if ((events & (POLLERR | POLLHUP)) != 0) {
      Close();
    } else if ((events & POLLRDHUP) != 0) {
      // The client has gone, or has only finished sending. It is answered unless its place is needed.
      events_ = 0;
      stalled_since_ = Clock::now();
    }
    return;
  }
  has_work_ = true;
  for (int step = 0; step < kStepsPerTurn && has_work_; ++step) {
    switch (state_) {
      case State::kReading:
        has_work_ = Read();
        break;
      case State::kInviting:
      case State::kAnswering:
        has_work_ = Write();
        break;
      case State::kDraining:
        has_work_ = Drain();
        break;
      case State::kAsked:
      case State::kClosed:
        has_work_ = false;
        break;
    }
  }
}

void HttpConnection::Answer(HttpPage page) {
  if (state_ == State::kAsked) {
    Send(std::move(page), !parser_->keeps_alive());
  }
}

bool HttpConnection::Read() {
  if (needs_bytes_) {
    std::array<char, kReadBytes> buffer;
    const auto [outcome, count] = stream_.Read(buffer);
    if (outcome == SocketStream::Outcome::kNotTls) {
      Fail(400, "this server speaks only TLS; use https://");
      return true;
    }
    if (!Moved(outcome)) {
      return false;
    }
    received_.append(buffer.data(), count);
  }
  if (std::exchange(is_between_requests_, false)) {
    Enter(State::kReading, service_.limits.request_time);  // The time spent idle is not taken from the request's.
  }
  Judge(parser_->Read(received_));
  return state_ != State::kAsked;
}

void HttpConnection::Judge(HttpParser::Progress progress) {
  needs_bytes_ = progress == HttpParser::Progress::kNeedsMore;
  if (progress == HttpParser::Progress::kFault) {
    Fail(parser_->fault().status, parser_->fault().cause);
  } else if (progress == HttpParser::Progress::kWhole) {
    state_ = State::kAsked;
    events_ = POLLRDHUP;
    deadline_ = Clock::time_point::max();
    stalled_since_.reset();
    ask_(std::move(parser_->request()));
  } else if (progress == HttpParser::Progress::kHeaders) {
    if (std::optional<HttpPage> page = service_.refuse ? service_.refuse(parser_->request()) : std::nullopt) {
      Send(std::move(*page), !parser_->is_whole() || !parser_->keeps_alive());
    } else if (parser_->expects_continue()) {
      state_ = State::kInviting;
      unsent_head_ = "HTTP/1.1 100 Continue\r\n\r\n";
    }
  }
}

void HttpConnection::Fail(int status, std::string_view cause) { Send(FaultPage(service_, status, cause), true); }

void HttpConnection::Send(HttpPage page, bool is_last) {
  is_last_ = is_last || !service_.limits.keep_alive;
  body_ = page.shared_body ? std::move(page.shared_body) : std::make_shared<const std::string>(std::move(page.body));
  const bool can_have_body = page.status != 204 && page.status != 304;
  head_ = fmt::format("HTTP/1.1 {} {}\r\n", page.status, ReasonPhrase(page.status));
  if (can_have_body) {
    AppendHeader("Content-Type", page.content_type, head_);
    AppendHeader("Content-Length", std::to_string(body_->size()), head_);
  }
  for (const auto& [name, value] : page.headers) {
    AppendHeader(name, value, head_);
  }
  head_ += is_last_ ? "Connection: close\r\n\r\n" : "\r\n";
  unsent_head_ = head_;
  unsent_body_ = can_have_body && !parser_->is_head() ? std::string_view(*body_) : "";
  has_work_ = true;
  Enter(State::kAnswering, service_.limits.answer_time);
}

bool HttpConnection::Write() {
  std::string_view& unsent = unsent_head_.empty() ? unsent_body_ : unsent_head_;
  const auto [outcome, count] = stream_.Write(unsent, !unsent_head_.empty() && !unsent_body_.empty());
  if (!Moved(outcome)) {
    return false;
  }
  unsent.remove_prefix(count);
  if (!unsent_head_.empty() || !unsent_body_.empty()) {
    return true;
  }
  body_.reset();
  if (state_ == State::kInviting) {
    state_ = State::kReading;
  } else if (is_last_) {
    stream_.EndWriting();
    Enter(State::kDraining, service_.limits.request_time);
  } else {
    parser_.emplace(service_.limits);
    needs_bytes_ = received_.empty();
    is_between_requests_ = true;
    Enter(State::kReading, service_.limits.request_time);
  }
  return true;
}

// Closing with bytes unread would reset the connection, and the client might lose the answer.
bool HttpConnection::Drain() {
  std::array<char, kReadBytes> buffer;
  return Moved(stream_.Read(buffer).outcome);
}

bool HttpConnection::Moved(SocketStream::Outcome outcome) {
  if (outcome == SocketStream::Outcome::kWantsRead) {
    events_ = POLLIN;
  } else if (outcome == SocketStream::Outcome::kWantsWrite) {
    events_ = POLLOUT;
  } else if (outcome != SocketStream::Outcome::kMoved) {
    Close();
  }
  return outcome == SocketStream::Outcome::kMoved;
}

void HttpConnection::Enter(State state, Duration allowed) {
  state_ = state;
  stalled_since_ = Clock::now();
  deadline_ = *stalled_since_ + allowed;
}

}  // namespace unidle
