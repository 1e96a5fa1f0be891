#include "server/board.h"

#include <utility>

#include "base/service.h"
#include "report/json_values.h"
#include "server/openapi.h"

namespace unidle::server {

void Board::Show(const store::Contents& contents) {
  const std::scoped_lock lock(mutex_);
  contents_ = contents.revision >= contents_.revision ? contents : contents_;
}

store::Contents Board::contents() const {
  const std::scoped_lock lock(mutex_);
  return contents_;
}

void Board::AddCollector(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  collectors_.try_emplace(name);
}

void Board::Report(const std::string& name, const Status& outcome) {
  const std::string error = outcome ? "" : outcome.error().message;
  std::unique_lock lock(mutex_);
  Health& health = collectors_[name];
  const bool is_news = std::exchange(health.error, error) != error || (outcome && !health.last_success);
  if (outcome) {
    health.last_success = Time{std::chrono::floor<std::chrono::seconds>(Now())};
  }
  lock.unlock();
  if (is_news) {
    Log(outcome ? "Collecting from " + name : "Cannot collect from " + name + ", and will try again: " + error);
  }
}

std::string Board::StatusJson(const Grant& grant) const {
  using json::Out;
  const std::scoped_lock lock(mutex_);
  Out collectors = Out::array();
  for (const auto& [name, health] : collectors_) {
    collectors.push_back(
        {{"name", name},
         {"last_success", health.last_success ? Out(FormatIso(*health.last_success)) : Out(nullptr)},
         {"error", json::TextIf(grant.is_limited() && !health.error.empty() ? "failed" : health.error)}});
  }
  const Span history = contents_.history;
  return json::Dump({{"schema", 1},
                     {"version", kVersion},
                     {"revision", contents_.revision},
                     {"history", history.empty() ? Out(nullptr) : json::WindowOf(history)},
                     {"runs", grant.is_limited() ? Out(nullptr) : Out(contents_.runs)},
                     {"accounts", grant.is_limited() ? Out(grant.accounts) : Out(nullptr)},
                     {"collectors", std::move(collectors)}});
}

}  // namespace unidle::server
