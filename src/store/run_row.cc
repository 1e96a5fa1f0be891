#include "store/run_row.h"

#include <array>
#include <utility>

#include "store/schema.h"
#include "store/values.h"

namespace unidle::store {
namespace {

constexpr auto kOrigins = std::to_array<std::string_view>(
    {"accounting", "table", "kept_pod", "pod_metrics", "queue", "pod_list", "telemetry"});
constexpr auto kCounts = std::to_array<std::string_view>(
    {"cards", "devices", "mig_instances", "shards", "mps_shares", "memory_mib", "unknown"});
constexpr auto kWaitReasons = std::to_array<std::string_view>({"unknown", "queue", "quota", "reservation"});
static_assert(kOrigins.size() == static_cast<std::size_t>(Origin::kTelemetry) + 1);
static_assert(kCounts.size() == static_cast<std::size_t>(GpuCount::kUnknown) + 1);

// In the order of their columns.
constexpr std::array kNameFields = {&Run::cluster, &Run::name,        &Run::user,  &Run::account,   &Run::partition,
                                    &Run::qos,     &Run::reservation, &Run::nodes, &Run::gpu_model, &Run::wanted_model};

constexpr unsigned kStartAssumed = 1;
constexpr unsigned kUndated = 2;
constexpr unsigned kUnnamed = 4;
constexpr unsigned kNodeFailed = 8;
constexpr unsigned kHoldsForFractions = 16;

std::int64_t FlagsOf(const Run& run) {
  return (run.start_assumed ? kStartAssumed : 0) | (run.undated ? kUndated : 0) | (run.unnamed ? kUnnamed : 0) |
         (run.node_failed ? kNodeFailed : 0) | (run.holds_for_fractions ? kHoldsForFractions : 0);
}

void SetFlags(std::uint64_t flags, Run& run) {
  run.start_assumed = (flags & kStartAssumed) != 0;
  run.undated = (flags & kUndated) != 0;
  run.unnamed = (flags & kUnnamed) != 0;
  run.node_failed = (flags & kNodeFailed) != 0;
  run.holds_for_fractions = (flags & kHoldsForFractions) != 0;
}

std::string DetailText(const RunDetail& detail, const Names& names) {
  Out slots = Out::array();
  for (const Slot& slot : detail.slots) {
    slots.push_back(Out::array({names[slot.node], slot.index, names[slot.card], slot.gpus, OrNull(slot.mean_kernel),
                                OrNull(slot.peak_memory_mib), OrNull(slot.total_memory_mib)}));
  }
  return Dump({{"slots", std::move(slots)},
               {"peak_kernel", OrNull(detail.peak_kernel)},
               {"ready", detail.ready ? Out((*detail.ready).time_since_epoch().count()) : Out()},
               {"failed_node", names[detail.failed_node]},
               {"least_gpu_units", detail.least_gpus}});
}

RunDetail ReadDetail(Json json, Names& names) {
  RunDetail detail{.peak_kernel = json["peak_kernel"].Number(),
                   .failed_node = names.Intern(json["failed_node"].String()),
                   .least_gpus = WholeOf(json["least_gpu_units"])};
  if (json["ready"].present()) {
    detail.ready = Time{Duration{WholeOf(json["ready"])}};
  }
  for (const Json slot : json["slots"].Items()) {
    detail.slots.push_back({names.Intern(slot.At(0).String()), static_cast<int>(WholeOf(slot.At(1))),
                            names.Intern(slot.At(2).String()), WholeOf(slot.At(3)), slot.At(4).Number(),
                            slot.At(5).Number(), slot.At(6).Number()});
  }
  return detail;
}

SqlValue TextOrNull(std::string_view text) { return text.empty() ? SqlValue() : SqlValue(text); }

template <typename Enum>
SqlValue WordOrNull(Enum value, std::span<const std::string_view> words) {
  return value == Enum{} ? SqlValue() : SqlValue(WordOf(value, words));
}

}  // namespace

std::string_view NameOf(Origin origin) { return WordOf(origin, kOrigins); }

Span LifeOf(const Run& run) {
  if (run.undated) {
    return kAlways;
  }
  const Time begins = std::min(
      {run.submit.value_or(kDistantFuture), run.eligible.value_or(kDistantFuture), run.start.value_or(kDistantFuture)});
  const Time first = begins == kDistantFuture ? run.end.value_or(kDistantPast) : begins;
  if (run.is_open()) {
    return {first, kDistantFuture};
  }
  return {first, run.end.value_or(run.start || run.eligible ? kDistantFuture : first)};
}

Result<RunRow> ReadRow(const SqlRow& row, Names& names, JsonParser& parser) {
  RunRow stored;
  Run& run = stored.run;
  int at = 0;
  run.id = row.Text(at++);
  run.origin = EnumOf<Origin>(row.Text(at++), kOrigins);
  for (Maybe<Time>* time : {&run.submit, &run.eligible, &run.start, &run.end}) {
    *time = MaybeTimeAt(row, at++);
  }
  run.limit = row.IsNull(at) ? Maybe<Duration>() : TimeAt(row, at).time_since_epoch();
  ++at;
  run.suspended = TimeAt(row, at++).time_since_epoch();
  run.outcome = EnumOf<Outcome>(row.Text(at++), kOutcomeNames);
  run.kind = EnumOf<Kind>(row.Text(at++), kKindNames);
  run.wait_reason = EnumOf<WaitReason>(row.Text(at++), kWaitReasons);
  run.gpus = row.Integer(at++);
  run.counted_in = EnumOf<GpuCount>(row.Text(at++), kCounts);
  run.cpus = static_cast<float>(row.Real(at++));
  run.memory_mib = static_cast<float>(row.Real(at++));
  run.raw_id = static_cast<std::uint32_t>(row.Integer(at++));
  run.node_count = static_cast<std::uint32_t>(row.Integer(at++));
  SetFlags(static_cast<std::uint64_t>(row.Integer(at++)), run);
  for (Name Run::* field : kNameFields) {
    run.*field = names.Intern(row.Text(at++));
  }
  if (const std::string_view detail = row.Text(at++); !detail.empty()) {
    const Result<Json> json = parser.Parse(detail);
    if (!json) {
      return Damaged("runs");
    }
    run.Detail() = ReadDetail(*json, names);
  }
  stored.listed = !row.IsNull(at);
  stored.seen = TimeAt(row, at + 3);
  stored.key = row.Integer(at + 4);
  if (run.id.empty() || run.gpus < 0) {
    return Damaged("runs");
  }
  return stored;
}

Status WriteRow(const RunRow& row, Time seen, const Names& names, Database& database) {
  static const std::string kWrite =
      "INSERT OR REPLACE INTO runs (id, origin, submit, eligible, start, finish, time_limit, suspended, outcome, kind, "
      "wait_reason, gpu_units, counted_in, cpus, memory_mib, raw_id, node_count, flags, cluster, name, user, account, "
      "part, qos, reservation, nodes, gpu_model, wanted_model, detail, listed, begins, ends, seen, rowid) VALUES "
      "(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)";
  const Run& run = row.run;
  SqlValues values = {std::string_view(run.id),
                      NameOf(run.origin),
                      Sql(run.submit),
                      Sql(run.eligible),
                      Sql(run.start),
                      Sql(run.end),
                      run.limit ? Sql(Time{*run.limit}) : SqlValue(),
                      Sql(Time{run.suspended}),
                      WordOrNull(run.outcome, kOutcomeNames),
                      WordOrNull(run.kind, kKindNames),
                      WordOrNull(run.wait_reason, kWaitReasons),
                      run.gpus,
                      WordOrNull(run.counted_in, kCounts),
                      double{run.cpus},
                      double{run.memory_mib},
                      std::int64_t{run.raw_id},
                      std::int64_t{run.node_count},
                      FlagsOf(run)};
  for (Name Run::* field : kNameFields) {
    values.push_back(TextOrNull(names[run.*field]));
  }
  const std::string detail = run.detail ? DetailText(*run.detail, names) : "";
  const Span life = LifeOf(run);
  values.insert(values.end(),
                {TextOrNull(detail), row.listed ? SqlFlag(true) : SqlValue(), Sql(life.from), Sql(life.to),
                 life.to == kDistantFuture ? Sql(seen) : SqlValue(), row.key == 0 ? SqlValue() : SqlValue(row.key)});
  return database.Execute(kWrite, values);
}

}  // namespace unidle::store
