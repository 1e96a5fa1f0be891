#include "ledger/usage.h"

#include <algorithm>
#include <map>

#include "ledger/hosts.h"
#include "ledger/node_join.h"

namespace unidle {
namespace {

constexpr Duration kShortestColdStart = std::chrono::minutes{2};
constexpr Duration kLongestColdStart = std::chrono::hours{1};

// Xids 13, 31, 43, 45, 68 and 109 are raised by faulty programs far more often than by faulty GPUs.
bool IsHardwareXid(double code) {
  return code > 0 && std::ranges::count(std::array{13, 31, 43, 45, 68, 109}, static_cast<int>(code)) == 0;
}

// Both series hold their last value, so an error is a change; one that was there at the start is older than the input.
void AddErrors(const Device& device, Name node, History& history) {
  for (const Metric metric : {Metric::kXid, Metric::kEccErrors}) {
    const auto& track = device.tracks[static_cast<std::size_t>(metric)];
    if (!track) {
      continue;
    }
    std::optional<double> previous;
    for (SampleStore::Cursor cursor(history.telemetry->store(), *track); cursor.Peek() != nullptr;) {
      const Time time = cursor.Peek()->time;
      double value = 0;
      for (; cursor.Peek() != nullptr && cursor.Peek()->time == time; cursor.Pop()) {
        value = std::max(value, Telemetry::Value(metric, *cursor.Peek()));
      }
      if (previous && (metric == Metric::kXid ? value != *previous && IsHardwareXid(value) : value > *previous)) {
        history.failures.push_back({node, time, metric == Metric::kXid ? FailureCause::kXid : FailureCause::kEcc});
      }
      previous = value;
    }
  }
}

// A mean over the run, from jobstats or a table's column, stands in where no series was joined.
void AddMeans(const History& history, std::size_t index, const Bins& bins, bool selected, Usage& usage, Notes& notes) {
  const Run& run = history.runs[index];
  const Span span = run.held().Within(bins.window());
  const double running =
      run.end && run.suspended > Duration() ? 1 - Hours(run.suspended) / Hours(run.held().length()) : 1;
  for (const Slot& slot : run.slots()) {
    if (!slot.mean_kernel || span.empty()) {
      continue;
    }
    notes.Warn("utilization_is_mean",
               "some jobs have only a mean utilization: under 5% counts as idle, any other shortfall as stalled");
    RunUsage& measured = usage.For(index);
    measured.from_mean = true;
    const std::uint32_t node = history.FindNode(slot.node).value_or(RunUsage::kAnyNode);
    const double hours = ToGpus(slot.gpus) * Hours(span.length()) * running;
    const double kernel = *slot.mean_kernel;
    for (const auto& [bucket, share] :
         {std::pair(Bucket::kWorking, kernel),
          std::pair(kernel < kQuietKernel ? Bucket::kIdle : Bucket::kStalled, 1 - kernel)}) {
      measured.On(node)[bucket] += hours * share;
      if (selected) {
        usage.Plot(bins, node, span, bucket, hours * share);
      }
    }
    measured.activity.kernel.Add(kernel, hours);
    Patterns& patterns = measured.patterns;
    if (kernel < kAnyKernel && run.held().length() >= kIdleAfter) {
      patterns.never_used_hours += hours * (1 - kernel);
      measured.idle_stretches.emplace_back(run.held(), ToGpus(slot.gpus));
    }
    patterns.peak_memory_mib = std::max(patterns.peak_memory_mib, slot.peak_memory_mib);
    patterns.total_memory_mib = std::max(patterns.total_memory_mib, slot.total_memory_mib);
  }
}

}  // namespace

void Activity::Add(const Activity& other) {
  for (Mean Activity::* mean : {&Activity::kernel, &Activity::sm, &Activity::occupancy, &Activity::tensor,
                                &Activity::dram, &Activity::power_w}) {
    (this->*mean).Add(other.*mean);
  }
}

Buckets& RunUsage::On(std::uint32_t node) {
  // Nodes are joined one after another, so the last entry is nearly always the one.
  const auto known =
      std::find_if(by_node.rbegin(), by_node.rend(), [&](const auto& entry) { return entry.first == node; });
  return known != by_node.rend() ? known->second : by_node.emplace_back(node, Buckets()).second;
}

RunUsage& Usage::For(std::size_t run) {
  if (index_of_run.size() <= run) {
    index_of_run.resize(run + 1);
  }
  if (index_of_run[run] == 0) {
    runs.emplace_back();
    index_of_run[run] = static_cast<std::uint32_t>(runs.size());
  }
  return runs[index_of_run[run] - 1];
}

void Usage::Plot(const Bins& bins, std::uint32_t node, Span span, Bucket bucket, double hours) {
  if (hours <= 0) {
    return;
  }
  const double rate = hours / Hours(span.Within(bins.window()).length());
  bins.Spread(span, [&](std::size_t bin, double length) {
    by_bin[bin][bucket] += rate * length;
    if (node == RunUsage::kAnyNode) {
      return;
    }
    const std::size_t cell = node * bins.size() + bin;
    if (measured_by_cell.size() <= cell) {
      measured_by_cell.resize((node + 1) * bins.size());
      kernel_by_cell.resize(measured_by_cell.size());
    }
    measured_by_cell[cell] += static_cast<float>(rate * length);
    if (bucket >= Bucket::kUnderfilled) {
      kernel_by_cell[cell] += static_cast<float>(rate * length);
    }
  });
}

std::vector<Span> WhollyIdle(const Run& run, const RunUsage& usage) {
  std::map<Time, double> changes;
  for (const auto& [span, gpus] : usage.idle_stretches) {
    changes[span.from] += gpus;
    changes[span.to] -= gpus;
  }
  std::vector<Span> spans;
  double idle = 0;
  bool open = false;
  for (const auto& [time, change] : changes) {
    idle += change;
    const bool was_open = std::exchange(open, idle > ToGpus(run.gpus) - 1e-3 && idle > 1e-6);
    if (open && !was_open) {
      spans.push_back({time, time});
    } else if (was_open) {
      spans.back().to = time;
    }
  }
  return spans;
}

double ColdStartHours(const Run& run, const RunUsage* usage, Span window) {
  if (run.kind != Kind::kServing) {
    return 0;
  }
  double hours = usage == nullptr ? 0 : usage->patterns.startup_hours;
  if (run.detail && run.detail->ready) {
    hours = std::max(hours, ToGpus(run.gpus) *
                                Hours(Span{*run.start, *run.detail->ready}.Within(run.held()).Within(window).length()));
  }
  const double each = hours / ToGpus(run.gpus);
  return each >= Hours(kShortestColdStart) && each <= Hours(kLongestColdStart) ? hours : 0;
}

Result<Usage> MeasureUsage(History& history, const Bins& bins, const RunFilter& selected, Notes& notes) {
  Usage usage{.by_bin = std::vector<Buckets>(bins.size())};
  if (history.telemetry) {
    const HolderIndex holders(history);
    const std::vector<std::vector<std::uint32_t>> devices_on = MatchHosts(history, holders, notes);
    JoinTelemetry(history, devices_on, holders, bins, selected, usage, notes);
    for (std::size_t node = 0; node < devices_on.size(); ++node) {
      for (const std::uint32_t device : devices_on[node]) {
        AddErrors(history.telemetry->devices()[device], history.nodes[node].name, history);
      }
    }
    UNIDLE_TRY(history.telemetry->store().status());
  }
  for (std::size_t i = 0; i < history.runs.size(); ++i) {
    const RunUsage* joined = usage.Of(i);
    if (history.runs[i].detail && (joined == nullptr || joined->activity.kernel.weight == 0)) {
      AddMeans(history, i, bins, selected(history.runs[i]), usage, notes);
    }
  }
  return usage;
}

}  // namespace unidle
