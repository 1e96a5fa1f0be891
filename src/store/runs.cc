#include "store/runs.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "formats/merge.h"
#include "formats/place.h"
#include "store/run_row.h"

namespace unidle::store {
namespace {

class RowReader {
 public:
  RowReader(const Database& database, Names& names) : database_(database), names_(names) {}

  Status Each(std::string_view condition, const SqlValues& values, const std::function<void(RunRow)>& take) {
    Status status;
    UNIDLE_TRY(database_.Query(std::string(kSelectRuns).append(condition), values, [&](const SqlRow& row) {
      Result<RunRow> read = ReadRow(row, names_, parser_);
      if (read) {
        take(std::move(*read));
      } else {
        status = std::unexpected(read.error());
      }
    }));
    return status;
  }

  Result<std::vector<RunRow>> All(std::string_view condition, const SqlValues& values = {}) {
    std::vector<RunRow> rows;
    UNIDLE_TRY(Each(condition, values, [&](RunRow row) { rows.push_back(std::move(row)); }));
    return rows;
  }

 private:
  const Database& database_;
  Names& names_;
  JsonParser parser_;
};

// Whether the two are one source's record of one run, at two times. Records of different sources stay apart.
bool IsSameRecord(const Run& old, const Run& now) {
  if (old.origin != now.origin) {
    return false;
  }
  if (old.is_pod()) {
    return old.submit || old.from_listing() || LifeOf(old).to >= LifeOf(now).from;
  }
  const auto index = [](const Run& run) { return run.slots().empty() ? -1 : run.slots()[0].index; };
  const bool other_part =
      old.origin == Origin::kTable && old.start && now.start && (old.nodes != now.nodes || index(old) != index(now));
  return !other_part && SameRun(old, now);
}

bool Replaces(const Run& now, const Run& old) {
  const bool is_later = now.end.value_or(kDistantFuture) >= old.end.value_or(kDistantPast);
  if (old.is_open()) {
    return !now.is_open() || ((now.start || !old.start) && is_later);
  }
  // A pod that was only lost from sight may turn up again. One that finished stays in sight, and ended only once.
  if (old.is_pod()) {
    const bool has_finished = !now.is_open() && now.outcome != Outcome::kUnknown;
    return old.outcome == Outcome::kUnknown && (is_later || has_finished) && (now.start || !old.start);
  }
  return (!now.is_open() || old.from_listing()) && is_later;
}

Run Combine(const Run& old, const Run& now) {
  const bool replaces = Replaces(now, old);
  Run run = replaces ? now : old;
  const Maybe<Time> eligible = run.eligible;
  Complete(run, replaces ? old : now);
  run.eligible = eligible;
  // It was sized when its node was sliced otherwise.
  if (old.start && old.gpus > 0 && old.counted_in == GpuCount::kCards && now.counted_in != GpuCount::kCards) {
    std::tie(run.gpus, run.counted_in) = std::pair(old.gpus, old.counted_in);
  }
  // A stretch of metrics may begin in the middle of a pod's life.
  for (Maybe<Time> Run::* time : {&Run::eligible, &Run::start}) {
    if (run.is_pod() && old.*time && now.*time) {
      run.*time = std::min(old.*time, now.*time);
    }
  }
  return run;
}

class RunWriter {
 public:
  RunWriter(Database& database, Names& names, Time seen, Maybe<Time> listed_before)
      : database_(database), names_(names), reader_(database, names), seen_(seen), listed_before_(listed_before) {}

  Status Put(Run run) {
    const bool listed = run.from_listing();
    run.origin = run.origin == Origin::kKeptPod ? Origin::kPodList : run.origin;
    const std::optional<RunRow> old = UNIDLE_TRY(Find(run));
    if (!old) {
      return WriteRow({std::move(run), 0, listed}, seen_, names_, database_);
    }
    // A pod that does not say when it ended ran at least until it was last seen running.
    if (run.is_pod() && old->listed && old->run.outcome == Outcome::kRunning && run.end && run.end == run.start) {
      run.end = std::max(run.end, listed_before_);
    }
    return WriteRow({Combine(old->run, run), old->key, listed}, seen_, names_, database_);
  }

  Status BeginListing() { return database_.Execute("UPDATE runs SET listed = 0 WHERE listed IS NOT NULL"); }

  // Accounting has all that a job's listing had, but for which GPUs it held. Nothing else has a pod.
  Status EndListing() {
    for (RunRow& row : UNIDLE_TRY(reader_.All("WHERE listed = 0"))) {
      Run& run = row.run;
      if (run.undated || (!run.is_pod() && (!run.start || !run.detail))) {
        UNIDLE_TRY(database_.Execute("DELETE FROM runs WHERE rowid = ?", {row.key}));
        continue;
      }
      if (run.is_open()) {
        run.outcome = Outcome::kUnknown;
        run.end = std::max({run.end, run.start, run.submit, listed_before_});
      }
      row.listed = false;
      UNIDLE_TRY(WriteRow(row, seen_, names_, database_));
    }
    return {};
  }

 private:
  Result<std::optional<RunRow>> Find(const Run& run) {
    std::optional<RunRow> found;
    const auto take = [&](RunRow row) {
      if (!found && IsSameRecord(row.run, run)) {
        found = std::move(row);
      }
    };
    const std::string_view id = run.id;
    if (!run.start || run.is_pod()) {
      UNIDLE_TRY(
          reader_.Each("WHERE id = ? AND submit IS ? ORDER BY start DESC LIMIT 64", {id, Sql(run.submit)}, take));
      return found;
    }
    // A table may use one id and submit time for thousands of runs, so each start is looked up on its own.
    for (const Maybe<Time> start : {run.start, Maybe<Time>()}) {
      if (!found) {
        UNIDLE_TRY(
            reader_.Each("WHERE id = ? AND submit IS ? AND start IS ?", {id, Sql(run.submit), Sql(start)}, take));
      }
    }
    return found;
  }

  Database& database_;
  Names& names_;
  RowReader reader_;
  Time seen_;
  Maybe<Time> listed_before_;
};

// A row gives the listing's record while it is listed, and a record of the history once it is watched or gone.
void Emit(RunRow row, Time until, const Facts& facts, Records& records) {
  Run& run = row.run;
  if (run.from_listing() && row.listed) {
    records.runs.push_back(run);
    if (!run.is_pod() || !facts.asked_at) {
      return;
    }
    if (run.start && !run.end) {
      run.end = std::max(until, *run.start);
    }
  }
  if (run.from_listing()) {
    run.origin = run.is_pod() ? Origin::kKeptPod : Origin::kTable;
  }
  records.runs.push_back(std::move(run));
}

}  // namespace

Span ExtentOf(const std::vector<Run>& runs, bool from_listing) {
  Span extent = kNever;
  for (const Run& run : runs) {
    for (const Maybe<Time> time : {run.submit, run.start, run.end}) {
      if (time && !run.undated && run.from_listing() == from_listing) {
        extent.Include(*time);
      }
    }
  }
  return extent;
}

Status AddRuns(Records& records, const Reading& reading, Time seen, Facts& facts, Database& database) {
  const Time listed_at = reading.at.value_or(ExtentOf(records.runs, true).to);
  // A file cannot be later than a scheduler that is asked.
  const bool is_old = !reading.at && facts.asked_at;
  const bool is_listing = records.has_queue_listing && !is_old;
  RunWriter writer(database, *records.names, seen, facts.listed_at);
  if (is_listing && !reading.only_changes) {
    UNIDLE_TRY(writer.BeginListing());
  }
  for (const Run& run : records.runs) {
    if (!is_old || !run.from_listing()) {
      UNIDLE_TRY(writer.Put(run));
    }
  }
  if (is_listing) {
    UNIDLE_TRY(writer.EndListing());
    facts.listed_at = std::max(facts.listed_at, Maybe<Time>(listed_at));
  }
  if (!reading.at) {
    return {};
  }
  // sacct names every waiting job each time. One that it has dropped is the rest of an array, under an earlier name.
  return database.Execute("DELETE FROM runs WHERE ends = ? AND origin = ? AND start IS NULL AND seen < ?",
                          {Sql(kDistantFuture), NameOf(Origin::kAccounting), Sql(seen)});
}

Status SizeRunsOn(const Node& node, Names& names, Database& database) {
  const std::string_view name = names[node.name];
  for (RunRow& row : UNIDLE_TRY(RowReader(database, names).All("WHERE nodes = ? AND start IS NOT NULL", {name}))) {
    Run& run = row.run;
    const bool in_units = run.counted_in >= GpuCount::kDevices && run.counted_in <= GpuCount::kMpsShares;
    if (const GpuUnits share = in_units ? UnitShare(node, run.counted_in) : 0; share > 0) {
      run.gpus = ToUnits(ToGpus(run.gpus) * ToGpus(share));
      run.counted_in = GpuCount::kCards;
      UNIDLE_TRY(WriteRow(row, row.seen, names, database));
    }
  }
  return {};
}

Status ForgetRuns(Time before, const Facts& facts, Database& database) {
  UNIDLE_TRY(database.Execute("DELETE FROM runs WHERE ends < ?", {Sql(before)}));
  return database.Execute("DELETE FROM runs WHERE ends = ? AND seen < ? AND (listed IS NULL OR ?)",
                          {Sql(kDistantFuture), Sql(before), SqlFlag(facts.listed_at < before)});
}

Status LoadRuns(Span span, Time until, const Facts& facts, const Database& database, Records& records) {
  RowReader reader(database, *records.names);
  if (span == kAlways) {
    return reader.Each("", {}, [&](RunRow row) { Emit(std::move(row), until, facts, records); });
  }
  std::set<std::string> open_jobs;
  std::set<std::int64_t> others;
  const auto take = [&](RunRow row) {
    if (row.run.is_open()) {
      open_jobs.emplace(row.run.id.contains("_[") ? row.run.id.substr(0, row.run.id.find('[')) : row.run.id);
    }
    Emit(std::move(row), until, facts, records);
  };
  const auto take_other = [&](RunRow row) {
    const Span life = LifeOf(row.run);
    if ((life.to < span.from || life.from > span.to) && others.insert(row.key).second) {
      take(std::move(row));
    }
  };
  UNIDLE_TRY(
      reader.Each("INDEXED BY runs_by_ending WHERE ends >= ? AND begins <= ?", {Sql(span.from), Sql(span.to)}, take));
  // The present is part of every report, and the first and last runs say how far the history reaches.
  UNIDLE_TRY(reader.Each("WHERE listed IS NOT NULL", {}, take_other));
  UNIDLE_TRY(reader.Each("WHERE listed IS NULL ORDER BY begins LIMIT 1", {}, take_other));
  UNIDLE_TRY(
      reader.Each("WHERE listed IS NULL AND ends < ? ORDER BY ends DESC LIMIT 1", {Sql(kDistantFuture)}, take_other));
  // Another record may tell that an open run has ended, or that a waiting array's tasks have run.
  for (const std::string& job : std::exchange(open_jobs, {})) {
    const std::string last = job.ends_with('_') ? job + "~" : job;
    UNIDLE_TRY(reader.Each("WHERE id BETWEEN ? AND ?", {std::string_view(job), std::string_view(last)}, take_other));
  }
  return {};
}

}  // namespace unidle::store
