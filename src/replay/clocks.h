#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <queue>
#include <vector>

#include "replay/rules.h"

namespace unidle::replay {

// Tells when each running job has put in the effort that it is due. Effort is time at full speed.
// Jobs that share storage or the network slow down together, so each such group has one clock, whose rate changes.
class Clocks {
 public:
  Clocks(const Scenario& scenario, std::size_t jobs, Time start);

  // Call before anything else at a new time.
  void Advance(Time now);
  void Start(std::uint32_t job, Duration due, Rules::Flows flows, double speed);
  void SetDue(std::uint32_t job, Duration due);
  void SetSpeed(std::uint32_t job, double speed);
  void DropStorage(std::uint32_t job);
  void Stop(std::uint32_t job);

  [[nodiscard]] Duration EffortOf(std::uint32_t job) const;
  [[nodiscard]] Time Next();
  // A job that is due now, if there is one. It stays due until it is stopped or given more to do.
  std::optional<std::uint32_t> Due();

 private:
  struct Timer {
    double mark_ms = 0;  // Its group's clock when `effort_ms` was last brought up to date.
    double effort_ms = 0;
    double due_ms = 0;
    double speed = 1;
    std::int64_t storage = 0;  // Bytes a second, so that sums stay exact.
    std::int64_t network = 0;
    std::uint32_t version = 0;

    [[nodiscard]] std::size_t group() const { return (storage > 0 ? 1U : 0U) + (network > 0 ? 2U : 0U); }
  };
  using Alarm = std::tuple<double, std::uint32_t, std::uint32_t>;  // The clock's reading, the job and its version.
  struct Group {
    double reading_ms = 0;
    std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>> alarms;
  };

  [[nodiscard]] double RateOf(std::size_t group) const;
  [[nodiscard]] double EffortMs(const Timer& timer) const;
  void Arm(std::uint32_t job, double effort_ms);
  const Alarm* FirstAlarm(Group& group);

  std::vector<Timer> timers_;
  std::array<Group, 4> groups_;
  std::optional<double> storage_capacity_;
  std::optional<double> network_capacity_;
  std::int64_t storage_ = 0;
  std::int64_t network_ = 0;
  Time now_;
};

}  // namespace unidle::replay
