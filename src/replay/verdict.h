#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ledger/ledger.h"
#include "replay/sizing.h"

namespace unidle::replay {

// Over GPU jobs, in seconds.
struct Delays {
  std::int64_t jobs = 0;
  double mean = 0;
  double gpu_weighted = 0;
  std::vector<double> percentiles;  // From the least, at 0, to the longest, at 100.

  static Delays Of(std::vector<std::pair<double, double>> seconds_and_gpus);
};

// How closely a replay's waits follow the recorded ones.
struct Fidelity {
  Delays recorded;
  Delays replayed;
  double close_share = 0;                   // Of jobs whose wait is right to within five minutes or a quarter.
  std::optional<double> daily_correlation;  // Of the mean waits of the jobs that came on each day.

  // Whether the replayed mean is within a factor of two, or five minutes.
  [[nodiscard]] bool is_fair() const;
};

struct NamedUnrun {
  std::string job;
  double gpus = 0;
  std::string cause;
};

// A replay, audited over the recorded window.
struct Verdict {
  Scenario scenario;
  placement::Policy placement = placement::Policy::kTightest;
  std::int64_t nodes = 0;
  double gpus = 0;
  std::vector<PoolSize> pools;  // Where it was sized.
  Delays delays;
  std::optional<double> cpu_job_delay_s;
  std::vector<std::pair<std::string, Delays>> by_size;
  std::vector<std::pair<std::string, Delays>> by_partition;
  std::int64_t done_in_window = 0;
  Time last_finish;
  std::vector<NamedUnrun> unrun;
  Incidents incidents;
  Tally ledger;
  bool prices_assumed = false;
  std::vector<Step> timeline;
  std::optional<Fidelity> fidelity;
  std::optional<History> history;
  Notes notes;

  // Whether it ran every job that the other did, so that their figures can be compared.
  [[nodiscard]] bool Covers(const Verdict& other) const;
  // GPU-hours that were free while jobs waited for them.
  [[nodiscard]] static double Blocked(const Buckets& buckets) {
    return buckets[Bucket::kHeldBack] + buckets[Bucket::kStranded] + buckets[Bucket::kFragmented];
  }
};

struct JudgeOptions {
  PriceList prices;
  Maybe<Duration> size_for_delay;
  bool keep_history = false;
  bool compare_waits = false;
};

// `recorded` has the nodes to start from.
Result<Verdict> Judge(const Workload& workload, const History& recorded, const Scenario& scenario,
                      const JudgeOptions& options);

}  // namespace unidle::replay
