#include "store/schema.h"

#include <array>
#include <map>
#include <utility>

namespace unidle::store {
namespace {

// Released statements never change. A new version is a further entry.
constexpr auto kMigrations = std::to_array<const char*>({R"(
CREATE TABLE facts (name TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;
CREATE TABLE sources (name TEXT PRIMARY KEY, cursor INTEGER, seen INTEGER NOT NULL, notes TEXT NOT NULL);
CREATE TABLE coverage (kind TEXT, begins INTEGER, ends INTEGER NOT NULL, PRIMARY KEY (kind, begins)) WITHOUT ROWID;

CREATE TABLE runs (
  id TEXT NOT NULL, origin TEXT NOT NULL, submit INTEGER, eligible INTEGER, start INTEGER, finish INTEGER,
  time_limit INTEGER, suspended INTEGER, outcome TEXT, kind TEXT, wait_reason TEXT,
  gpu_units INTEGER, counted_in TEXT, cpus REAL, memory_mib REAL, raw_id INTEGER, node_count INTEGER, flags INTEGER,
  cluster TEXT, name TEXT, user TEXT, account TEXT, part TEXT, qos TEXT, reservation TEXT, nodes TEXT,
  gpu_model TEXT, wanted_model TEXT, detail TEXT,
  listed INTEGER, begins INTEGER NOT NULL, ends INTEGER NOT NULL, seen INTEGER);
CREATE INDEX runs_by_id ON runs (id, submit, start);
CREATE INDEX runs_by_beginning ON runs (begins);
CREATE INDEX runs_by_ending ON runs (ends, begins);
CREATE INDEX runs_listed ON runs (listed) WHERE listed IS NOT NULL;

CREATE TABLE nodes (
  name TEXT PRIMARY KEY, begins INTEGER NOT NULL, ends INTEGER NOT NULL, watched INTEGER NOT NULL,
  changed INTEGER NOT NULL, spec TEXT NOT NULL);
CREATE TABLE aliases (node TEXT, alias TEXT, seen INTEGER NOT NULL, PRIMARY KEY (node, alias)) WITHOUT ROWID;
CREATE TABLE outages (
  node TEXT, gpu_units INTEGER, powered_off INTEGER, begins INTEGER, ends INTEGER NOT NULL,
  PRIMARY KEY (node, gpu_units, powered_off, begins)) WITHOUT ROWID;
CREATE TABLE failures (node TEXT, time INTEGER, cause TEXT, PRIMARY KEY (node, time, cause)) WITHOUT ROWID;
CREATE TABLE reservations (
  name TEXT, nodes TEXT, begins INTEGER, ends INTEGER NOT NULL, PRIMARY KEY (name, nodes, begins)) WITHOUT ROWID;
CREATE TABLE quotas (qos TEXT, scope TEXT, gpu_units INTEGER, jobs INTEGER, gpu_model TEXT, has_other_limits INTEGER);

CREATE TABLE devices (
  id INTEGER PRIMARY KEY, card TEXT NOT NULL, place TEXT NOT NULL, instance TEXT NOT NULL, labels TEXT NOT NULL,
  UNIQUE (card, place, instance));
CREATE TABLE usage (begins INTEGER NOT NULL, device INTEGER NOT NULL, first INTEGER, last INTEGER, points BLOB NOT NULL,
  UNIQUE (begins, device));
)"});

constexpr auto kSchedulers = std::to_array<std::pair<std::string_view, Scheduler>>(
    {{"is_slurm", Scheduler::kSlurm}, {"is_kubernetes", Scheduler::kKubernetes}});
constexpr auto kTimes =
    std::to_array<std::pair<std::string_view, Maybe<Time> Facts::*>>({{"listed_at", &Facts::listed_at},
                                                                      {"asked_at", &Facts::asked_at},
                                                                      {"first_asked_at", &Facts::first_asked_at},
                                                                      {"forgotten_before", &Facts::forgotten_before}});
constexpr auto kFlags = std::to_array<std::pair<std::string_view, bool Facts::*>>({
    {"is_bounded", &Facts::is_bounded},
    {"has_job_history", &Facts::has_job_history},
    {"has_queue_listing", &Facts::has_queue_listing},
    {"has_node_events", &Facts::has_node_events},
    {"has_quotas", &Facts::has_quotas},
    {"list_lacks_users", &Facts::list_lacks_users},
    {"slurm_tracks_gpus", &Facts::slurm_tracks_gpus},
    {"has_empty_holder_label", &Facts::has_empty_holder_label},
});

}  // namespace

const SqlFormat& Format() {
  static constexpr SqlFormat kFormat{.what = "store", .application_id = 0x756E'6973, .migrations = kMigrations};
  return kFormat;
}

Result<Facts> Facts::Read(const Database& database) {
  std::map<std::string, std::int64_t, std::less<>> values;
  UNIDLE_TRY(database.Query("SELECT name, value FROM facts WHERE value IS NOT NULL",
                            [&](const SqlRow& row) { values.emplace(row.Text(0), row.Integer(1)); }));
  Facts facts{.revision = values["revision"]};
  for (const auto& [name, scheduler] : kSchedulers) {
    facts.scheduler = values[std::string(name)] != 0 ? scheduler : facts.scheduler;
  }
  for (const auto& [name, field] : kFlags) {
    facts.*field = values[std::string(name)] != 0;
  }
  for (const auto& [name, field] : kTimes) {
    if (const auto found = values.find(name); found != values.end()) {
      facts.*field = std::clamp(Time{Duration{found->second}}, kDistantPast, kDistantFuture);
    }
  }
  return facts;
}

Status Facts::Write(Database& database) const {
  const std::string put = "INSERT OR REPLACE INTO facts VALUES (?, ?)";
  UNIDLE_TRY(database.Execute(put, {std::string_view("revision"), revision}));
  for (const auto& [name, one] : kSchedulers) {
    UNIDLE_TRY(database.Execute(put, {name, SqlFlag(scheduler == one)}));
  }
  for (const auto& [name, field] : kFlags) {
    UNIDLE_TRY(database.Execute(put, {name, SqlFlag(this->*field)}));
  }
  for (const auto& [name, field] : kTimes) {
    UNIDLE_TRY(database.Execute(put, {name, Sql(this->*field)}));
  }
  return {};
}

std::unexpected<Error> Damaged(std::string_view table) {
  return ExternalError("the store is damaged: a row of its table '" + std::string(table) + "' cannot be read");
}

}  // namespace unidle::store
