#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/input.h"
#include "base/time_reader.h"
#include "formats/kubernetes/state_metrics.h"
#include "formats/table/columns.h"
#include "model/history.h"

namespace unidle {

struct ReadOptions {
  TimeReader times;
  ColumnMap columns;
  std::string header;                     // For a table that has none.
  std::optional<char> decimal_mark;       // For tables where "1,234" could be read two ways.
  std::optional<Duration> dmon_interval;  // dcgmi dmon prints no times.
};

struct Source {
  std::string name;
  std::string format;
  std::int64_t records = 0;
  std::int64_t skipped = 0;
  std::string first_fault;  // "name:line: cause" of the first record skipped.
};

// Why one record cannot be read. `cause` is fixed text, so that records can be counted by it.
struct Fault {
  std::string cause;
  std::string value;
};

template <typename T>
using Parsed = std::expected<T, Fault>;

inline std::unexpected<Fault> Unreadable(std::string cause, std::string_view value = {}) {
  return std::unexpected(Fault{std::move(cause), std::string(value)});
}

// What the readers have collected, before duplicates are merged and runs are tied to nodes.
struct Records {
  ReadOptions options;
  std::shared_ptr<Names> names = std::make_shared<Names>();
  std::shared_ptr<Telemetry> telemetry = std::make_shared<Telemetry>();
  std::vector<Run> runs;
  std::vector<Node> nodes;
  std::vector<Outage> outages;
  std::vector<Failure> failures;
  std::vector<Reservation> reservations;
  std::vector<Quota> quotas;
  std::vector<std::pair<Name, std::string>> node_aliases;
  StateMetrics state_metrics;
  std::vector<Source> sources;
  Notes notes;
  Span queried = kAlways;
  Scheduler scheduler = Scheduler::kUnknown;

  std::size_t listed_hosts = 0;

  bool has_job_history = false;
  bool has_queue_listing = false;  // A whole list of jobs or pods, waiting ones included.
  bool has_node_events = false;
  bool has_quotas = false;
  bool lacks_waits = false;
  bool lacks_users = false;
  bool slurm_tracks_gpus = false;

  Name Intern(std::string_view text) const { return names->Intern(text); }
  void SetFormat(std::string_view format) { sources.back().format = format; }
  // Counts one record of the current source as read, or as skipped for its fault.
  void Count(const Parsed<void>& outcome, const Input& input, std::int64_t line) {
    if (outcome) {
      ++sources.back().records;
    } else {
      Skip(outcome.error(), input, line);
    }
  }
  void Skip(const Fault& fault, const Input& input, std::int64_t line);
  // Expands a host list that describes the cluster, within the limit on all such lists together.
  Parsed<std::vector<std::string>> ListHosts(std::string_view list);
};

}  // namespace unidle
