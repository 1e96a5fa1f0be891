#pragma once

#include <queue>
#include <unordered_set>

#include "live/tenant.h"

namespace unidle::live {

// Keeps a World in step with a mirror. books.cc takes in the changes, tenants.cc follows the pods, and entries.cc
// and jobs.cc tell the core of each unit.
class Books {
 public:
  // Past usage in GPUs, by queue.
  using Usage = std::map<std::string, double>;

  Books(Mirror& mirror, const Settings& settings, Usage usage, Time now);

  // Takes in the mirror's changes. Times must not go backwards.
  void Refresh(Time now);
  // Whether that will make the world anew, which takes time for every pod.
  [[nodiscard]] bool IsOutdated() const;
  // Takes a unit out of the planned view until the next Sync. Call it before changing the unit or a member.
  void Touch(Unit& unit);
  void Sync();
  void Wake(const Unit& unit, Time when) { alarms_.emplace(when, unit.key); }
  // Whether the core may decide otherwise than at the last call.
  bool TakeNews() { return std::exchange(has_news_, false); }
  [[nodiscard]] bool has_news() const { return has_news_; }
  [[nodiscard]] Time next_alarm() const;

  void SetStage(Tenant& tenant, Stage stage, const std::string& node = {});
  void SetDoomed(Tenant& tenant, bool doomed);
  void Break(Promise& promise);
  void NoteSent(const Errand& errand);
  void ForgetSent(const std::string& claim);
  void DoWithoutFinalizer(const std::string& claim);
  // Keeps the seats of a job that the core has moved for its controller's next pod.
  void KeepBerth(scheduling::JobId job, const std::string& owner);
  void NoteReclaim(const std::string& owner) { ++owners_[owner].reclaims; }

  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] const Mirror& mirror() const { return mirror_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] World& world() { return *world_; }
  [[nodiscard]] int editions() const { return editions_; }  // Of the world.
  // Nothing unless it is the same pod, and not just one of its name.
  Tenant* Find(const Pod& pod);
  [[nodiscard]] const std::unordered_map<std::string, Tenant>& tenants() const { return tenants_; }
  [[nodiscard]] const Part& part(scheduling::JobId job) const { return parts_[job]; }
  [[nodiscard]] const std::unordered_set<Tenant*>& waiting() const { return waiting_; }
  [[nodiscard]] const std::unordered_set<Tenant*>& leavers() const { return leavers_; }
  [[nodiscard]] const std::set<scheduling::JobId>& promised_jobs() const { return promised_jobs_; }
  [[nodiscard]] const std::map<std::string, Unit*>& short_gangs() const { return short_gangs_; }
  [[nodiscard]] const std::map<std::string, Errand>& sent() const { return claims_.sent; }
  // Whether it has outstayed its grace period by so long that nobody should wait for it.
  [[nodiscard]] bool IsStuck(const Tenant& tenant) const;
  [[nodiscard]] Usage PastUsage() const;
  std::vector<Warning> TakeWarnings() { return std::exchange(warnings_, {}); }

 private:
  using Tenants = std::vector<Tenant*>;
  static constexpr Duration kStuckAfter = std::chrono::minutes{5};
  static constexpr Duration kClosedAfterRejection = std::chrono::seconds{10};
  // What outlasts a controller's pods, for a while.
  struct Owner {
    int hurried = 0;  // So many of its pods go first,
    Time hurried_until = kDistantPast;
    int reclaims = 0;
    std::vector<scheduling::JobId> berths;
  };
  // Of the pods that ask for GPUs.
  struct Appetite {
    double gpus = 0;  // In thousandths.
    double millicpus = 0;
    double mebibytes = 0;
  };

  static bool IsOfIntent(const Ref& ref) {
    return ref.type == kTypeOf<kube::Group> || ref.type == kTypeOf<kube::PriorityClass>;
  }
  void Hurry(const std::string& owner, Duration how_long);
  void Rebuild();
  void Absorb(const Ref& ref);
  void AbsorbPod(const std::string& key);
  void Admit(const std::string& key, PodPtr pod);
  void Update(Tenant& tenant, PodPtr pod);
  void Dismiss(Tenant& tenant);
  void NoteEnd(Tenant& tenant);
  void Regroup(Tenant& tenant);
  void Rely(Tenant& tenant, std::vector<Ref> used);
  void Reconsider(const Ref& ref);
  void AbsorbClaim(const std::string& key);
  void Weigh(Tenant& tenant, int sign);
  void RingAlarms();
  void Tune();
  void FreeBerths(Owner& owner);
  void EndJob(scheduling::JobId job);

  void Enter(Unit& unit);
  void ReadAsks(Unit& unit);
  void EnterBystander(Tenant& tenant);
  void CountMissing(Unit& unit, const Tenants& placed);
  void EnterPromised(Unit& unit, Tenants& promised, Tenants& waiting);
  void EnterWaiting(Unit& unit, Tenants waiting, bool is_promised);
  kube::Notice ObstacleOf(const Tenant& tenant);
  placement::Seat SeatFor(const Ask& ask, NodeId node);
  void Occupy(Unit& unit, const Ask& ask, NodeId node);
  void KeepVacancies(Unit& unit);
  scheduling::RequestId Describe(Tenants& members, Part::Kind kind, bool first = false);
  scheduling::JobId NewJob(Part::Kind kind, const Tenants& members);
  void Adopt(Tenants members, Part::Kind kind);
  void Submit(Tenants members, bool first);
  std::uint32_t Numbered(std::string name);

  Mirror& mirror_;
  const Settings& settings_;
  Time now_;
  Time began_;
  Usage usage_;  // Until the first world has it.
  std::unique_ptr<World> world_;
  std::optional<Asker> asker_;
  int editions_ = 0;
  std::size_t size_when_built_ = 0;
  std::int64_t gpu_milli_ = 0;
  std::int64_t others_milli_ = 0;
  bool is_outdated_ = true;
  bool has_news_ = true;

  std::unordered_map<std::string, Tenant> tenants_;  // By the pod's key.
  std::unordered_map<std::string, Unit> units_;
  std::vector<Unit*> touched_;
  std::vector<Part> parts_;  // By job.
  std::priority_queue<scheduling::JobId, std::vector<scheduling::JobId>, std::greater<>> free_jobs_;
  std::unordered_set<Tenant*> waiting_;
  std::unordered_set<Tenant*> promised_;
  std::unordered_set<Tenant*> leavers_;
  std::set<std::string> promised_nodes_;  // What is leaving these is left out of the planned view.
  std::set<scheduling::JobId> promised_jobs_;
  std::map<std::string, Unit*> short_gangs_;
  std::map<Ref, std::unordered_set<Tenant*>> dependants_;
  std::set<std::pair<Time, std::string>> alarms_;

  std::set<std::string, std::less<>> watched_keys_;
  Asker::Claims claims_;
  std::map<std::string, PicksId> claimed_;
  std::map<std::string, Time> closed_;  // Nodes, and until when.
  std::map<std::string, Owner> owners_;
  std::unordered_map<std::string, std::uint32_t> numbers_;
  Appetite appetite_;
  std::vector<Warning> warnings_;
};

}  // namespace unidle::live
