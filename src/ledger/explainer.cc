#include "ledger/explainer.h"

#include <algorithm>
#include <utility>

namespace unidle {
namespace {

constexpr std::uint32_t kEnd = UINT32_MAX;

// How many times `need` goes into `have`, up to `most`. The count is small, so subtracting beats dividing.
std::int64_t TimesInto(Resources have, const Resources& need, std::int64_t most) {
  std::int64_t times = 0;
  for (;
       times < most && have.gpus >= need.gpus && have.millicpus >= need.millicpus && have.memory_mib >= need.memory_mib;
       ++times) {
    have = {have.gpus - need.gpus, have.millicpus - need.millicpus, have.memory_mib - need.memory_mib};
  }
  return times;
}

Resources Times(const Resources& need, std::int64_t count) {
  return {need.gpus * count, need.millicpus * count, need.memory_mib * count};
}

}  // namespace

void Explained::Add(const Explained& other, double factor) {
  held_back.Add(other.held_back, factor);
  stranded += other.stranded * factor;
  fragmented += other.fragmented * factor;
  while_blind += other.while_blind * factor;
}

Explainer::Explainer(const Demand& demand, std::vector<Name> reservations)
    : demand_(demand), reservations_(std::move(reservations)), quotas_(demand.quota_limits()) {}

std::uint32_t Explainer::AddNode(const FreeState& state) {
  reserved_nodes_ += state.reservation != 0 ? 1 : 0;
  auto found = std::ranges::lower_bound(classes_, state, {}, &Class::state);
  if (found == classes_.end() || found->state != state) {
    if (spare_accounts_.empty()) {
      spare_accounts_.push_back(static_cast<std::uint32_t>(accounts_.size()));
      accounts_.emplace_back();
    }
    found = classes_.insert(found, {state, 0, spare_accounts_.back()});
    accounts_[found->account] = {};
    spare_accounts_.pop_back();
  }
  found->per_node = 1 / static_cast<double>(++found->nodes);
  return found->account;
}

void Explainer::RemoveNode(const FreeState& state) {
  reserved_nodes_ -= state.reservation != 0 ? 1 : 0;
  const auto found = std::ranges::lower_bound(classes_, state, {}, &Class::state);
  if (--found->nodes == 0) {
    spare_accounts_.push_back(found->account);
    classes_.erase(found);
  } else {
    found->per_node = 1 / static_cast<double>(found->nodes);
  }
}

void Explainer::ChangeWaiting(std::uint32_t request, std::int64_t jobs) {
  auto queue = std::ranges::lower_bound(queues_, request, {}, &Queue::request);
  if (queue == queues_.end() || queue->request != request) {
    const Request& asked = demand_.requests()[request];
    const bool unrestricted = asked.nodes == 1 && asked.reservation == Name::kNone && asked.quotas == QuotaIds();
    queue = queues_.insert(queue,
                           {.request = request, .runs_anywhere = unrestricted && demand_.ReachOf(request).everywhere});
  }
  queue->jobs += jobs;
  if (queue->jobs == 0) {
    queues_.erase(queue);
  }
}

void Explainer::ChangeRunning(const QuotaIds& quotas, GpuUnits gpus, std::int64_t jobs) {
  for (const std::uint32_t id : quotas) {
    if (id != kNoQuota) {
      quotas_[id] = {quotas_[id].gpus_left - gpus, quotas_[id].jobs_left - jobs};
    }
  }
}

void Explainer::Charge(double hours, bool blind, Explained& total) {
  if (queues_.empty() || classes_.empty()) {
    return;
  }
  hours_ = hours;
  blind_ = blind;
  total_ = &total;
  if (ChargeIfRoomy()) {
    return;
  }
  first_need_ = {};
  first_of_group_.clear();
  pieces_.resize(classes_.size());
  for (std::uint32_t i = 0; i < classes_.size(); ++i) {
    pieces_[i] = {classes_[i].state.free, classes_[i].nodes, i, i + 1};
  }
  pieces_.back().next = kEnd;

  bool any_left = false;
  for (Queue& queue : queues_) {
    queue.left = queue.jobs;
    TryWithinQuota(queue, Rule::kAsPermitted);
    any_left |= queue.left > 0;
  }
  if (any_left) {
    for (Queue& queue : queues_) {
      const bool restricted = reserved_nodes_ > 0 || !demand_.ReachOf(queue.request).permitted_wherever_model ||
                              demand_.requests()[queue.request].reservation != Name::kNone;
      if (queue.left > 0 && restricted) {
        TryWithinQuota(queue, Rule::kAnyPartition);
      }
    }
    for (Queue& queue : queues_) {
      const Request& request = demand_.requests()[queue.request];
      if (request.cause == HoldCause::kQuota || request.quotas != QuotaIds()) {
        Place(queue, queue.left, Rule::kOverQuota);
      }
    }
    for (Queue& queue : queues_) {
      Place(queue, queue.left, Rule::kGpusOnly);
    }
    ChargeFragmented();
  }
  for (const auto& [quotas, gpus, jobs] : quota_drawn_) {
    ChangeRunning(quotas, -gpus, -jobs);
  }
  quota_drawn_.clear();
}

// If each waiting job could have a node to itself that fits the largest of them, the trial is bound to place them all.
// This spares it when it would cost most: with many nodes free, in many states. Those nodes share the result evenly.
bool Explainer::ChargeIfRoomy() {
  Resources largest;
  std::int64_t jobs = 0;
  std::array<GpuUnits, kHoldCauseNames.size()> asked{};
  for (const Queue& queue : queues_) {
    if (!queue.runs_anywhere) {
      return false;
    }
    const Request& request = demand_.requests()[queue.request];
    largest = {std::max(largest.gpus, request.gpus), std::max(largest.millicpus, request.each.millicpus),
               std::max(largest.memory_mib, request.each.memory_mib)};
    jobs += queue.jobs;
    asked[static_cast<std::size_t>(request.cause)] += request.gpus * queue.jobs;
  }
  roomy_.clear();
  std::int64_t nodes = 0;
  for (auto each = classes_.rbegin(); each != classes_.rend() && each->state.free.gpus >= largest.gpus; ++each) {
    if (each->state.free.millicpus < largest.millicpus || each->state.free.memory_mib < largest.memory_mib ||
        each->state.reservation != 0) {
      continue;
    }
    roomy_.push_back(&*each);
    nodes += each->nodes;
  }
  if (nodes < jobs) {
    return false;
  }
  for (std::size_t cause = 0; cause < asked.size(); ++cause) {
    if (asked[cause] == 0) {
      continue;
    }
    const double hours = ToGpus(asked[cause]) * hours_;
    const double per_node = hours / static_cast<double>(nodes);
    total_->held_back.values[cause] += hours;
    for (const Class* each : roomy_) {
      accounts_[each->account].held_back.values[cause] += per_node;
      if (blind_) {
        accounts_[each->account].while_blind += per_node;
      }
    }
  }
  return true;
}

void Explainer::TryWithinQuota(Queue& queue, Rule rule) {
  const Request& request = demand_.requests()[queue.request];
  if (request.cause == HoldCause::kQuota) {
    return;
  }
  std::int64_t allowed = queue.left;
  bool limited = false;
  for (const std::uint32_t id : request.quotas) {
    if (id == kNoQuota) {
      continue;
    }
    allowed = std::min({allowed, quotas_[id].gpus_left / request.gpus, quotas_[id].jobs_left});
    limited = true;
  }
  const std::int64_t placed = Place(queue, allowed, rule);
  if (limited && placed > 0) {
    ChangeRunning(request.quotas, request.gpus * placed, placed);
    quota_drawn_.emplace_back(request.quotas, request.gpus * placed, placed);
  }
}

std::int64_t Explainer::Place(Queue& queue, std::int64_t jobs, Rule rule) {
  if (jobs <= 0) {
    return 0;
  }
  Narrow(queue.request, rule);
  std::int64_t placed = 0;
  if (demand_.requests()[queue.request].nodes == 1) {
    placed = PlaceSingles(queue.request, jobs, rule);
  } else {
    for (; placed < jobs && PlaceGang(queue.request, rule, false); ++placed) {
      PlaceGang(queue.request, rule, true);
    }
  }
  queue.left -= placed;
  return placed;
}

// Queues that differ only in memory or policy are neighbours, and pieces only shrink, so the search can resume.
std::uint32_t Explainer::FirstFor(const Resources& need) {
  if (need.gpus != first_need_.gpus || need.millicpus != first_need_.millicpus) {
    first_need_ = need;
    const auto first = std::ranges::partition_point(classes_, [&](const Class& each) {
      return std::pair(each.state.free.gpus, each.state.free.millicpus) < std::pair(need.gpus, need.millicpus);
    });
    first_ = first == classes_.end() ? kEnd : static_cast<std::uint32_t>(first - classes_.begin());
  }
  while (first_ != kEnd && (pieces_[first_].free.gpus < need.gpus || pieces_[first_].free.millicpus < need.millicpus)) {
    first_ = pieces_[first_].next;
  }
  return first_;
}

void Explainer::Narrow(std::uint32_t request, Rule rule) {
  constexpr std::size_t kGroupsForEachPermitted = 8;
  narrowed_.clear();
  const Reach& reach = demand_.ReachOf(request);
  if (rule != Rule::kAsPermitted || reach.permitted_groups.size() * kGroupsForEachPermitted > reach.permitted.size()) {
    return;
  }
  if (first_of_group_.empty()) {
    first_of_group_.assign(reach.permitted.size(), kEnd);
    next_of_group_.resize(classes_.size());
    for (std::uint32_t i = 0; i < classes_.size(); ++i) {
      next_of_group_[i] = std::exchange(first_of_group_[classes_[i].state.group], i);
    }
  }
  for (const std::uint32_t group : reach.permitted_groups) {
    for (std::uint32_t i = first_of_group_[group]; i != kEnd; i = next_of_group_[i]) {
      narrowed_.push_back(i);
    }
  }
  std::ranges::sort(narrowed_);
  narrowed_.push_back(kEnd);
}

// A class's first piece has the class's own index.
inline std::uint32_t Explainer::Onward(std::uint32_t piece) const {
  if (narrowed_.empty() || piece == kEnd) {
    return piece;
  }
  const std::uint32_t found = *std::ranges::lower_bound(narrowed_, pieces_[piece].of_class);
  return found == pieces_[piece].of_class ? piece : found;
}

inline bool Explainer::Admits(const Class& node_class, std::uint32_t request, Rule rule) const {
  const Reach& reach = demand_.ReachOf(request);
  if (const int offer = reach.offer[node_class.state.group]; offer >= 0) {
    if (node_class.state.by_offer[static_cast<std::size_t>(offer)] <
        InOfferUnits(demand_.requests()[request].each.gpus)) {
      return false;
    }
  }
  if (rule != Rule::kAsPermitted) {
    return reach.has_model[node_class.state.group] != 0;
  }
  if (reach.permitted[node_class.state.group] == 0) {
    return false;
  }
  const Name wanted = demand_.requests()[request].reservation;
  if (node_class.state.reservation != 0) {
    return reservations_[node_class.state.reservation] == wanted;
  }
  // A job in a reservation that the input does not describe is taken to be free to run anywhere.
  return wanted == Name::kNone || std::ranges::count(reservations_, wanted) == 0;
}

inline bool Explainer::Fits(const Piece& piece, const Resources& need, std::uint32_t request, Rule rule) const {
  return piece.free.millicpus >= need.millicpus && piece.free.gpus >= need.gpus &&
         piece.free.memory_mib >= need.memory_mib && Admits(classes_[piece.of_class], request, rule);
}

// Flattened, since nearly all of a large audit's trial time is spent in this loop.
[[gnu::flatten]] std::int64_t Explainer::PlaceSingles(std::uint32_t request, std::int64_t jobs, Rule rule) {
  const Resources& each = demand_.requests()[request].each;
  const Resources need = rule == Rule::kGpusOnly ? Resources{each.gpus} : each;
  std::int64_t left = jobs;
  for (std::uint32_t at = FirstFor(need); at != kEnd && left > 0;) {
    if (!Fits(pieces_[at], need, request, rule)) {
      at = Onward(pieces_[at].next);
      continue;
    }
    const std::int64_t per_node = TimesInto(pieces_[at].free, need, left);
    const std::int64_t nodes = pieces_[at].nodes * per_node <= left ? pieces_[at].nodes : left / per_node;
    left -= nodes * per_node;
    at = Take(at, nodes, Times(need, per_node), request, rule);
  }
  return jobs - left;
}

bool Explainer::PlaceGang(std::uint32_t request, Rule rule, bool commit) {
  const Request& gang = demand_.requests()[request];
  const Resources smaller = rule == Rule::kGpusOnly ? Resources{gang.each.gpus} : gang.each;
  const Resources larger{smaller.gpus + kGpu, smaller.millicpus, smaller.memory_mib};
  std::array parts{std::pair(larger, gang.larger_nodes), std::pair(smaller, gang.nodes - gang.larger_nodes)};
  for (std::uint32_t at = FirstFor(smaller); at != kEnd && parts[0].second + parts[1].second > 0;) {
    const Piece piece = pieces_[at];
    std::int64_t unused = piece.nodes;
    for (auto& [need, wanted] : parts) {
      const std::int64_t nodes = Fits(piece, need, request, rule) ? std::min(unused, wanted) : 0;
      wanted -= nodes;
      unused -= nodes;
      if (commit && nodes > 0) {
        at = Take(at, nodes, need, request, rule);
      }
    }
    at = Onward(piece.next);
  }
  return parts[0].second + parts[1].second == 0;
}

inline std::uint32_t Explainer::Take(std::uint32_t piece, std::int64_t nodes, const Resources& need,
                                     std::uint32_t request, Rule rule) {
  if (nodes < pieces_[piece].nodes) {
    Piece others = pieces_[piece];
    others.nodes -= nodes;
    pieces_[piece].next = static_cast<std::uint32_t>(pieces_.size());
    pieces_.push_back(others);
  }
  Piece& taken = pieces_[piece];
  taken.nodes = nodes;
  taken.free = {taken.free.gpus - need.gpus, taken.free.millicpus - need.millicpus,
                taken.free.memory_mib - need.memory_mib};
  Book(classes_[taken.of_class], ToGpus(need.gpus * nodes), request, rule);
  return taken.next;
}

inline void Explainer::Book(const Class& node_class, double gpus, std::uint32_t request, Rule rule) {
  const double hours = gpus * hours_;
  const double per_node = hours * node_class.per_node;
  Explained& account = accounts_[node_class.account];
  if (blind_) {
    account.while_blind += per_node;
  }
  if (rule == Rule::kGpusOnly) {
    account.stranded += per_node;
    total_->stranded += hours;
    return;
  }
  const Request& asked = demand_.requests()[request];
  HoldCause cause = rule == Rule::kOverQuota ? HoldCause::kQuota : asked.cause;
  if (rule == Rule::kAnyPartition) {
    const Reach& reach = demand_.ReachOf(request);
    const bool reserved =
        node_class.state.reservation != 0 || asked.reservation != Name::kNone || reach.permitted_wherever_model;
    cause = reserved ? HoldCause::kReservation : HoldCause::kPartition;
    if (!reserved) {
      kept_out_[asked.partition] += hours;
    }
  }
  account.held_back[cause] += per_node;
  total_->held_back[cause] += hours;
}

// What the jobs that fit nowhere asked for is charged to the GPUs still free of their model, in proportion.
void Explainer::ChargeFragmented() {
  const auto waiting = std::ranges::find_if(queues_, [](const Queue& queue) { return queue.left > 0; });
  if (waiting == queues_.end()) {
    return;
  }
  group_free_.assign(demand_.ReachOf(waiting->request).has_model.size(), 0);
  for (const Piece& piece : pieces_) {
    group_free_[classes_[piece.of_class].state.group] += ToGpus(piece.free.gpus * piece.nodes);
  }
  group_left_ = group_free_;
  const auto charge = [&](const Reach& reach, double asked) {
    double available = 0;
    for (std::size_t group = 0; group < group_left_.size(); ++group) {
      available += reach.has_model[group] != 0 ? group_left_[group] : 0;
    }
    for (std::size_t group = 0; group < group_left_.size() && available > 0; ++group) {
      if (reach.has_model[group] != 0) {
        group_left_[group] *= std::max(0.0, 1 - asked / available);
      }
    }
  };
  double for_any_model = 0;
  const Reach* any_model = nullptr;
  for (const Queue& queue : queues_) {
    const Reach& reach = demand_.ReachOf(queue.request);
    const double asked = ToGpus(demand_.requests()[queue.request].gpus) * static_cast<double>(queue.left);
    if (reach.every_model) {
      for_any_model += asked;
      any_model = &reach;
    } else if (asked > 0) {
      charge(reach, asked);
    }
  }
  if (any_model != nullptr) {
    charge(*any_model, for_any_model);
  }
  for (const Piece& piece : pieces_) {
    if (piece.free.gpus == 0) {
      continue;
    }
    const Class& node_class = classes_[piece.of_class];
    const std::uint32_t group = node_class.state.group;
    const double hours = ToGpus(piece.free.gpus * piece.nodes) * (1 - group_left_[group] / group_free_[group]) * hours_;
    Explained& account = accounts_[node_class.account];
    account.fragmented += hours * node_class.per_node;
    account.while_blind += blind_ ? hours * node_class.per_node : 0;
    total_->fragmented += hours;
  }
}

}  // namespace unidle
