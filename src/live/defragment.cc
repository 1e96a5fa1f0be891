#include "live/defragment.h"

#include <span>

#include "live/budgets.h"
#include "live/census.h"

namespace unidle::live {
namespace {

constexpr const char* kFatal = "the evictions would fail a Job, by its backoffLimit or podFailurePolicy";

struct Source {
  NodeId node = 0;
  std::vector<const Tenant*> pods;  // With GPUs, largest first.
};

const char* WhyStays(const Tenant& tenant) {
  const Pod& pod = *tenant.pod;
  const std::pair<bool, const char*> causes[] = {
      {!tenant.is_ours, "a pod belongs to another scheduler"},
      {pod.owner.uid.empty() || pod.is_fixture(), "a pod has no controller that would start it elsewhere"},
      {tenant.is_leaving(), "a pod is terminating"},
      {tenant.unit->size > 1 || tenant.intent.confined, "a pod is in a gang"},
      {!tenant.intent.preemptible, "a pod is not preemptible"},
      {kube::ValueOf(pod.annotations, "cluster-autoscaler.kubernetes.io/safe-to-evict") == "false" ||
           kube::ValueOf(pod.annotations, "karpenter.sh/do-not-disrupt") == "true",
       "a pod asks not to be disrupted"},
      {tenant.intent.failures_left == 0, kFatal},
      {!pod.device_claims.empty(), "a pod has a resource claim"},
      {!tenant.intent.obstacle.reason.empty() || !tenant.ask.obstacle.reason.empty(),
       "a pod could not be scheduled again"},
  };
  const auto* found = std::ranges::find(causes, true, &std::pair<bool, const char*>::first);
  return found == std::end(causes) ? nullptr : found->second;
}

class Planner {
 public:
  Planner(Books& books, const std::string& only)
      : books_(books), only_(only), world_(books.world()), budgets_(books), is_source_(world_.site.size()) {}
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;
  ~Planner() { Undo(0); }

  Defragmentation Plan(std::size_t most) {
    plan_.whole_nodes_free = TakeCensus(world_).whole_nodes_free;
    const std::vector<Source> sources = Sources();
    for (const Source& source : sources) {
      is_source_[source.node] = 1;
    }
    for (const Source& source : sources) {
      if (plan_.freed_nodes.size() < most && std::exchange(is_source_[source.node], 0) != 0) {
        TryToEmpty(source);
      }
    }
    std::size_t least = 0;
    for (const Source& source : std::span(sources).first(plan_.freed_nodes.size())) {
      least += source.pods.size();
    }
    plan_.is_fewest = plan_.moves.size() == least;
    std::ranges::stable_sort(plan_.kept, std::greater(), &Defragmentation::Kept::nodes);
    return std::move(plan_);
  }

 private:
  [[nodiscard]] std::int64_t FreeOn(NodeId node) const {
    return world_.site.GpusOf(node).milli() - world_.actual.GpuMilliOn(node);
  }

  void Keep(NodeId node, const char* cause, const std::string& example) {
    if (FreeOn(node) <= 0 && only_.empty()) {
      return;
    }
    auto kept = std::ranges::find(plan_.kept, cause, &Defragmentation::Kept::cause);
    ++(kept == plan_.kept.end() ? plan_.kept.emplace_back(cause, 0, example) : *kept).nodes;
  }

  // The nodes that could be emptied, those that take the fewest moves first.
  std::vector<Source> Sources() {
    std::map<NodeId, std::vector<const Tenant*>> pods;
    for (const auto& [key, tenant] : books_.tenants()) {
      if (tenant.actual && tenant.ask.gpus.milli() > 0) {
        pods[tenant.actual->node].push_back(&tenant);
      }
    }
    std::vector<Source> sources;
    for (auto& [node, on_it] : pods) {
      const kube::Node& object = world_.site[node];
      if (!object.is_up() || (!only_.empty() && object.name != only_)) {
        continue;
      }
      std::ranges::sort(on_it, {},
                        [](const Tenant* pod) { return std::pair(-pod->ask.gpus.milli(), pod->pod->key()); });
      const auto stays = std::ranges::find_if(on_it, [](const Tenant* pod) { return WhyStays(*pod) != nullptr; });
      if (stays != on_it.end()) {
        Keep(node, WhyStays(**stays), (*stays)->pod->key());
      } else if (!budgets_.Allow(on_it)) {
        Keep(node, kBudget, object.name);
      } else {
        sources.push_back({node, std::move(on_it)});
      }
    }
    std::ranges::stable_sort(sources, {}, [&](const Source& source) {
      return std::tuple(source.pods.size(), world_.actual.GpuMilliOn(source.node));
    });
    later_.resize(world_.site.size());
    for (std::size_t i = 0; i < sources.size(); ++i) {
      later_[sources[i].node] = sources.size() - i;
    }
    return sources;
  }

  // Nodes that will stay in use are filled first, and then those that would be dearest to empty.
  std::optional<NodeId> TargetFor(const Tenant& pod) {
    std::optional<NodeId> best;
    const auto cost = [&](NodeId node) {
      return std::tuple(is_source_[node], is_source_[node] != 0 ? later_[node] : 0, FreeOn(node));
    };
    for (NodeId node = 0; node < world_.site.size(); ++node) {
      if (world_.actual.GpuMilliOn(node) > 0 && FreeOn(node) >= pod.ask.gpus.milli() &&
          (!best || cost(node) < cost(*best)) && world_.state.fleet().is_open(node) &&
          !world_.actual.Judge(node, pod.ask.need.terms)) {
        best = node;
      }
    }
    return best;
  }

  void TryToEmpty(const Source& source) {
    const std::string& name = world_.site[source.node].name;
    std::vector<const Tenant*> moved = moved_;
    moved.insert(moved.end(), source.pods.begin(), source.pods.end());
    if (!books_.mirror().All<kube::Budget>().empty() && !budgets_.Allow(moved)) {
      Keep(source.node, kBudget, name);
      return;
    }
    for (const Tenant* pod : source.pods) {
      const auto is_sibling = [&](const Tenant* other) { return other->pod->owner.uid == pod->pod->owner.uid; };
      if (pod->intent.failures_left && std::ranges::count_if(moved, is_sibling) > *pod->intent.failures_left) {
        Keep(source.node, kFatal, pod->pod->key());
        return;
      }
    }
    const std::size_t steps = steps_.size();
    for (const Tenant* pod : source.pods) {
      world_.actual.Give(steps_.emplace_back(*pod->actual, false).first);
    }
    std::vector<NodeId> targets;
    for (const Tenant* pod : source.pods) {
      const std::optional<NodeId> target = TargetFor(*pod);
      if (!target) {
        Undo(steps);
        Keep(source.node, "a pod fits on no other node that is in use", pod->pod->key());
        return;
      }
      world_.actual.Take(
          steps_.emplace_back(placement::Seat{targets.emplace_back(*target), pod->ask.need}, true).first);
    }
    for (std::size_t i = 0; i < targets.size(); ++i) {
      is_source_[targets[i]] = 0;
      plan_.moves.push_back({source.pods[i]->pod, world_.site[targets[i]].name,
                             static_cast<double>(source.pods[i]->ask.gpus.milli()) / placement::kWhole});
    }
    plan_.freed_nodes.push_back(name);
    moved_ = std::move(moved);
  }

  void Undo(std::size_t kept) {
    for (; steps_.size() > kept; steps_.pop_back()) {
      const auto& [seat, was_taken] = steps_.back();
      was_taken ? world_.actual.Give(seat) : world_.actual.Take(seat);
    }
  }

  static constexpr const char* kBudget = "a disruption budget does not allow it";

  Books& books_;
  const std::string& only_;
  World& world_;
  Budgets budgets_;
  std::vector<char> is_source_;     // By node: it may yet be emptied.
  std::vector<std::size_t> later_;  // By node: the lower, the later its turn.
  std::vector<const Tenant*> moved_;
  std::vector<std::pair<placement::Seat, bool>> steps_;  // Seats that were taken, or given.
  Defragmentation plan_;
};

}  // namespace

Defragmentation PlanDefragmentation(Books& books, std::size_t most, const std::string& only) {
  return Planner(books, only).Plan(most);
}

}  // namespace unidle::live
