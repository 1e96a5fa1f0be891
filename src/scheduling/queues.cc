#include "scheduling/queues.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace unidle::scheduling {
namespace {

constexpr double kSlack = 1e-3;  // For the rounding in a fair share.

}  // namespace

Queues::Queues(const std::vector<QueueSpec>& specs, Duration half_life) : half_life_(half_life) {
  for (const QueueSpec& spec : specs) {
    queues_.push_back({spec});
  }
  for (std::size_t i = queues_.size() - 1; i > 0; --i) {
    queues_[i].quota = queues_[i].spec.quota.value_or(queues_[i].quota);
    queues_[queues_[i].spec.parent].quota += queues_[i].quota;
  }
}

template <typename Test>
std::optional<QueueId> Queues::FirstUp(QueueId queue, QueueId top, Test test) const {
  for (; queue != top; queue = queues_[queue].spec.parent) {
    if (test(queues_[queue])) {
      return queue;
    }
  }
  return std::nullopt;
}

QueueId Queues::Fork(QueueId a, QueueId b) const {
  while (a != b) {
    QueueId& later = a > b ? a : b;
    later = queues_[later].spec.parent;
  }
  return a;
}

QueueId Queues::Claimant(QueueId queue, Entitlement by) const {
  return by == Entitlement::kQuota
             ? FirstUp(queue, kRootQueue, [](const Queue& q) { return q.quota > 0 || q.spec.quota; }).value_or(queue)
             : queue;
}

double Queues::Faded(const Queue& queue, Time now) const {
  const double kept = half_life_ > Duration{} ? std::exp2(-Hours(now - queue.usage_at) / Hours(half_life_)) : 0;
  return queue.usage * kept + static_cast<double>(queue.held) * (1 - kept);
}

void Queues::Age(Queue& queue, Time now) const {
  queue.usage = Faded(queue, now);
  queue.usage_at = now;
}

double Queues::UsageOf(QueueId queue, Time now) const { return Faded(queues_[queue], now); }

void Queues::SetUsage(QueueId queue, double usage, Time now) {
  queues_[queue].usage = usage;
  queues_[queue].usage_at = now;
}

void Queues::Want(QueueId queue, std::int64_t change) {
  for (; queue != kRootQueue; queue = queues_[queue].spec.parent) {
    std::set<QueueId>& siblings = queues_[queues_[queue].spec.parent].active;
    queues_[queue].wanted += change;
    if (queues_[queue].wanted > 0) {
      siblings.insert(queue);
    } else {
      siblings.erase(queue);
    }
  }
}

void Queues::Hold(QueueId queue, std::int64_t change, bool preemptible, Time now) {
  for (; queue != kRootQueue; queue = queues_[queue].spec.parent) {
    Age(queues_[queue], now);
    queues_[queue].held += change;
    queues_[queue].held_for_good += preemptible ? 0 : change;
  }
}

std::optional<QueueId> Queues::PastLimit(QueueId queue, std::int64_t amount, bool alone) const {
  return FirstUp(queue, kRootQueue,
                 [&](const Queue& q) { return q.spec.limit && (alone ? 0 : q.held) + amount > *q.spec.limit; });
}

std::optional<QueueId> Queues::PastQuota(QueueId queue, std::int64_t amount, bool alone) const {
  return FirstUp(queue, kRootQueue, [&](const Queue& q) {
    return q.spec.quota && (alone ? 0 : q.held_for_good) + amount > *q.spec.quota;
  });
}

// Each gets its quota, or what it wants if that is less. The rest goes by weight to those that want more, and a
// queue's weight halves for each of its own shares of the recent past that it used.
void Queues::Divide(const std::vector<QueueId>& children, double capacity) {
  const auto most = [](const Queue& q) {
    return static_cast<double>(std::min(q.wanted, q.spec.limit.value_or(q.wanted)));
  };
  double weights = 0;
  double usage = 0;
  for (const QueueId child : children) {
    Queue& queue = queues_[child];
    queue.fair_share = std::min(static_cast<double>(queue.quota), most(queue));
    capacity -= queue.fair_share;
    weights += queue.spec.weight;
    usage += queue.usage;
  }
  struct Claim {
    double want = 0;
    double weight = 0;
    Queue* queue = nullptr;
  };
  std::vector<Claim> claims;
  double claimed = 0;
  for (const QueueId child : children) {
    Queue& queue = queues_[child];
    const double overuse = half_life_ > Duration{} && usage > 0 ? queue.usage / usage * weights / queue.spec.weight : 0;
    claims.push_back({most(queue) - queue.fair_share, queue.spec.weight * std::exp2(-std::min(overuse, 20.0)), &queue});
    claimed += claims.back().weight;
  }
  std::ranges::stable_sort(claims, {}, [](const Claim& claim) { return claim.want / claim.weight; });
  for (const Claim& claim : claims) {
    const double part = std::clamp(capacity * claim.weight / std::max(claimed, claim.weight), 0.0, claim.want);
    claim.queue->fair_share += part;
    capacity -= part;
    claimed -= claim.weight;
  }
}

void Queues::ShareWithin(QueueId parent, Time now, std::uint32_t& next_rank) {
  queues_[parent].rank = next_rank++;
  std::vector<QueueId> children(queues_[parent].active.begin(), queues_[parent].active.end());
  for (const QueueId child : children) {
    Age(queues_[child], now);
    queues_[child].under_quota = queues_[child].held < queues_[child].quota;
  }
  Divide(children, queues_[parent].fair_share);
  std::ranges::sort(children, {}, [&](QueueId child) {
    const Queue& queue = queues_[child];
    return std::tuple(!queue.under_quota, (queue.usage + static_cast<double>(queue.held)) / queue.spec.weight, child);
  });
  for (const QueueId child : children) {
    ShareWithin(child, now, next_rank);
  }
}

void Queues::Share(std::int64_t capacity, Time now) {
  queues_[kRootQueue].fair_share = static_cast<double>(capacity);
  std::uint32_t next_rank = 0;
  ShareWithin(kRootQueue, now, next_rank);
}

bool Queues::IsEntitled(QueueId queue, std::int64_t amount, Entitlement by) const {
  queue = Claimant(queue, by);
  return queue != kRootQueue && static_cast<double>(queues_[queue].held + amount) <= Due(queues_[queue], by) + kSlack;
}

bool Queues::MayReclaim(QueueId taker, std::int64_t amount, QueueId giver, std::int64_t given, Entitlement by) const {
  taker = Claimant(taker, by);
  const QueueId fork = Fork(taker, giver);
  return fork != taker && fork != giver &&
         !FirstUp(taker, fork,
                  [&](const Queue& q) { return static_cast<double>(q.held + amount) > Due(q, by) + kSlack; }) &&
         !FirstUp(giver, fork,
                  [&](const Queue& q) { return static_cast<double>(q.held - given) <= Due(q, by) + kSlack; });
}

bool Queues::KeepsQuota(QueueId giver, std::int64_t given, QueueId taker) const {
  return !FirstUp(giver, Fork(giver, taker), [&](const Queue& q) { return q.quota > 0 && q.held - given < q.quota; });
}

}  // namespace unidle::scheduling
