#include "store/events.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "store/spans.h"
#include "store/values.h"

namespace unidle::store {
namespace {

constexpr auto kCauses = std::to_array<std::string_view>({"node", "ecc", "xid"});
constexpr auto kScopes = std::to_array<std::string_view>({"user", "account", "qos"});

// Slurm gives an event whole each time, perhaps with its end moved. An export from before it ended does not undo that.
std::string MoveEnd() {
  return fmt::format(" ON CONFLICT DO UPDATE SET ends = excluded.ends WHERE excluded.ends < {}",
                     kDistantFuture.time_since_epoch().count());
}

Spans OutagesOf(std::string_view node, GpuUnits gpus, bool powered_off) {
  return {"outages", "node = ? AND gpu_units = ? AND powered_off = ?", {node, gpus, SqlFlag(powered_off)}};
}

// Kubernetes shows an outage a stretch at a time.
Status AddOutages(Records& records, Database& database) {
  std::ranges::sort(records.outages, {}, &Outage::span);
  for (const Outage& outage : records.outages) {
    const std::string_view node = (*records.names)[outage.node];
    UNIDLE_TRY(records.scheduler == Scheduler::kKubernetes
                   ? OutagesOf(node, outage.gpus, outage.powered_off).Join(outage.span, database)
                   : database.Execute(
                         "INSERT INTO outages VALUES (?, ?, ?, ?, ?)" + MoveEnd(),
                         {node, outage.gpus, SqlFlag(outage.powered_off), Sql(outage.span.from), Sql(outage.span.to)}));
  }
  return {};
}

SqlValue WholeOrNull(std::optional<std::int64_t> value) { return value ? SqlValue(*value) : SqlValue(); }

std::optional<std::int64_t> WholeAt(const SqlRow& row, int column) {
  return row.IsNull(column) ? std::nullopt : std::optional(row.Integer(column));
}

}  // namespace

Status AddEvents(Records& records, Time seen, Database& database) {
  const auto text = [&](Name name) { return std::string_view((*records.names)[name]); };
  UNIDLE_TRY(AddOutages(records, database));
  for (const Failure& failure : records.failures) {
    UNIDLE_TRY(database.Execute("INSERT OR IGNORE INTO failures VALUES (?, ?, ?)",
                                {text(failure.node), Sql(failure.time), WordOf(failure.cause, kCauses)}));
  }
  for (const Reservation& reservation : records.reservations) {
    UNIDLE_TRY(database.Execute(
        "INSERT INTO reservations VALUES (?, ?, ?, ?)" + MoveEnd(),
        {text(reservation.name), text(reservation.nodes), Sql(reservation.span.from), Sql(reservation.span.to)}));
  }
  for (const auto& [node, alias] : records.node_aliases) {
    UNIDLE_TRY(database.Execute("INSERT OR REPLACE INTO aliases VALUES (?, ?, ?)",
                                {text(node), std::string_view(alias), Sql(seen)}));
  }
  if (records.has_quotas) {
    UNIDLE_TRY(database.Execute("DELETE FROM quotas"));
  }
  for (const Quota& quota : records.quotas) {
    UNIDLE_TRY(database.Execute("INSERT INTO quotas VALUES (?, ?, ?, ?, ?, ?)",
                                {text(quota.qos), WordOf(quota.scope, kScopes), WholeOrNull(quota.gpus),
                                 WholeOrNull(quota.jobs), text(quota.model), SqlFlag(quota.has_other_limits)}));
  }
  return {};
}

Status NotePresence(std::string_view node, Span span, Database& database) {
  return OutagesOf(node, 0, true).Cut(span, database);
}

Status ForgetEvents(Time before, Database& database) {
  for (const char* sql : {"DELETE FROM outages WHERE ends < ?", "DELETE FROM failures WHERE time < ?",
                          "DELETE FROM reservations WHERE ends < ?", "DELETE FROM nodes WHERE ends < ?",
                          "DELETE FROM aliases WHERE seen < ? AND node NOT IN (SELECT name FROM nodes)"}) {
    UNIDLE_TRY(database.Execute(sql, {Sql(before)}));
  }
  return {};
}

Status LoadEvents(const Database& database, Records& records) {
  const auto name = [&](const SqlRow& row, int column) { return records.Intern(row.Text(column)); };
  UNIDLE_TRY(database.Query("SELECT node, begins, ends, gpu_units, powered_off FROM outages", [&](const SqlRow& row) {
    records.outages.push_back({name(row, 0), {TimeAt(row, 1), TimeAt(row, 2)}, row.Integer(3), row.Integer(4) != 0});
  }));
  UNIDLE_TRY(database.Query("SELECT node, time, cause FROM failures", [&](const SqlRow& row) {
    records.failures.push_back({name(row, 0), TimeAt(row, 1), EnumOf<FailureCause>(row.Text(2), kCauses)});
  }));
  UNIDLE_TRY(database.Query("SELECT name, nodes, begins, ends FROM reservations", [&](const SqlRow& row) {
    records.reservations.push_back({name(row, 0), name(row, 1), {TimeAt(row, 2), TimeAt(row, 3)}});
  }));
  UNIDLE_TRY(database.Query("SELECT node, alias FROM aliases",
                            [&](const SqlRow& row) { records.node_aliases.emplace_back(name(row, 0), row.Text(1)); }));
  return database.Query(
      "SELECT qos, scope, gpu_units, jobs, gpu_model, has_other_limits FROM quotas", [&](const SqlRow& row) {
        records.quotas.push_back({name(row, 0), EnumOf<QuotaScope>(row.Text(1), kScopes), WholeAt(row, 2),
                                  WholeAt(row, 3), name(row, 4), row.Integer(5) != 0});
      });
}

}  // namespace unidle::store
