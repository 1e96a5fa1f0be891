#include "replay/clocks.h"

#include <algorithm>
#include <cmath>

namespace unidle::replay {
namespace {

constexpr double kRoundingMs = 0.01;
constexpr double kLongestMs = 1e14;

std::optional<double> SharedCapacity(const Bandwidth& bandwidth) {
  return bandwidth.capacity && !bandwidth.reserved ? std::optional(*bandwidth.capacity * 1e9) : std::nullopt;
}

std::int64_t Bytes(double gigabytes) { return std::llrint(std::min(gigabytes, 1e6) * 1e9); }

}  // namespace

Clocks::Clocks(const Scenario& scenario, std::size_t jobs, Time start)
    : timers_(jobs),
      storage_capacity_(SharedCapacity(scenario.storage)),
      network_capacity_(SharedCapacity(scenario.network)),
      now_(start) {}

double Clocks::RateOf(std::size_t group) const {
  double rate = 1;
  if ((group & 1U) != 0 && storage_ > 0) {
    rate = std::min(rate, storage_capacity_.value_or(0) / static_cast<double>(storage_));
  }
  if ((group & 2U) != 0 && network_ > 0) {
    rate = std::min(rate, network_capacity_.value_or(0) / static_cast<double>(network_));
  }
  return rate;
}

void Clocks::Advance(Time now) {
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    groups_[i].reading_ms += RateOf(i) * static_cast<double>((now - now_).count());
  }
  now_ = now;
}

double Clocks::EffortMs(const Timer& timer) const {
  return timer.effort_ms + timer.speed * (groups_[timer.group()].reading_ms - timer.mark_ms);
}

Duration Clocks::EffortOf(std::uint32_t job) const {
  return Duration{std::llrint(std::min(EffortMs(timers_[job]), timers_[job].due_ms))};
}

void Clocks::Arm(std::uint32_t job, double effort_ms) {
  Timer& timer = timers_[job];
  Group& group = groups_[timer.group()];
  timer.effort_ms = effort_ms;
  timer.mark_ms = group.reading_ms;
  group.alarms.emplace(group.reading_ms + (timer.due_ms - effort_ms) / timer.speed, job, ++timer.version);
}

void Clocks::Start(std::uint32_t job, Duration due, Rules::Flows flows, double speed) {
  Timer& timer = timers_[job];
  timer.due_ms = static_cast<double>(due.count());
  timer.speed = speed;
  storage_ += timer.storage = storage_capacity_ ? Bytes(flows.storage) : 0;
  network_ += timer.network = network_capacity_ ? Bytes(flows.network) : 0;
  Arm(job, 0);
}

void Clocks::SetDue(std::uint32_t job, Duration due) {
  timers_[job].due_ms = static_cast<double>(due.count());
  Arm(job, EffortMs(timers_[job]));
}

void Clocks::SetSpeed(std::uint32_t job, double speed) {
  const double effort_ms = EffortMs(timers_[job]);
  timers_[job].speed = speed;
  Arm(job, effort_ms);
}

void Clocks::DropStorage(std::uint32_t job) {
  const double effort_ms = EffortMs(timers_[job]);
  storage_ -= std::exchange(timers_[job].storage, 0);
  Arm(job, effort_ms);
}

void Clocks::Stop(std::uint32_t job) {
  Timer& timer = timers_[job];
  storage_ -= timer.storage;
  network_ -= timer.network;
  ++timer.version;
}

const Clocks::Alarm* Clocks::FirstAlarm(Group& group) {
  for (; !group.alarms.empty(); group.alarms.pop()) {
    if (const auto& [reading, job, version] = group.alarms.top(); timers_[job].version == version) {
      return &group.alarms.top();
    }
  }
  return nullptr;
}

Time Clocks::Next() {
  Time next = kDistantFuture;
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    if (const Alarm* alarm = FirstAlarm(groups_[i])) {
      const double left_ms = (std::get<0>(*alarm) - groups_[i].reading_ms - kRoundingMs / 2) / RateOf(i);
      next =
          std::min(next, now_ + Duration{static_cast<std::int64_t>(std::ceil(std::clamp(left_ms, 0.0, kLongestMs)))});
    }
  }
  return next;
}

std::optional<std::uint32_t> Clocks::Due() {
  for (Group& group : groups_) {
    if (const Alarm* alarm = FirstAlarm(group);
        alarm != nullptr && std::get<0>(*alarm) <= group.reading_ms + kRoundingMs) {
      return std::get<1>(*alarm);
    }
  }
  return std::nullopt;
}

}  // namespace unidle::replay
