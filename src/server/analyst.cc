#include "server/analyst.h"

#include <fmt/core.h>

#include <utility>

#include "base/escape.h"
#include "store/store.h"

namespace unidle::server {
namespace {

// A store that cannot be read is no fault of the asker's.
Result<std::int64_t> Load(const std::string& path, Maybe<Time>& from, Maybe<Time>& to, Records& records) {
  store::Period period{from, to};
  const Result<store::Store> store = store::Store::OpenToRead(path);
  Result<std::int64_t> revision = store ? store->Load(period, records) : std::unexpected(store.error());
  if (!revision && revision.error().kind != ErrorKind::kUnusable) {
    revision.error().kind = ErrorKind::kExternal;
  }
  from = period.from;
  to = period.to;
  return revision;
}

std::string KeyOf(const AuditOptions& options, bool is_limited) {
  std::string key =
      fmt::format("{} {} {} {} {} {}", is_limited, options.replay, EpochSeconds(options.from.value_or(kDistantPast)),
                  EpochSeconds(options.to.value_or(kDistantFuture)), ForUrl(options.user), ForUrl(options.job));
  for (const std::string& account : options.accounts) {
    key += " " + ForUrl(account);
  }
  return key;
}

void Conceal(Audit& audit) {
  Notes kept;
  for (Warning warning : audit.notes.warnings()) {
    warning.examples.clear();
    kept.Merge(warning);
  }
  audit.notes = std::move(kept);
  audit.sources.clear();
}

Result<Revised<Audit>> MakeAudit(const std::string& path, AuditOptions options, bool is_limited) {
  Records records;
  const std::int64_t revision = UNIDLE_TRY(Load(path, options.from, options.to, records));
  Progress progress(Progress::Mode::kSilent);
  Result<Audit> audit = RunAudit(std::move(records), options, progress);
  if (!audit) {
    // There is no input here but the part of the history that was asked for.
    constexpr std::string_view kInput = "the input has";
    if (std::string& message = audit.error().message; message.starts_with(kInput)) {
      message.replace(0, kInput.size(), options.from || options.to ? "this period has" : "the history has");
    }
    return std::unexpected(audit.error());
  }
  if (is_limited) {
    Conceal(*audit);
  }
  return Revised<Audit>{std::make_shared<const Audit>(std::move(*audit)), revision};
}

}  // namespace

Result<Revised<Audit>> Analyst::AuditOf(const AuditOptions& options, bool is_limited, std::int64_t revision) {
  const std::string key = KeyOf(options, is_limited);
  std::unique_lock lock(mutex_);
  if (last_key_ != key || last_revision_ < revision) {
    last_ = std::async(std::launch::deferred, MakeAudit, store_path_, options, is_limited).share();
    last_key_ = key;
    last_revision_ = revision;
  }
  const auto shared = last_;
  lock.unlock();
  Result<Revised<Audit>> audit = shared.get();
  if (!audit) {
    lock.lock();
    last_key_.clear();
  }
  return audit;
}

Result<Revised<Simulation>> Analyst::SimulationOf(SimulationOptions options) const {
  Records records;
  const std::int64_t revision = UNIDLE_TRY(Load(store_path_, options.from, options.to, records));
  Progress progress(Progress::Mode::kSilent);
  Simulation simulation = UNIDLE_TRY(Simulate(std::move(records), options, progress));
  return Revised<Simulation>{std::make_shared<const Simulation>(std::move(simulation)), revision};
}

}  // namespace unidle::server
