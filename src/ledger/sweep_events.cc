#include "ledger/sweep_events.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/radix_sort.h"
#include "base/text.h"

namespace unidle {
namespace {

class Builder {
 public:
  Builder(const History& history, Span window, SweepEvents& into) : history_(history), window_(window), into_(into) {
    for (const Node& node : history.nodes) {
      for (const Name partition : node.partitions) {
        (node.gpus > 0 ? gpu_partitions_ : cpu_partitions_).insert(history.Text(partition));
      }
    }
  }

  void Add(Change change, std::size_t index, Span span) {
    span = span.Within(window_);
    if (span.empty()) {
      return;
    }
    into_.events.push_back({span.from - window_.from, static_cast<std::uint32_t>(index), change, 1});
    into_.events.push_back({span.to - window_.from, static_cast<std::uint32_t>(index), change, -1});
  }

  void AddRun(std::size_t index, const Demand& demand) {
    const Run& run = history_.runs[index];
    const bool pooled = history_.pooled_gpus > 0;
    if (run.gpus > 0 && (pooled || run.placement_count == 0)) {
      Add(Change::kUnplacedRun, index, run.held());
    }
    if (pooled) {
      return;
    }
    for (std::uint32_t i = run.first_placement; i < run.first_placement + run.placement_count; ++i) {
      const Placement& part = history_.placements[i];
      if (part.gpus > 0 || history_.nodes[part.node].gpus > 0) {
        Add(Change::kPlacement, i, run.held());
      }
    }
    if (demand.QuotasOf(index) != QuotaIds()) {
      Add(Change::kQuotaUse, index, run.held());
    }
    if (run.counted_in == GpuCount::kUnknown && MayWantGpus(run)) {
      Add(Change::kBlindness, 0, run.waiting());
      Add(Change::kBlindness, 0, run.held());
    }
    if (run.gpus == 0 || run.origin == Origin::kTelemetry) {
      return;
    }
    Add(run.copies == 1 ? Change::kWait : Change::kWaitOfMany, run.copies == 1 ? demand.RequestOf(index) : index,
        run.waiting());
    if (run.start_assumed || (run.start && !run.eligible)) {
      Add(Change::kBlindness, 0, {run.submit.value_or(kDistantPast), run.held().to});
    }
  }

  void AddReservations() {
    std::map<std::string_view, std::vector<const Reservation*>> by_name;
    for (const Reservation& reservation : history_.reservations) {
      by_name[history_.Text(reservation.name)].push_back(&reservation);
    }
    for (const auto& [name, reservations] : by_name) {
      into_.reservations.push_back(reservations[0]->name);
      for (const Reservation* reservation : reservations) {
        for (const std::uint32_t node : history_.NodesOf(*reservation)) {
          Add(Change::kReservation, into_.reserved.size(), reservation->span);
          into_.reserved.emplace_back(node, into_.reservations.size() - 1);
        }
      }
    }
  }

 private:
  [[nodiscard]] bool MayWantGpus(const Run& run) const {
    return std::ranges::any_of(Split(history_.Text(run.partition), ','), [&](std::string_view name) {
      return gpu_partitions_.contains(name) || !cpu_partitions_.contains(name);
    });
  }

  const History& history_;
  Span window_;
  SweepEvents& into_;
  std::set<std::string_view> gpu_partitions_;
  std::set<std::string_view> cpu_partitions_;
};

}  // namespace

SweepEvents::SweepEvents(const History& history, const Demand& demand, Span window) {
  events.reserve(2 * (history.placements.size() + history.runs.size() + history.nodes.size() + history.outages.size()));
  Builder builder(history, window, *this);
  for (std::size_t i = 0; i < history.runs.size(); ++i) {
    builder.AddRun(i, demand);
  }
  for (std::size_t i = 0; i < history.nodes.size(); ++i) {
    builder.Add(Change::kNodeLifetime, i, history.nodes[i].lifetime);
  }
  for (std::size_t i = 0; i < history.outages.size(); ++i) {
    if (history.FindNode(history.outages[i].node)) {
      builder.Add(Change::kOutage, i, history.outages[i].span);
    }
  }
  builder.AddReservations();
  RadixSort(events, [](const Event& event) { return static_cast<std::uint64_t>(event.after_start.count()); });
}

}  // namespace unidle
