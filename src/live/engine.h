#pragma once

#include <span>

#include "live/budgets.h"

namespace unidle::live {

// The scheduler of one leader's term. engine.cc asks the core and carries out its decisions, and promises.cc sees pods
// through from their room to their binding.
class Engine {
 public:
  // The mirror and the settings outlive it.
  Engine(Mirror& mirror, const Settings& settings, Books::Usage usage, Time now)
      : books_(mirror, settings, std::move(usage), now) {}

  // Takes in the mirror's changes, which the calls below rest on. Times must not go backwards.
  void Refresh(Time now) { books_.Refresh(now); }
  Actions Step();
  // When Step next has something to do, if the mirror stays as it is.
  [[nodiscard]] Time next_step() const;
  // Why each pod waits, where it does not say so yet. This looks at every node, and is meant to be called less often.
  Actions Tell();
  [[nodiscard]] bool has_untold() const { return has_untold_; }
  [[nodiscard]] const std::map<std::string, std::int64_t>& pending_by_reason() const { return pending_by_reason_; }

  // Whether to send the binding now. If its node no longer has the room, the pod waits again.
  bool Confirm(const Binding& binding);
  // Whether the pods are still to be evicted. If the room is no longer wanted, they stay.
  bool Confirm(const Eviction& eviction);
  // The API server said no.
  void Refused(const Binding& binding, const std::string& problem);
  void Refused(const Errand& errand, const std::string& problem);
  void Refused(const Eviction& eviction);

  Books& books() { return books_; }

 private:
  using Tenants = std::vector<Tenant*>;
  using Seats = std::vector<placement::Seat>;
  struct Start {
    Tenants members;
    Seats seats;
    std::vector<Promise::Victim> victims;
  };
  enum class Outlook : std::uint8_t { kWait, kGo, kMove, kGiveUp };

  void Decide(Actions& actions);
  // The pods that go if these jobs are stopped: a gang that would be left short goes whole.
  [[nodiscard]] std::vector<const Tenant*> VictimsOf(std::span<const scheduling::JobId> jobs) const;
  bool MayStop(scheduling::JobId victim, std::span<const scheduling::JobId> others, Budgets& budgets);
  std::vector<Start> StartsOf(const scheduling::Decisions& decisions);
  void Begin(const Start& start, Actions& actions);
  void ReleaseGangs(Actions& actions);
  // A pod that cannot use the room that was made for it must not go on making more.
  void Humble(Unit& unit);
  void SetBack(Unit& unit, Duration pause, kube::Notice why);

  void KeepPromises(Actions& actions);
  Outlook Judge(scheduling::JobId job, const std::set<std::string>& being_left, Actions& actions);
  void AskForEvictions(const Tenants& members, Actions& actions);
  void GiveUp(const Tenants& members);
  void Prepare(const Tenants& members, const Seats& seats, Actions& actions);
  // Whether the seats are free in the actual view.
  bool AreFree(const Seats& seats);
  void Bind(const Tenants& members, const Seats& seats, Actions& actions);

  Books books_;
  Time review_ = kDistantFuture;
  Time next_look_ = kDistantFuture;  // At promises and short gangs.
  Time next_reseating_ = kDistantPast;
  std::map<scheduling::RequestId, scheduling::Refusal> refusals_;
  // A gang with pods to spare is to the core so many cheap jobs. So it goes whole only in a second round, for those who
  // found no other room in the first.
  bool takes_whole_gangs_ = false;
  bool spared_a_gang_ = false;
  int lowest_protected_ = INT32_MAX;  // The priority of pods that a disruption budget kept from being stopped.
  bool has_untold_ = true;
  std::map<std::string, std::int64_t> pending_by_reason_;
};

}  // namespace unidle::live
