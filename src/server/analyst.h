#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <string>

#include "advice/audit.h"
#include "advice/simulation.h"

namespace unidle::server {

template <typename T>
struct Revised {
  std::shared_ptr<const T> result;
  std::int64_t revision = 0;
};

// Audits and replays what the store has. Any thread may call it.
class Analyst {
 public:
  explicit Analyst(std::string store_path) : store_path_(std::move(store_path)) {}

  // Of at least that revision. Prices and capacity must be the same in every call.
  // `is_limited` leaves out what could tell of others than the selection.
  Result<Revised<Audit>> AuditOf(const AuditOptions& options, bool is_limited, std::int64_t revision);
  [[nodiscard]] Result<Revised<Simulation>> SimulationOf(SimulationOptions options) const;

 private:
  const std::string store_path_;
  // The last audit is kept, since its findings, jobs and page are asked for one after another.
  std::mutex mutex_;
  std::string last_key_;
  std::int64_t last_revision_ = 0;
  std::shared_future<Result<Revised<Audit>>> last_;  // The first to need it works it out.
};

}  // namespace unidle::server
