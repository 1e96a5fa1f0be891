// Plans a defragmentation, and makes its moves one node at a time.

#include <fmt/core.h>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/service.h"
#include "controller/schedule/calls.h"
#include "controller/schedule/onlooker.h"

namespace unidle::controller {
namespace {

using namespace std::chrono_literals;

// For the scheduler's watch to show that a node is closed, once ours has.
constexpr Duration kSchedulerLag = 500ms;

class Mover {
 public:
  Mover(Onlooker& cluster, live::Books& books, Duration timeout)
      : cluster_(cluster), books_(books), timeout_(timeout) {}
  Mover(const Mover&) = delete;
  Mover& operator=(const Mover&) = delete;
  ~Mover() {
    for (const std::string& node : closed_) {
      cluster_.api->Await(ClosingCall(node, {}));
    }
  }

  Status Empty(const std::string& node, std::size_t& moves) {
    UNIDLE_TRY(Close(node));
    const live::Defragmentation plan = live::PlanDefragmentation(books_, 1, node);
    if (plan.moves.empty()) {
      return plan.kept.empty()
                 ? Status()
                 : ExternalError(fmt::format("{} can no longer be emptied: {}", node, plan.kept[0].cause));
    }
    std::map<std::string, int> before;
    for (const auto& move : plan.moves) {
      before[move.pod->owner.uid] = 0;
    }
    CountPlaced(before);
    for (const bool dry_run : {true, false}) {
      for (const auto& move : plan.moves) {
        const KubeReply reply = cluster_.api->Await(EvictionCall(*move.pod, dry_run));
        if (!reply.ok() && !IsGone(reply)) {
          return ExternalError(fmt::format("could not evict {}: {}", move.pod->key(), reply.problem));
        }
        moves += reply.ok() && !dry_run ? 1 : 0;
      }
    }
    Log(fmt::format("Evicted {} from {}", Counted(plan.moves.size(), "pod"), node));
    return Await(fmt::format("the pods of {} were not all gone and bound again", node), [&] {
      std::map<std::string, int> after = before;
      CountPlaced(after);
      return std::ranges::none_of(plan.moves, [&](const auto& move) {
        const live::Tenant* old = books_.Find(*move.pod);
        return (old != nullptr && old->is_placed()) || after[move.pod->owner.uid] < before[move.pod->owner.uid];
      });
    });
  }

 private:
  // A pod that has succeeded meanwhile needs no successor.
  void CountPlaced(std::map<std::string, int>& by_owner) const {
    for (auto& [owner, count] : by_owner) {
      count = 0;
    }
    for (const auto& [key, tenant] : books_.tenants()) {
      if (const auto owner = by_owner.find(tenant.pod->owner.uid); owner != by_owner.end()) {
        owner->second += (tenant.is_placed() && !tenant.is_leaving()) || tenant.has_succeeded() ? 1 : 0;
      }
    }
  }

  Status Await(const std::string& otherwise, const std::function<bool()>& is_done) {
    for (const Time end = Now() + timeout_; !IsStopping(); cluster_.api->Poll(100ms)) {
      if (cluster_.feed->is_current()) {
        books_.Refresh(Now());
        if (is_done()) {
          return {};
        }
      }
      if (Now() > end) {
        return ExternalError(
            fmt::format("{} within {}, which a controller's back-off can cause; no further move was made", otherwise,
                        FormatDuration(timeout_)));
      }
    }
    return ExternalError("interrupted; no further move was made");
  }

  Status Close(const std::string& node) {
    const KubeReply reply = cluster_.api->Await(ClosingCall(node, Now() + 2 * timeout_ + 1min));
    if (!reply.ok()) {
      return Unreachable(*cluster_.api, reply);
    }
    closed_.push_back(node);
    const Time seen_by = Now() + std::min(kSchedulerLag, timeout_ / 2);
    return Await(node + " was not seen to be closed", [&] {
      const auto seen = books_.mirror().Find<kube::Node>(node);
      return (!seen || seen->closed_until) && Now() >= seen_by;
    });
  }

  Onlooker& cluster_;
  live::Books& books_;
  Duration timeout_;
  std::vector<std::string> closed_;
};

}  // namespace

Status Defragment(const ScheduleOptions& options, const DefragmentOptions& how, live::Defragmentation& plan,
                  const std::function<Status()>& planned) {
  const std::unique_ptr<Onlooker> cluster = UNIDLE_TRY(Onlooker::Connect(options));
  UNIDLE_TRY(cluster->Await());
  live::Books books(cluster->feed->mirror(), options.settings, {}, Now());
  plan = live::PlanDefragmentation(books, how.most_nodes);
  UNIDLE_TRY(planned());
  if (!how.applies || plan.moves.empty()) {
    return {};
  }
  CatchStops();
  Mover mover(*cluster, books, how.timeout);
  for (const std::string& node : plan.freed_nodes) {
    if (!UNIDLE_TRY(cluster->HasScheduler())) {
      return ExternalError(fmt::format(
          "no scheduler holds the Lease {}/{}, so an evicted pod would not start again; nothing more was moved",
          cluster->home.name_space, cluster->home.name));
    }
    UNIDLE_TRY(mover.Empty(node, plan.applied_moves));
  }
  Log(fmt::format("Made {}", Counted(plan.applied_moves, "move")));
  return {};
}

}  // namespace unidle::controller
