#include "formats/faults.h"

#include <algorithm>
#include <map>

#include "base/escape.h"
#include "base/json.h"
#include "base/json_stream.h"
#include "formats/table/strict_table.h"

namespace unidle {
namespace {

constexpr std::size_t kMostEvents = 2'000'000;

struct Event {
  Duration time{};
  bool ends = false;
  std::string node;
};

// Gives the cause if the event cannot be read.
std::optional<std::string> Add(std::string_view node, std::string days, std::string_view type,
                               std::vector<Event>& events) {
  if (node.empty()) {
    return "the event has no node_id";
  }
  std::ranges::replace(days, ',', '.');
  const std::optional<Duration> time = DurationOf(ParseNumber(days).value_or(-1) * 86400);
  if (!time) {
    return "event_time " + Quoted(days) + ": write the days since the history began";
  }
  if (!IsOneOf(Squash(type), {"faultstart", "faultend"})) {
    return "event_type " + Quoted(type) + ": write fault_start or fault_end";
  }
  if (events.size() >= kMostEvents) {
    return "past the limit of 2 million events";
  }
  events.push_back({*time, Squash(type) == "faultend", std::string(node)});
  return std::nullopt;
}

Result<std::vector<Event>> ReadEvents(const std::string& path) {
  std::vector<Event> events;
  Input input = UNIDLE_TRY(Input::Open(path));
  if (const std::string_view head = Trim(input.Peek(4096)); head.starts_with('[') || head.starts_with('{')) {
    JsonParser parser;
    UNIDLE_TRY(SplitJson(input, {}, [&](const JsonPiece& piece) -> Status {
      const Result<Json> event = parser.Parse(piece.text);
      if (event && event->is_array() && event->Items().empty()) {
        return {};  // The list itself, after its events.
      }
      const auto cause = event ? Add(Trim((*event)["node_id"].Text()), (*event)["event_time"].Text(),
                                     (*event)["event_type"].Text(), events)
                               : event.error().message;
      return cause ? InputError(input.At(piece.line, *cause)) : Status();
    }));
    return events;
  }
  StrictTable table = UNIDLE_TRY(StrictTable::From(std::move(input), {"event_type"}, "node_id,event_time,event_type"));
  const auto node = table.Find({"node_id", "node"});
  const auto time = table.Find({"event_time"});
  const auto type = table.Find({"event_type"});
  while (UNIDLE_TRY(table.Next())) {
    if (const auto cause = Add(table.Text(node), std::string(table.Text(time)), table.Text(type), events)) {
      return table.Fault(*cause);
    }
  }
  return events;
}

}  // namespace

Result<std::vector<NodeFault>> ReadFaults(const std::string& path) {
  std::vector<Event> events = UNIDLE_TRY(ReadEvents(path));
  if (events.empty()) {
    return InputError(path + ":1: there are no fault events");
  }
  std::ranges::sort(events, {}, [](const Event& event) { return std::tie(event.time, event.ends, event.node); });
  // A node is down while any of its faults is open.
  std::vector<NodeFault> faults;
  std::map<std::string_view, std::pair<int, std::size_t>> open;
  for (const Event& event : events) {
    const auto [entry, is_new] = open.try_emplace(event.node);
    auto& [depth, fault] = entry->second;
    if (!event.ends) {
      if (++depth == 1) {
        fault = faults.size();
        faults.push_back({event.node, event.time});
      }
    } else if (is_new) {
      faults.push_back({event.node, {}, event.time});
    } else if (depth > 0) {
      --depth;
      faults[fault].to = depth == 0 ? Maybe(event.time) : Maybe<Duration>();
    }
  }
  return faults;
}

}  // namespace unidle
