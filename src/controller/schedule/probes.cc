#include "controller/schedule/probes.h"

#include "base/service.h"

namespace unidle::controller {
namespace {

constexpr Duration kMostSilence = std::chrono::seconds{60};
constexpr Duration kPageAge = std::chrono::milliseconds{200};

}  // namespace

Status Probes::Listen(const std::string& address) {
  beat_ = Now();
  if (!address.empty()) {
    auto server = HttpServer::Listen(address, [this](std::string_view path) { return Answer(path); });
    if (!server) {
      return std::unexpected(Error{server.error().kind, "--listen: " + server.error().message});
    }
    server_ = std::move(*server);
    Log("Serving /metrics, /healthz and /readyz on " + server_->address());
  }
  return {};
}

void Probes::Publish(bool is_ready, const std::function<std::string()>& metrics) {
  if (!server_) {
    return;
  }
  const Time now = Now();
  const bool is_old = now >= written_ + kPageAge;
  std::string page = is_old ? metrics() : "";
  const std::scoped_lock lock(mutex_);
  beat_ = now;
  is_ready_ = is_ready;
  if (is_old) {
    metrics_ = std::move(page);
    written_ = now;
  }
}

HttpPage Probes::Answer(std::string_view path) {
  const std::scoped_lock lock(mutex_);
  if (path == "/metrics") {
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = metrics_};
  }
  if (path != "/healthz" && path != "/readyz") {
    return {.status = 404, .body = "There are /metrics, /healthz and /readyz.\n"};
  }
  if (Now() > beat_ + kMostSilence) {
    return {.status = 503, .body = "The main loop has stopped.\n"};
  }
  return path == "/readyz" && !is_ready_ ? HttpPage{.status = 503, .body = "A watch is not current.\n"}
                                         : HttpPage{.body = "ok\n"};
}

}  // namespace unidle::controller
