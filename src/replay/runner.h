#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "replay/checkpoints.h"
#include "replay/clocks.h"
#include "replay/data_cache.h"
#include "replay/disruptions.h"
#include "replay/recorder.h"
#include "replay/shaper.h"

namespace unidle::replay {

// Plays the jobs' part: how fast each runs, what it has done, and what a stop costs it. Jobs are numbered as tasks.
class Runner {
 public:
  using JobId = scheduling::JobId;
  using Seats = std::vector<placement::Seat>;

  // How a run is cut off.
  enum class Cut : std::uint8_t {
    kSaved,
    kRequeued,  // It loses the work since its last checkpoint, as it does in a failure.
    kFailed,
    kCleared,  // From a node that was empty then in the record, at no cost.
  };
  // What a job whose clock is due does next.
  struct Step {
    enum class What : std::uint8_t { kGoesOn, kFinishes, kIsReclaimed, kPauses };

    What what = What::kGoesOn;
    Duration pause{};
  };

  Runner(const Workload& workload, const Scenario& scenario, const Disruptions& disruptions, bool record,
         Replayed& replayed);

  Clocks& clocks() { return clocks_; }
  // Takes on a job that has arrived, and says what it would read and send.
  Rules::Flows Admit(JobId id, Course course, const Shaped& shaped);
  void Wake(JobId id, Time now) { jobs_.at(id).eligible = now; }
  void Start(JobId id, const Seats& seats, Time now);
  void Resize(JobId id, const Seats& seats, Time now);
  // False for a job that has failed so often, or is so likely to, that it will never end.
  bool Stop(JobId id, Cut cut, Time now);
  Step Proceed(JobId id, Time now);
  void Forget(JobId id, bool waits);
  [[nodiscard]] Duration ServedBy(JobId id) const { return jobs_.at(id).done; }
  [[nodiscard]] std::vector<JobId> Unfinished() const;
  [[nodiscard]] bool is_idle() const { return running_ == 0; }

 private:
  struct Job {
    Course course;
    std::optional<Footprint> footprint;
    Rules::Flows flows;
    std::int64_t full_milli = 0;  // With every extra.
    std::size_t next_pause = 0;
    Duration done{};         // Work that is safe, as of the run's beginning.
    Duration owed{};         // For checkpoints and restarts, to be spent when it next runs.
    Duration cold_credit{};  // What is left of its one recorded cold start. Any more is delay.
    int fruitless_runs = 0;

    Seats seats;
    Rhythm rhythm;
    Duration cold_start{};  // The part of the rhythm's lead that is one.
    bool warming = false;   // Its clock is set for when its dataset is cached.
    Time eligible;
    Time since;  // These two are as of the stay's beginning.
    Duration effort{};
  };

  [[nodiscard]] static Duration GoalOf(const Job& job);
  [[nodiscard]] std::uint64_t DatasetOf(JobId id) const;
  [[nodiscard]] double SpeedOf(JobId id) const;
  [[nodiscard]] double LossRateOf(const Job& job) const;
  [[nodiscard]] bool ChangesModel(JobId id) const;
  [[nodiscard]] Rhythm RhythmOf(JobId id) const;
  void ChangeTenants(JobId id, bool joins);
  void CloseStay(JobId id, bool last, Time now);
  void EndRun(JobId id, bool last, Time now);

  const Workload& workload_;
  const Scenario& scenario_;
  const Disruptions& disruptions_;
  Replayed& replayed_;
  std::optional<Recorder> recorder_;
  Clocks clocks_;
  DataCache cache_;
  std::unordered_map<JobId, Job> jobs_;
  std::map<std::pair<std::uint32_t, std::uint16_t>, std::set<JobId>> tenants_;  // Of each shared card.
  std::set<std::uint64_t> started_services_;
  std::int64_t running_ = 0;
};

}  // namespace unidle::replay
