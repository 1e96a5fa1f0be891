#pragma once

#include "live/asker.h"
#include "scheduling/decisions.h"

namespace unidle::live {

struct Unit;

// Room that is held for pods which cannot be bound yet.
struct Promise {
  struct Victim {
    PodPtr pod;
    const char* cause = "";
  };

  Time made;
  Time patience;  // Until when it is kept though nothing is seen to be on its way.
  std::vector<Victim> victims;
  bool evicting = false;  // The evictions have been asked for.
  bool broken = false;
  bool is_ours = true;  // Not one that an earlier leader left in the API.
};

enum class Stage : std::uint8_t { kWaiting, kPromised, kBinding, kBound, kEnded };

// A pod of ours, or another scheduler's on a node.
struct Tenant {
  PodPtr pod;
  bool is_ours = false;
  Unit* unit = nullptr;
  Intent intent;
  Ask ask;
  std::vector<Ref> used;  // What the last two rest on.
  bool weighs = false;    // Its ask counts in what GPU pods are taken to want.

  Stage stage = Stage::kWaiting;
  std::string node;  // From kPromised on.
  std::shared_ptr<Promise> promise;
  bool doomed = false;         // It is to be evicted.
  bool was_cut_short = false;  // A pod that is deleted may well exit with 0.
  Time seen;
  Time arrived;  // Its place in line.
  Time began;
  Time spared_until = kDistantPast;  // After an eviction was refused.

  std::optional<placement::Seat> actual;
  placement::Seat promised;
  bool was_provisioning = false;
  std::vector<std::string> avoided;
  Time avoided_until = kDistantPast;

  // While it waits, one of these says what for.
  kube::Notice obstacle;
  std::optional<scheduling::JobId> job;
  std::optional<scheduling::Refusal> never;

  [[nodiscard]] bool is_placed() const { return stage == Stage::kBinding || stage == Stage::kBound; }
  [[nodiscard]] bool has_succeeded() const { return pod->phase == kube::PodPhase::kSucceeded && !was_cut_short; }
  [[nodiscard]] bool is_leaving() const { return is_placed() && (doomed || pod->deleted); }
};

// Where a gang has lost a pod. The room is kept for the replacement.
struct Vacancy {
  PodPtr pod;
  Intent intent;
};

// A gang, or a pod that is in none. The core is told of a unit anew whenever any of it changes.
struct Unit {
  std::string key;
  std::vector<Tenant*> members;
  const Tenant* lead = nullptr;  // While it is entered: the member whose queue all must have.
  bool is_entered = false;
  std::vector<scheduling::JobId> jobs;
  std::vector<placement::Seat> occupied;
  std::vector<PicksId> lent;  // Devices that its seats stand for in the planned view, in place of their claims.

  int size = 1;
  int missing = 0;    // How many more must be placed for it to be whole.
  int succeeded = 0;  // Members that did so and have since been deleted.
  int whole_at = 0;   // Its size when it was last whole. It does not break by being asked to grow.
  bool lost_member = false;
  std::vector<Vacancy> vacancies;
  bool has_evicted = false;
  int letdowns = 0;  // How often it could not start in room that it had been given.
  Time meek_until = kDistantPast;
  Maybe<Time> short_since;
  Time not_before = kDistantPast;
  kube::Notice setback;  // Why not.
};

// One job of the core.
struct Part {
  enum class Kind : std::uint8_t { kWaiting, kPromised, kRunning, kLeaving, kBerth };

  Kind kind = Kind::kWaiting;
  std::vector<Tenant*> members;  // In the order of the gang's.
};

}  // namespace unidle::live
