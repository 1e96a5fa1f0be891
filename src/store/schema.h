#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/sqlite.h"
#include "model/history.h"

namespace unidle::store {

const SqlFormat& Format();

// Times are milliseconds since 1970, and unknown is NULL.
inline SqlValue Sql(Time time) { return std::int64_t{time.time_since_epoch().count()}; }
inline SqlValue Sql(Maybe<Time> time) { return time ? Sql(*time) : SqlValue(); }
inline SqlValue SqlFlag(bool flag) { return std::int64_t{flag ? 1 : 0}; }
inline Time TimeAt(const SqlRow& row, int column) {
  return std::clamp(Time{Duration{row.Integer(column)}}, kDistantPast, kDistantFuture);
}
inline Maybe<Time> MaybeTimeAt(const SqlRow& row, int column) {
  return row.IsNull(column) ? Maybe<Time>() : TimeAt(row, column);
}

// What holds for the store as a whole.
struct Facts {
  std::int64_t revision = 0;
  Scheduler scheduler = Scheduler::kUnknown;
  Maybe<Time> listed_at;  // When the latest list of jobs or pods was made; of a file, the last time in it.
  Maybe<Time> asked_at;   // The latest reading of a live scheduler.
  Maybe<Time> first_asked_at;
  Maybe<Time> forgotten_before;
  bool is_bounded = false;  // Some source knew which period it covers, so the time outside `coverage` is unknown.
  bool has_job_history = false;
  bool has_queue_listing = false;
  bool has_node_events = false;
  bool has_quotas = false;
  bool list_lacks_users = false;
  bool slurm_tracks_gpus = false;
  bool has_empty_holder_label = false;

  static Result<Facts> Read(const Database& database);
  Status Write(Database& database) const;
};

std::unexpected<Error> Damaged(std::string_view table);

}  // namespace unidle::store
