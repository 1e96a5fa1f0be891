#include "live/explain.h"

#include "live/verdicts.h"

namespace unidle::live {
namespace {

// KAI's "no bound" is kept as a quota that no cluster has.
std::optional<double> Gpus(std::optional<std::int64_t> milli) {
  return milli && *milli < INT32_MAX ? std::optional(static_cast<double>(*milli) / placement::kWhole) : std::nullopt;
}

}  // namespace

Explanation Explain(Books& books, const PodPtr& pod) {
  Explanation explanation{pod, pod->notice};
  World& world = books.world();
  const Tenant* known = books.Find(*pod);
  if (known == nullptr) {
    return explanation;
  }
  const Tenant& tenant = *known;
  if (explanation.notice.message.empty() && !tenant.obstacle.message.empty()) {
    explanation.notice = tenant.obstacle;
  }
  if (const auto queue = world.queues.QueueOf(*pod, tenant.intent); queue && *queue != scheduling::kRootQueue) {
    const scheduling::QueueSpec& spec = world.queues.config().queues[*queue];
    explanation.queue = {world.queues.names()[*queue], Gpus(world.state.queues().held(*queue)).value_or(0),
                         Gpus(spec.quota), Gpus(spec.limit)};
  }
  if (!tenant.intent.gang.empty()) {
    const std::vector<Tenant*>& members = tenant.unit->members;
    explanation.gang = {
        tenant.intent.gang, tenant.unit->size,
        static_cast<int>(
            std::ranges::count_if(members, [](const Tenant* m) { return m->is_placed() && !m->is_leaving(); })),
        static_cast<int>(std::ranges::count_if(members, [](const Tenant* m) { return m->stage <= Stage::kPromised; }))};
  }
  if (tenant.stage > Stage::kPromised) {
    return explanation;
  }
  const auto names = [&](const std::vector<NodeId>& nodes) {
    std::vector<std::string> list;
    std::ranges::transform(nodes, std::back_inserter(list), [&](NodeId node) { return world.site[node].name; });
    return list;
  };
  // No node takes a pod whose constraints cannot all be checked.
  for (const kube::Notice* obstacle : {&tenant.intent.obstacle, &tenant.ask.obstacle}) {
    if (obstacle->reason == reason::kUnsupported || obstacle->reason == reason::kWaitingForClaim) {
      explanation.feasible_nodes.emplace();
      return explanation;
    }
  }
  const Verdicts verdicts = JudgeEveryNode(world, world.actual, tenant.ask.need.terms);
  explanation.feasible_nodes = names(verdicts.feasible);
  for (const Verdicts::Refused& refused : verdicts.refused) {
    explanation.refused_nodes.push_back({refused.words, names(refused.nodes)});
  }
  return explanation;
}

}  // namespace unidle::live
