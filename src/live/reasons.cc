#include "live/reasons.h"

#include <fmt/core.h>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"

namespace unidle::live {
namespace {

using scheduling::Reason;
using scheduling::Refusal;

constexpr std::string_view kProtected = " Disruption budgets protect some pods of lower priority.";
constexpr std::size_t kCausesNamed = 5;
// Past this many verdicts of a node on a pod, one that says already that it has no room keeps its words.
constexpr std::size_t kMostVerdicts = 1'000'000;
// Most claims are allocated in less, and then there is nothing to say.
constexpr Duration kWorthTelling = std::chrono::seconds{1};

std::string Gpus(std::int64_t milli) {
  return milli == placement::kWhole ? "1 GPU" : FormatAmount(static_cast<double>(milli) / placement::kWhole) + " GPUs";
}

std::string Causes(const Verdicts& verdicts) {
  std::vector<std::string> parts;
  for (const Verdicts::Refused& refused : verdicts.refused) {
    parts.push_back(parts.size() < kCausesNamed
                        ? fmt::format("{} ({})", refused.words, Counted(refused.nodes.size(), "node"))
                        : "and more");
    if (parts.size() > kCausesNamed) {
      break;
    }
  }
  return Join(parts, "; ");
}

bool IsLimit(Reason reason) {
  return reason == Reason::kQueueLimit || reason == Reason::kQueueQuota || reason == Reason::kCap;
}

}  // namespace

kube::Notice NoticeOfPromise(const Tenant& tenant, Time now) {
  const Promise& promise = *tenant.promise;
  if (promise.victims.empty() && now - promise.made < kWorthTelling) {
    return {reason::kPreempting, "", tenant.node};
  }
  if (!tenant.ask.awaited.empty()) {
    return {reason::kWaitingForClaim,
            fmt::format("Room on {} is held for it until its {} is ready.", tenant.node, tenant.ask.awaited),
            tenant.node};
  }
  const auto has_claims = [](const Tenant* member) { return !member->ask.awaited.empty(); };
  if (std::ranges::any_of(tenant.unit->members, has_claims)) {
    return {reason::kWaitingForClaim,
            fmt::format("Room on {} is held for it until its gang's claims are ready.", tenant.node), tenant.node};
  }
  return {reason::kPreempting,
          fmt::format("Room on {} is held for it until the pods that are leaving have gone.", tenant.node),
          tenant.node};
}

const Verdicts& Reasons::VerdictsOn(TermsId terms) {
  const Catalog::Entry& prepared = world_.catalog.Prepared(terms);
  Terms unlabelled = *prepared.terms;
  unlabelled.labels.clear();
  unlabelled.name_space.clear();
  const auto [entry, is_new] =
      verdicts_.try_emplace({std::move(unlabelled), prepared.is_own_kind, prepared.repelled_by, prepared.spread});
  return is_new ? entry->second = JudgeEveryNode(world_, world_.planned, terms) : entry->second;
}

kube::Notice Reasons::OfNoRoom(const Tenant& tenant) {
  const kube::Notice& shown = tenant.pod->notice;
  if (verdicts_.size() * world_.site.size() > kMostVerdicts &&
      IsOneOf(shown.reason, {reason::kUnschedulable, reason::kNoSuitableNode})) {
    return {shown.reason, shown.message};
  }
  const TermsId terms = tenant.ask.need.terms;
  const Verdicts& verdicts = VerdictsOn(terms);
  const Unit& unit = *tenant.unit;
  const bool is_tied = world_.catalog.terms(terms).NamesNodes() || world_.planned.IsTiedToPods(terms);
  const char* why = is_tied ? reason::kNoSuitableNode : reason::kUnschedulable;
  if (verdicts.refused.empty() && verdicts.feasible.empty()) {
    return {why, "The cluster has no nodes."};
  }
  if (tenant.never && unit.missing > 1 && world_.ReachOf(terms)) {
    return {why, fmt::format("The {} of its gang {} would not fit even if every node were empty.",
                             Counted(static_cast<std::size_t>(unit.missing), "pod"), Quoted(tenant.intent.gang))};
  }
  if (verdicts.feasible.empty()) {
    const std::int64_t asked = tenant.ask.need.gpu_milli();
    const auto reach = world_.ReachOf(terms);
    const bool is_scattered = asked > 0 && reach && verdicts.refused[0].cause == Cause::kResource &&
                              verdicts.refused[0].words.contains("/gpu") &&
                              world_.state.fleet().FreeMilli(*reach) >= asked;
    return {why, fmt::format("No node can take it: {}.{}", Causes(verdicts),
                             is_scattered ? " Enough GPUs are free, but not on one node." : "")};
  }
  // With room for this pod, it is the others of its gang that have none.
  if (unit.missing <= 1) {
    return {reason::kDeciding};
  }
  return {why, fmt::format("Its gang {} has no room for {} at once{}; {} could take this one{}{}.",
                           Quoted(tenant.intent.gang), Counted(static_cast<std::size_t>(unit.missing), "pod"),
                           tenant.intent.confined ? " within one " + tenant.intent.topology : "",
                           Counted(verdicts.feasible.size(), "node"),
                           verdicts.refused.empty() ? "" : ". The others: ", Causes(verdicts))};
}

kube::Notice Reasons::OfRefusal(const Tenant& tenant, const Refusal& refusal) {
  const scheduling::Config& config = world_.state.config();
  const auto queue = [&] { return Quoted(world_.queues.names()[refusal.subject]); };
  const char* too_large = tenant.never ? "It needs more than" : "It would pass";
  switch (refusal.reason) {
    case Reason::kQueueLimit:
      return {reason::kQueueLimit, fmt::format("{} the limit of queue {}, which is {}.", too_large, queue(),
                                               Gpus(*config.queues[refusal.subject].limit))};
    case Reason::kQueueQuota:
      return {reason::kQueueLimit,
              fmt::format("{} the quota of queue {}, which is {}, and a pod that cannot be preempted may not borrow.",
                          too_large, queue(), Gpus(*config.queues[refusal.subject].quota))};
    case Reason::kCap:
      return {reason::kQueueLimit, fmt::format("{} {}.", too_large, world_.queues.NameOfCap(refusal.subject))};
    case Reason::kBehind:
      break;
    case Reason::kNoRoom:
    case Reason::kReserved: {
      kube::Notice notice = OfNoRoom(tenant);
      if (tenant.job && !notice.message.empty() && !notice.message.ends_with(kProtected) &&
          tenant.intent.priority > lowest_protected_) {
        notice.message += kProtected;
      }
      return notice;
    }
  }
  const Part& ahead = books_.part(refusal.subject);
  if (ahead.members.empty() || ahead.kind != Part::Kind::kWaiting) {
    return {reason::kDeciding};
  }
  const std::string other =
      ahead.members.size() > 1 ? "the gang " + ahead.members[0]->intent.gang : ahead.members[0]->pod->key();
  const auto its = refusals_.find(world_.state.job(refusal.subject).request);
  if (its != refusals_.end() && IsLimit(its->second.reason)) {
    return {reason::kQueueLimit, fmt::format("It is behind {}, which waits for a queue's limit.", other)};
  }
  return {world_.catalog.terms(tenant.ask.need.terms).NamesNodes() ? reason::kNoSuitableNode : reason::kUnschedulable,
          fmt::format("The room that it could take is kept for {}, which goes first.", other)};
}

std::optional<Refusal> Reasons::PastLimits(scheduling::JobId job) {
  const scheduling::State& state = world_.state;
  const scheduling::Request& request = state.RequestOf(job);
  const std::int64_t milli = state.MilliOf(job);
  const bool for_good = state.config().reclaims && !request.preemptible;
  for (auto queue = request.queue; queue != scheduling::kRootQueue; queue = state.config().queues[queue].parent) {
    if (milli > 0 && state.queues().PastLimit(queue, granted_[queue] + milli) == queue) {
      return Refusal{job, Reason::kQueueLimit, queue};
    }
    if (milli > 0 && for_good && state.queues().PastQuota(queue, granted_for_good_[queue] + milli) == queue) {
      return Refusal{job, Reason::kQueueQuota, queue};
    }
  }
  for (auto queue = request.queue; queue != scheduling::kRootQueue; queue = state.config().queues[queue].parent) {
    granted_[queue] += milli;
    granted_for_good_[queue] += for_good ? milli : 0;
  }
  return std::nullopt;
}

kube::Notice Reasons::OfJob(const Tenant& tenant) {
  const auto refusal = refusals_.find(world_.state.job(*tenant.job).request);
  if (refusal == refusals_.end()) {
    return {reason::kDeciding};
  }
  if (IsLimit(refusal->second.reason)) {
    return OfRefusal(tenant, refusal->second);
  }
  const auto [entry, is_new] = past_limits_.try_emplace(*tenant.job);
  if (is_new) {
    entry->second = PastLimits(*tenant.job);
  }
  return OfRefusal(tenant, entry->second.value_or(refusal->second));
}

std::vector<std::pair<const Tenant*, kube::Notice>> Reasons::ForAll() {
  std::vector<const Tenant*> waiting(books_.waiting().begin(), books_.waiting().end());
  std::ranges::sort(waiting, {}, [](const Tenant* tenant) {
    return std::tuple(-tenant->intent.priority, tenant->arrived, tenant->pod->name.size(),
                      std::string_view(tenant->pod->name));
  });
  std::vector<std::pair<const Tenant*, kube::Notice>> notices;
  for (const scheduling::JobId job : books_.promised_jobs()) {
    for (const Tenant* member : books_.part(job).members) {
      notices.emplace_back(member, NoticeOfPromise(*member, books_.now()));
    }
  }
  for (const Tenant* tenant : waiting) {
    if (tenant->job) {
      notices.emplace_back(tenant, OfJob(*tenant));
    } else {
      notices.emplace_back(tenant, tenant->never ? OfRefusal(*tenant, *tenant->never) : tenant->obstacle);
    }
  }
  return notices;
}

}  // namespace unidle::live
