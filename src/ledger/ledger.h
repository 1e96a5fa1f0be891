#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ledger/reliability.h"
#include "ledger/sweep.h"
#include "ledger/usage.h"
#include "model/price.h"

namespace unidle {

// GPU-hours, or what they cost.
struct Account {
  Buckets buckets;
  double overcommitted = 0;  // Allocated beyond capacity, and in no bucket.
  double suspended = 0;      // A part of idle.

  [[nodiscard]] double allocated() const { return Allocated(buckets) + overcommitted; }
  void Add(const Account& other, double factor = 1);
};

struct Tally {
  Account hours;
  Account cost;

  void Add(const Account& more, double price) {
    hours.Add(more);
    cost.Add(more, price);
  }
};

enum class Dimension : std::uint8_t { kUser, kAccount, kPartition, kNode, kGpuModel, kOutcome, kKind };
constexpr std::array<std::string_view, 7> kDimensionNames = {"user",      "account", "partition", "node",
                                                             "gpu_model", "outcome", "kind"};

struct Group : Tally {
  std::string name;           // Empty where the input does not say.
  bool has_capacity = false;  // Whether its free buckets are known too.
  std::int64_t runs = 0;
  Mean wait_s;
};

struct Waits {
  std::int64_t runs = 0;  // That started inside the window.
  Duration mean{};
  Duration median{};
  Duration p95{};
  Duration longest{};
  std::int64_t unstarted = 0;  // Jobs that may want GPUs and were still waiting at the window's end.
  Duration longest_unstarted{};
  double gpu_hours = 0;  // GPUs asked for, times the time waited.
};

// One step of the timeline, in GPU-hours.
struct Step {
  Span span;
  Buckets buckets;
  double allocated = 0;
  double waiting = 0;
};

// Each in ratios from 0 to 1; docs/ledger.md defines them.
struct Rates {
  std::optional<double> allocation;
  std::optional<double> occupation;
  std::optional<double> utilization;
  std::optional<double> fragmentation;
};

struct PriceUsed {
  std::string model;
  Price price;
};

// Where every GPU-hour of a history went.
struct Ledger {
  Bins bins;
  bool has_capacity = false;   // False also for one user's or job's share.
  bool has_allocation = true;  // False where the input does not say how many GPUs jobs held.
  Tally total;
  HoldCauses held_back;
  double cluster_allocated = 0;  // By every run, selected or not.
  std::int64_t jobs = 0;
  std::int64_t runs = 0;
  std::array<std::vector<Group>, kDimensionNames.size()> by;  // Each largest first.
  std::vector<Step> timeline;
  std::vector<float> allocated_by_cell;  // GPU-hours, by node and then step.
  std::optional<Waits> waits;
  Activity activity;  // Of allocated GPUs.
  Reliability reliability;
  std::vector<PriceUsed> prices;

  // What findings and detailed reports look further into.
  Usage usage;
  Sweep sweep;
  std::vector<double> node_prices;
  std::vector<std::uint32_t> selected_runs;  // That hold GPUs inside the window.
  std::vector<float> run_prices;             // By run.

  [[nodiscard]] const std::vector<Group>& By(Dimension dimension) const {
    return by[static_cast<std::size_t>(dimension)];
  }
  [[nodiscard]] Rates RatesOf(std::size_t first_step, std::size_t end_step) const;
  [[nodiscard]] bool prices_assumed() const;
  // The share of allocated time that was measured; nothing where none was allocated.
  [[nodiscard]] std::optional<double> TelemetryCoverage() const;
};

// One run's GPU-hours inside the window.
Account AccountOf(const History& history, const Ledger& ledger, std::size_t run);

// `selected` is by run; empty for the whole cluster.
Ledger BuildLedger(const History& history, const Bins& bins, Usage usage, const std::vector<bool>& selected,
                   const PriceList& prices, Notes& notes);

}  // namespace unidle
