#pragma once

#include "live/books.h"
#include "live/verdicts.h"

namespace unidle::live {

// Says why each pod waits, and whether more nodes would help it. A notice with no message is not to be written.
class Reasons {
 public:
  // The refusals are those of the last decision, with the books as it left them. `lowest_protected` is the lowest
  // priority of a pod that it spared for a disruption budget.
  Reasons(Books& books, const std::map<scheduling::RequestId, scheduling::Refusal>& refusals, int lowest_protected)
      : books_(books), world_(books.world()), refusals_(refusals), lowest_protected_(lowest_protected) {}

  std::vector<std::pair<const Tenant*, kube::Notice>> ForAll();

 private:
  // Counts the job against the limits of its queues, as if there were room for it and for all those before it.
  std::optional<scheduling::Refusal> PastLimits(scheduling::JobId job);
  kube::Notice OfJob(const Tenant& tenant);
  kube::Notice OfRefusal(const Tenant& tenant, const scheduling::Refusal& refusal);
  kube::Notice OfNoRoom(const Tenant& tenant);
  const Verdicts& VerdictsOn(TermsId terms);

  Books& books_;
  World& world_;
  const std::map<scheduling::RequestId, scheduling::Refusal>& refusals_;
  int lowest_protected_;
  std::map<scheduling::JobId, std::optional<scheduling::Refusal>> past_limits_;
  std::map<scheduling::QueueId, std::int64_t> granted_;
  std::map<scheduling::QueueId, std::int64_t> granted_for_good_;
  // By terms less their labels, and by what those labels bring about.
  std::map<std::tuple<Terms, bool, std::vector<TallyId>, std::vector<std::pair<TallyId, int>>>, Verdicts> verdicts_;
};

kube::Notice NoticeOfPromise(const Tenant& tenant, Time now);

}  // namespace unidle::live
