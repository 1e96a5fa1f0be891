#include "store/usage.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "store/summarize.h"
#include "store/values.h"

namespace unidle::store {
namespace {

// A host's name can be an exporter's pod, which changes for ever.
constexpr std::size_t kMostHosts = 16;
constexpr Duration kLongestOverlap = std::chrono::minutes{20};

DeviceLabels ReadLabels(Json json, std::string_view instance) {
  DeviceLabels labels{.uuid = json["uuid"].Text(),
                      .host_is_file_name = json["host_is_file_name"].IsTrue(),
                      .index = static_cast<int>(WholeOf(json["index"])),
                      .instance = std::string(Cut(instance, '/').first),
                      .profile = std::string(Cut(instance, '/').second),
                      .model = json["model"].Text(),
                      .share = WholeOf(json["units"])};
  labels.hosts = json["hosts"].Texts();
  return labels;
}

// A card that turns up under another host's name has moved, as clouds' do, and its past stays where it was. But a
// card that has two names at once has two exporters.
Result<std::string> PlaceOf(const Card& card, const Telemetry& telemetry, const Database& database) {
  std::vector<std::string> names;
  for (const auto& [rank, host] : card.hosts) {
    if (rank == 0 && !host.contains("dcgm")) {
      names.push_back(Lower(host.find_first_not_of("0123456789.") == std::string::npos ? host : Cut(host, '.').first));
    }
  }
  Span extent = kNever;
  for (const auto& [instance, device] : card.devices) {
    const Span own = telemetry.Extent(telemetry.devices()[device]);
    extent = {std::min(extent.from, own.from), std::max(extent.to, own.to)};
  }
  std::vector<std::pair<std::string, std::int64_t>> known;  // The latest first.
  UNIDLE_TRY(database.Query("SELECT place, id FROM devices WHERE card = ? ORDER BY id DESC",
                            {std::string_view(card.key)},
                            [&](const SqlRow& row) { known.emplace_back(row.Text(0), row.Integer(1)); }));
  for (const auto& [place, device] : known) {
    if (names.empty() || place.empty() || std::ranges::count(names, place) > 0) {
      return place;
    }
  }
  // Each reading of a live source repeats the end of the one before.
  const Time from = std::min(extent.from + kLongestOverlap, extent.to);
  for (const auto& [place, device] : known) {
    if (UNIDLE_TRY(database.Integer("SELECT 1 FROM usage WHERE begins > ?1 AND begins <= ?3 AND device = ?4 AND last "
                                    ">= ?2 AND first <= ?3 LIMIT 1",
                                    {Sql(from - kSummaryLength), Sql(from), Sql(extent.to), device}))) {
      return place;
    }
  }
  return names.empty() ? "" : names.front();
}

// Returns the device's number.
Result<std::int64_t> PutDevice(const Card& card, std::string_view place, std::string_view instance, GpuUnits share,
                               Database& database) {
  const std::string_view key = card.key;
  JsonParser parser;
  DeviceLabels old{.host_is_file_name = true};
  SqlValue number;
  std::string stored;
  UNIDLE_TRY(database.Query("SELECT id, labels FROM devices WHERE card = ? AND place = ? AND instance = ?",
                            {key, place, instance}, [&](const SqlRow& row) {
                              number = row.Integer(0);
                              stored = row.Text(1);
                              old = ReadLabels(parser.Parse(stored).value_or(Json()), instance);
                            }));
  std::vector<std::string> hosts = card.host_is_file_name || !place.empty() ? old.hosts : std::vector<std::string>();
  const auto add = [&](const std::string& host) {
    if (hosts.size() < kMostHosts && std::ranges::count(hosts, host) == 0) {
      hosts.push_back(host);
    }
  };
  for (const auto& [rank, host] : card.hosts) {
    add(host);
  }
  std::ranges::for_each(old.hosts, add);
  const std::string labels = Dump({{"uuid", card.uuid},
                                   {"hosts", hosts},
                                   {"host_is_file_name", card.host_is_file_name && old.host_is_file_name},
                                   {"index", card.index < 0 ? old.index : card.index},
                                   {"model", card.model.empty() ? old.model : card.model},
                                   {"units", share}});
  if (labels == stored) {
    return std::get<std::int64_t>(number);
  }
  return UNIDLE_TRY(database.Integer("INSERT OR REPLACE INTO devices VALUES (?, ?, ?, ?, ?) RETURNING id",
                                     {number, key, place, instance, std::string_view(labels)}))
      .value_or(0);
}

Status PutSummary(std::int64_t device, Time begins, Summary summary, Duration step, Database& database) {
  std::string stored;
  UNIDLE_TRY(database.Query("SELECT points FROM usage WHERE begins = ? AND device = ?", {Sql(begins), device},
                            [&](const SqlRow& row) { stored = row.Text(0); }));
  if (!stored.empty()) {
    std::optional<Summary> old = Summary::Unpack(stored);
    if (!old) {
      return Damaged("usage");
    }
    old->Merge(summary, step);
    summary = std::move(*old);
  }
  Span extent = kNever;
  for (const std::vector<Point>& points : summary.points) {
    for (const Point& point : points) {
      extent.Include(begins + point.time);
    }
  }
  const std::string packed = summary.Pack();
  return packed == stored ? Status()
                          : database.Execute("INSERT OR REPLACE INTO usage VALUES (?, ?, ?, ?, ?)",
                                             {Sql(begins), device, Sql(extent.from), Sql(extent.to), SqlBytes{packed}});
}

void Replay(const Summary& summary, Time begins, std::uint32_t device, Telemetry& telemetry) {
  std::vector<std::vector<std::uint32_t>> tags(summary.holders.size());
  for (std::size_t i = 0; i < kMetricCount; ++i) {
    const auto metric = static_cast<Metric>(i);
    const double per_unit = 1 / QuantumOf(metric);
    for (const Point& point : summary.points[i]) {
      std::vector<std::uint32_t>& set = tags[static_cast<std::size_t>(point.holders)];
      if (set.empty()) {
        for (const auto& [account, name] : summary.holders[static_cast<std::size_t>(point.holders)]) {
          set.push_back(telemetry.FindHolder(device, account, name));
        }
        set.resize(std::max<std::size_t>(set.size(), 1), Telemetry::kNoHolder);
      }
      for (const std::uint32_t tag : set) {
        telemetry.Add({device, metric, tag}, begins == kUntimed ? Maybe<Time>() : begins + point.time,
                      static_cast<double>(point.value) / per_unit);
      }
    }
  }
}

}  // namespace

Status AddUsage(const Telemetry& telemetry, Duration step, Database& database) {
  const auto has_untimed = [](const Device& device) { return !device.untimed.empty(); };
  // A scrape with no time is the present, until the next one.
  if (std::ranges::any_of(telemetry.devices(), has_untimed)) {
    UNIDLE_TRY(database.Execute("DELETE FROM usage WHERE begins = ?", {Sql(kUntimed)}));
  }
  for (const Card& card : telemetry.cards()) {
    const std::string place = UNIDLE_TRY(PlaceOf(card, telemetry, database));
    for (const auto& [instance, index] : card.devices) {
      const Device& device = telemetry.devices()[index];
      const std::int64_t number = UNIDLE_TRY(PutDevice(card, place, instance, device.share, database));
      for (auto& [begins, summary] : Summarize(telemetry, device, step)) {
        UNIDLE_TRY(PutSummary(number, begins, std::move(summary), step, database));
      }
    }
  }
  return telemetry.store().status();
}

Status ForgetUsage(Time before, Database& database) {
  return database.Execute("DELETE FROM usage WHERE begins > ? AND begins <= ?",
                          {Sql(kUntimed), Sql(before - kSummaryLength)});
}

Result<Span> UsageExtent(const Database& database) {
  Span extent = kNever;
  UNIDLE_TRY(database.Query(
      "SELECT first, last FROM usage WHERE begins IN (SELECT min(begins) FROM usage WHERE begins > ?1 UNION "
      "SELECT max(begins) FROM usage WHERE begins > ?1)",
      {Sql(kUntimed)}, [&](const SqlRow& row) {
        extent.Include(TimeAt(row, 0));
        extent.Include(TimeAt(row, 1));
      }));
  return extent;
}

Status LoadUsage(Span span, const Database& database, Telemetry& telemetry) {
  std::map<std::int64_t, std::pair<DeviceLabels, std::optional<std::uint32_t>>> devices;
  JsonParser parser;
  std::map<std::string, std::string> latest_places;
  UNIDLE_TRY(database.Query("SELECT id, instance, labels, place FROM devices ORDER BY id DESC", [&](const SqlRow& row) {
    DeviceLabels& labels = devices[row.Integer(0)].first =
        ReadLabels(parser.Parse(row.Text(2)).value_or(Json()), row.Text(1));
    // To the ledger a card stays in one node, so in each earlier place it is another card.
    if (!labels.uuid.empty() && latest_places.try_emplace(labels.uuid, row.Text(3)).first->second != row.Text(3)) {
      labels.uuid.append("@").append(row.Text(3));
    }
  }));
  bool damaged = false;
  const auto load = [&](const SqlRow& row) {
    auto& [labels, device] = devices[row.Integer(1)];
    const std::optional<Summary> summary = Summary::Unpack(row.Text(2));
    if (!device && !labels.hosts.empty()) {
      device = telemetry.FindDevice(labels);
    }
    if (summary && device) {
      Replay(*summary, TimeAt(row, 0), *device, telemetry);
    } else {
      damaged = true;
    }
  };
  const std::string sql =
      "SELECT begins, device, points FROM usage WHERE begins BETWEEN ? AND ? ORDER BY begins, device";
  UNIDLE_TRY(database.Query(sql, {Sql(kUntimed), Sql(kUntimed)}, load));
  UNIDLE_TRY(
      database.Query(sql, {Sql(std::max(span.from - kSummaryLength, kUntimed) + Duration{1}), Sql(span.to)}, load));
  return damaged ? Damaged("usage") : telemetry.store().status();
}

}  // namespace unidle::store
