#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/api.h"
#include "server/collector.h"

namespace unidle::server {

struct Keeping {
  std::vector<std::unique_ptr<Collector>> collectors;
  Duration every{};
  Maybe<Duration> retention;
};

struct Listening {
  std::string address;
  std::string certificate_pem;
  std::string key_pem;
  Access access;
};

// One reading of each source. A source that fails does not keep the others from being read.
Status CollectOnce(const Keeping& keeping, store::Store& store);
// Returns only if it cannot start. SIGINT and SIGTERM end the process, without waiting for long work.
Status Serve(ApiOptions options, Listening listening, const Keeping& keeping, store::Store& store);

}  // namespace unidle::server
