#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "scheduling/request.h"

namespace unidle::scheduling {

// A tree of queues, and what each holds, wants and deserves. Amounts are thousandths of a GPU.
class Queues {
 public:
  enum class Entitlement : std::uint8_t { kQuota, kFairShare };

  Queues(const std::vector<QueueSpec>& specs, Duration half_life);

  [[nodiscard]] bool is_flat() const { return queues_.size() == 1; }
  [[nodiscard]] std::int64_t held(QueueId queue) const { return queues_[queue].held; }
  [[nodiscard]] std::int64_t waiting(QueueId queue) const { return queues_[queue].wanted - queues_[queue].held; }
  void Want(QueueId queue, std::int64_t change);
  void Hold(QueueId queue, std::int64_t change, bool preemptible, Time now);
  // The mean of what the queue has held, with the past fading.
  [[nodiscard]] double UsageOf(QueueId queue, Time now) const;
  void SetUsage(QueueId queue, double usage, Time now);

  // The nearest queue, from this one up, whose limit the amount would pass. `alone` supposes that nothing is held.
  [[nodiscard]] std::optional<QueueId> PastLimit(QueueId queue, std::int64_t amount, bool alone = false) const;
  // The same for a stated quota, counting only what cannot be preempted.
  [[nodiscard]] std::optional<QueueId> PastQuota(QueueId queue, std::int64_t amount, bool alone = false) const;

  // Divides the capacity, and puts the queues in order. The functions below it rest on the last call.
  void Share(std::int64_t capacity, Time now);
  [[nodiscard]] bool IsUnderQuota(QueueId queue) const {
    return queues_[Claimant(queue, Entitlement::kQuota)].under_quota;
  }
  [[nodiscard]] std::uint32_t RankOf(QueueId queue) const { return queues_[queue].rank; }  // 0 is served first.
  [[nodiscard]] bool IsEntitled(QueueId queue, std::int64_t amount, Entitlement by) const;
  // Whether `taker` stays within its entitlement with the amount, and `giver` is over its own without `given`, at each
  // level below the one that they share.
  [[nodiscard]] bool MayReclaim(QueueId taker, std::int64_t amount, QueueId giver, std::int64_t given,
                                Entitlement by) const;
  // Whether `giver` keeps its quota, at each such level, without `given`.
  [[nodiscard]] bool KeepsQuota(QueueId giver, std::int64_t given, QueueId taker) const;
  // The lowest queue that holds both.
  [[nodiscard]] QueueId Fork(QueueId a, QueueId b) const;

 private:
  struct Queue {
    QueueSpec spec;
    std::int64_t quota = 0;
    std::int64_t held = 0;
    std::int64_t held_for_good = 0;
    std::int64_t wanted = 0;  // By running and waiting jobs.
    double usage = 0;
    Time usage_at = kDistantPast;
    double fair_share = 0;
    std::uint32_t rank = 0;
    bool under_quota = false;
    std::set<QueueId> active;  // The children that want something.
  };

  // Stops at, and leaves out, `top`.
  template <typename Test>
  std::optional<QueueId> FirstUp(QueueId queue, QueueId top, Test test) const;
  // A queue with no quota claims under that of the nearest queue above it.
  [[nodiscard]] QueueId Claimant(QueueId queue, Entitlement by) const;
  [[nodiscard]] double Faded(const Queue& queue, Time now) const;
  void Age(Queue& queue, Time now) const;
  void Divide(const std::vector<QueueId>& children, double capacity);
  void ShareWithin(QueueId parent, Time now, std::uint32_t& next_rank);
  [[nodiscard]] static double Due(const Queue& queue, Entitlement by) {
    return by == Entitlement::kQuota ? static_cast<double>(queue.quota) : queue.fair_share;
  }

  std::vector<Queue> queues_;
  Duration half_life_;
};

}  // namespace unidle::scheduling
