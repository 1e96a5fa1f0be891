#include "store/store.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/service.h"
#include "formats/assemble.h"
#include "store/events.h"
#include "store/nodes.h"
#include "store/runs.h"
#include "store/schema.h"
#include "store/sources.h"
#include "store/spans.h"
#include "store/usage.h"

namespace unidle::store {
namespace {

// Whether a quiet stretch is idle, and a pause periodic, depends on the time around it.
constexpr Duration kUsageMargin = std::chrono::hours{6};
// A server that restarts misses less than this.
constexpr Duration kLeastGap = std::chrono::minutes{5};
// A file covers only the time from its first job to its last, so a quiet night between two is no gap.
constexpr Duration kLeastGapInFiles = std::chrono::days{1};

bool IsBounded(Span span) { return span.from != kDistantPast && span.to != kDistantFuture; }

// When the records were made: for files, the last time in them.
Time SeenAt(const Records& records, const Reading& reading) {
  Time last = std::max(ExtentOf(records.runs, true).to, ExtentOf(records.runs, false).to);
  for (const Device& device : records.telemetry->devices()) {
    last = std::max(last, records.telemetry->Extent(device).to);
  }
  const Time now = TimeOfDay();
  return reading.at.value_or(last == kDistantPast ? now : last);
}

void Learn(const Records& records, const Reading& reading, Facts& facts) {
  ++facts.revision;
  facts.scheduler = std::max(facts.scheduler, records.scheduler);
  facts.asked_at = std::max(facts.asked_at, reading.at);
  facts.is_bounded |= records.has_job_history && IsBounded(records.queried);
  facts.has_job_history |= records.has_job_history;
  facts.has_queue_listing |= records.has_queue_listing;
  facts.has_node_events |= records.has_node_events;
  facts.has_quotas |= records.has_quotas;
  facts.first_asked_at = facts.first_asked_at ? facts.first_asked_at : reading.at;
  facts.list_lacks_users = records.has_queue_listing ? records.lacks_users : facts.list_lacks_users;
  facts.slurm_tracks_gpus |= records.slurm_tracks_gpus;
  facts.has_empty_holder_label |= records.telemetry->holders().size() == 1 && records.telemetry->ShowsAllocation();
}

void Tell(const Facts& facts, Records& records) {
  records.scheduler = std::max(records.scheduler, facts.scheduler);
  records.has_job_history |= facts.has_job_history;
  records.has_queue_listing |= facts.has_queue_listing;
  records.has_node_events |= facts.has_node_events;
  records.has_quotas |= facts.has_quotas;
  records.lacks_users |= facts.list_lacks_users && !facts.has_job_history;
  records.slurm_tracks_gpus |= facts.slurm_tracks_gpus;
  if (facts.has_empty_holder_label) {
    records.telemetry->NoteEmptyHolderLabel();
  }
}

// A fuller record of a time makes up for what an earlier one lacked, and for what was forgotten.
Status Cover(Span span, const Records& records, Facts& facts, Database& database) {
  for (const auto& [lacking, lacks] :
       {std::pair(UsersLacking(), records.lacks_users), std::pair(WaitsLacking(), records.lacks_waits)}) {
    UNIDLE_TRY(lacks ? lacking.Join(span, database) : lacking.Cut(span, database));
  }
  if (facts.forgotten_before > span.from) {
    facts.forgotten_before = span.from;
  }
  return JobsCollected().Join(span, database);
}

Span Hull(const std::vector<Span>& coverage) {
  return coverage.empty() ? kNever : Span{coverage.front().from, coverage.back().to};
}

// Outside this, GPUs would seem free only because nothing was collected.
Span KnownTime(const Facts& facts, const std::vector<Span>& coverage) {
  Span known = facts.is_bounded ? Hull(coverage) : kAlways;
  known.from = std::max(known.from, facts.forgotten_before.value_or(kDistantPast));
  return known;
}

Status Narrow(Span known, Period& period) {
  const Span asked{period.from.value_or(kDistantPast), period.to.value_or(kDistantFuture)};
  if (known.empty() || asked.Within(known).empty()) {
    return UnusableError(known.empty() ? "the store has no history yet"
                                       : fmt::format("the store has nothing in that period; its history is from {}{}",
                                                     FormatIso(known.from),
                                                     known.to == kDistantFuture ? "" : " to " + FormatIso(known.to)));
  }
  period.from = period.from ? asked.Within(known).from : period.from;
  period.to = period.to ? asked.Within(known).to : period.to;
  return {};
}

void WarnOfGaps(const std::vector<Span>& coverage, Span span, Duration least, Notes& notes) {
  Duration missed{};
  std::vector<Span> gaps;
  for (std::size_t i = 1; i < coverage.size(); ++i) {
    if (const Span gap = Span{coverage[i - 1].to, coverage[i].from}.Within(span); gap.length() >= least) {
      missed += gaps.emplace_back(gap).length();
    }
  }
  for (const Span gap : gaps) {
    notes.Warn("collection_gap",
               fmt::format("no jobs were collected for {} of the period; the GPUs of those that came and went then "
                           "count as free",
                           FormatDuration(missed)),
               FormatIso(gap.from) + " to " + FormatIso(gap.to));
  }
}

Status CheckSameCluster(const Records& records, const Reading& reading, const Facts& facts, const Database& database) {
  if (facts.scheduler != Scheduler::kUnknown && records.scheduler != Scheduler::kUnknown &&
      facts.scheduler != records.scheduler) {
    return InputError("a store holds one cluster, and this one has another scheduler's; choose another --store");
  }
  const std::optional<std::int64_t> holds_demo =
      UNIDLE_TRY(database.Integer("SELECT cluster IS ? FROM runs ORDER BY rowid DESC LIMIT 1", {kSyntheticCluster}));
  const bool is_demo = records.names->Find(kSyntheticCluster) != Name::kNone;
  if (holds_demo && (*holds_demo != 0) != is_demo && (reading.at || !records.runs.empty())) {
    return InputError(fmt::format("a store holds one cluster, and this one holds {}; choose another --store",
                                  is_demo ? "a real one, which the demo would spoil" : "the demo's"));
  }
  return {};
}

}  // namespace

bool Store::IsAt(const std::string& path) { return Database::IsFile(path, Format()); }

Result<Store> Store::OpenToWrite(const std::string& path) {
  return Store(UNIDLE_TRY(Database::OpenToKeep(path, Format())));
}

Result<Store> Store::OpenToRead(const std::string& path) {
  return Store(UNIDLE_TRY(Database::OpenKept(path, Format())));
}

Status Store::Add(Records& records, const Reading& reading) {
  FinishReading(records);
  const Time seen = SeenAt(records, reading);
  const Span covered = IsBounded(records.queried) ? records.queried : ExtentOf(records.runs, false);
  return database_.Write([&]() -> Status {
    Facts facts = UNIDLE_TRY(Facts::Read(database_));
    UNIDLE_TRY(CheckSameCluster(records, reading, facts, database_));
    UNIDLE_TRY(AddNodes(records, reading, facts, database_));
    UNIDLE_TRY(AddRuns(records, reading, seen, facts, database_));
    UNIDLE_TRY(AddEvents(records, seen, database_));
    UNIDLE_TRY(AddUsage(*records.telemetry, reading.step, database_));
    UNIDLE_TRY(AddSource(records, reading, seen, database_));
    if (records.has_job_history && covered.from <= covered.to) {
      UNIDLE_TRY(Cover(covered, records, facts, database_));
    }
    Learn(records, reading, facts);
    return facts.Write(database_);
  });
}

Status Store::Forget(Time before) {
  return database_.Write([&]() -> Status {
    Facts facts = UNIDLE_TRY(Facts::Read(database_));
    const std::int64_t changes = UNIDLE_TRY(database_.Integer("SELECT total_changes()")).value_or(0);
    UNIDLE_TRY(ForgetRuns(before, facts, database_));
    UNIDLE_TRY(ForgetEvents(before, database_));
    UNIDLE_TRY(ForgetUsage(before, database_));
    UNIDLE_TRY(database_.Execute("DELETE FROM sources WHERE seen < ? AND cursor IS NULL", {Sql(before)}));
    if (UNIDLE_TRY(database_.Integer("SELECT total_changes()")) == changes) {
      return {};
    }
    for (const Spans& spans : {JobsCollected(), UsersLacking(), WaitsLacking()}) {
      UNIDLE_TRY(spans.Cut({kDistantPast, before}, database_));
    }
    ++facts.revision;
    facts.forgotten_before = std::max(facts.forgotten_before, Maybe<Time>(before));
    return facts.Write(database_);
  });
}

Result<std::int64_t> Store::Revision() const { return UNIDLE_TRY(Facts::Read(database_)).revision; }

Result<Contents> Store::Describe() const {
  Contents contents;
  const auto look = [&]() -> Status {
    const Facts facts = UNIDLE_TRY(Facts::Read(database_));
    const std::vector<Span> coverage = UNIDLE_TRY(JobsCollected().Touching(kAlways, database_));
    contents.revision = facts.revision;
    contents.scheduler = facts.scheduler;
    contents.runs = UNIDLE_TRY(database_.Integer("SELECT count(*) FROM runs")).value_or(0);
    const Span usage = UNIDLE_TRY(UsageExtent(database_));
    const Span jobs = Hull(coverage);
    contents.history =
        Span{std::min(jobs.from, usage.from), std::max(jobs.to, usage.to)}.Within(KnownTime(facts, coverage));
    return {};
  };
  UNIDLE_TRY(database_.Read(look));
  return contents;
}

Result<Maybe<Time>> Store::CursorOf(const std::string& source) const {
  Maybe<Time> cursor;
  UNIDLE_TRY(database_.Query("SELECT cursor FROM sources WHERE name = ?", {std::string_view(source)},
                             [&](const SqlRow& row) { cursor = MaybeTimeAt(row, 0); }));
  return cursor;
}

Result<std::int64_t> Store::Load(Period& period, Records& records) const {
  Facts facts;
  const auto look = [&]() -> Status {
    facts = UNIDLE_TRY(Facts::Read(database_));
    std::vector<Span> coverage = UNIDLE_TRY(JobsCollected().Touching(kAlways, database_));
    const Span known = facts.revision == 0 ? kNever : KnownTime(facts, coverage);
    UNIDLE_TRY(Narrow(known, period));
    const Span span{period.from.value_or(kDistantPast), period.to.value_or(kDistantFuture)};
    Tell(facts, records);
    records.queried = records.queried.Within(known);
    UNIDLE_TRY(LoadRuns(span, Hull(coverage).to, facts, database_, records));
    UNIDLE_TRY(LoadNodes(database_, records));
    UNIDLE_TRY(LoadEvents(database_, records));
    UNIDLE_TRY(LoadUsage({span.from - kUsageMargin, span.to + kUsageMargin}, database_, *records.telemetry));
    records.lacks_users |= !UNIDLE_TRY(UsersLacking().Touching(span, database_)).empty();
    records.lacks_waits |= !UNIDLE_TRY(WaitsLacking().Touching(span, database_)).empty();
    // Telemetry that goes on after the last jobs makes the period longer.
    if (const Time last = UNIDLE_TRY(UsageExtent(database_)).to; !coverage.empty() && last > coverage.back().to) {
      coverage.push_back({last, last});
    }
    WarnOfGaps(coverage, span.Within(known), facts.is_bounded ? kLeastGap : kLeastGapInFiles, records.notes);
    return LoadSources(database_, records);
  };
  UNIDLE_TRY(database_.Read(look));
  return facts.revision;
}

}  // namespace unidle::store
