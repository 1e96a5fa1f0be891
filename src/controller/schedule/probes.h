#pragma once

#include <mutex>

#include "base/http_server.h"
#include "base/time.h"

namespace unidle::controller {

// Serves /metrics, /healthz and /readyz from what the main loop last published.
class Probes {
 public:
  // With no address it serves nothing.
  Status Listen(const std::string& address);
  // Also shows that the loop turns. `metrics` is called only when the page is old.
  void Publish(bool is_ready, const std::function<std::string()>& metrics);

 private:
  HttpPage Answer(std::string_view path);

  std::mutex mutex_;
  Time beat_;
  Time written_ = kDistantPast;
  bool is_ready_ = false;
  std::string metrics_;
  std::unique_ptr<HttpServer> server_;  // Last, so that its thread ends first.
};

}  // namespace unidle::controller
