#include "ledger/demand.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>

#include "ledger/eligibility.h"

namespace unidle {
namespace {

struct RequestHash {
  std::size_t operator()(const Request& request) const {
    auto hash = static_cast<std::size_t>(request.gpus);
    for (const auto part :
         {static_cast<std::size_t>(request.each.millicpus), static_cast<std::size_t>(request.each.memory_mib),
          IndexOf(request.model), IndexOf(request.partition), std::size_t{request.quotas[0]},
          std::size_t{request.quotas[1]}}) {
      hash = hash * 1'000'003 + part;
    }
    return hash;
  }
};

Reach ReachFor(const Request& request, const History& history, const NodeGroups& groups) {
  Reach reach;
  for (const std::uint32_t example : groups.example) {
    const Node& node = history.nodes[example];
    const bool has_model = HasModel(node, history.Text(request.model), history);
    const bool permitted = IsInPartition(node, request.partition, history);
    reach.offer.push_back(OfferFor(node, request.model, history));
    reach.has_model.push_back(static_cast<char>(has_model));
    if (has_model && permitted) {
      reach.permitted_groups.push_back(static_cast<std::uint32_t>(reach.permitted.size()));
    }
    reach.permitted.push_back(static_cast<char>(has_model && permitted));
    reach.permitted_wherever_model &= permitted || !has_model || node.gpus == 0;
    reach.every_model &= has_model || node.gpus == 0;
    reach.everywhere &= (has_model && permitted && reach.offer.back() < 0) || node.gpus == 0;
  }
  return reach;
}

HoldCause CauseOf(const Run& run, const History& history) {
  if (run.wait_reason == WaitReason::kQuota) {
    return HoldCause::kQuota;
  }
  if (run.wait_reason == WaitReason::kReservation) {
    return HoldCause::kReservation;
  }
  const auto may_bind = [&](const Quota& quota) { return quota.qos == run.qos && quota.has_other_limits; };
  const bool quota_ruled_out =
      history.knows.quotas && run.qos != Name::kNone && std::ranges::none_of(history.quotas, may_bind);
  return run.wait_reason == WaitReason::kQueue || quota_ruled_out ? HoldCause::kQueueOrder : HoldCause::kUnknown;
}

// A job that started is taken to have needed the nodes that it got; any other, the fewest that could hold it.
Request RequestFor(const Run& run, Resources largest, const History& history) {
  Request request{.gpus = run.gpus,
                  .model = run.wanted_model,
                  .partition = run.partition,
                  .reservation = run.reservation,
                  .cause = CauseOf(run, history)};
  const Resources total = ToResources(run.gpus, run.cpus, run.memory_mib);
  const auto nodes_for = [](std::int64_t need, std::int64_t most) {
    return need <= most || most == 0 ? 1 : (need + most - 1) / most;
  };
  request.nodes = run.is_pod() ? 1 : run.placement_count;
  if (request.nodes == 0) {
    request.nodes = std::max<std::int64_t>(
        {run.node_count, nodes_for(total.gpus, largest.gpus), nodes_for(total.millicpus, largest.millicpus)});
  }
  request.each = total;
  if (request.nodes == 1) {
    return request;
  }
  request.each = {run.gpus / request.nodes, total.millicpus / request.nodes, total.memory_mib / request.nodes};
  if (run.gpus % kGpu == 0) {
    request.nodes = std::min(request.nodes, run.gpus / kGpu);
    request.each.gpus = run.gpus / kGpu / request.nodes * kGpu;
    request.larger_nodes = run.gpus / kGpu % request.nodes;
  }
  request.each.gpus = std::max<GpuUnits>(request.each.gpus, 1);
  request.gpus = request.each.gpus * request.nodes + request.larger_nodes * kGpu;
  return request;
}

}  // namespace

int OfferFor(const Node& node, Name type, const History& history) {
  if (node.offers.size() < 2) {
    return -1;
  }
  // A pod that names no type gets a whole card, never a MIG instance.
  const bool any_card = type == Name::kNone && history.scheduler == Scheduler::kKubernetes;
  for (int i = 0; i < std::min(static_cast<int>(node.offers.size()), kMostOffers); ++i) {
    const Name offered = node.offers[static_cast<std::size_t>(i)].model;
    if (offered == type || (any_card && !history.Text(offered).ends_with("gb"))) {
      return i;
    }
  }
  return -1;
}

Resources ToResources(GpuUnits gpus, double cpus, double memory_mib) {
  return {gpus, std::llrint(std::clamp(cpus, 0.0, 1e9) * 1000),
          static_cast<std::int64_t>(std::clamp(memory_mib, 0.0, 1e12))};
}

NodeGroups::NodeGroups(const History& history) : of_node(history.nodes.size()) {
  std::map<std::pair<bool, std::string>, std::vector<std::uint32_t>> members;
  for (std::uint32_t i = 0; i < history.nodes.size(); ++i) {
    members[{history.nodes[i].gpus == 0, DescribeOffer(history.nodes[i], history)}].push_back(i);
  }
  for (const auto& [description, nodes] : members) {
    for (const std::uint32_t node : nodes) {
      of_node[node] = static_cast<std::uint32_t>(example.size());
    }
    example.push_back(nodes[0]);
  }
}

Demand::Demand(const History& history, const NodeGroups& groups) : request_of_(history.runs.size(), kNone) {
  IndexQuotas(history);
  Resources largest;
  for (const Node& node : history.nodes) {
    const Resources size = ToResources(node.gpus, node.gpus > 0 ? node.cpus.value_or(1e9) : 0, 0);
    largest = {std::max(largest.gpus, size.gpus), std::max(largest.millicpus, size.millicpus)};
  }
  std::unordered_map<Request, std::uint32_t, RequestHash> known;
  for (std::size_t i = 0; i < history.runs.size(); ++i) {
    if (history.runs[i].gpus == 0) {
      continue;
    }
    Request request = RequestFor(history.runs[i], largest, history);
    request.quotas = QuotasOf(i);
    const auto [entry, is_new] = known.try_emplace(request, requests_.size());
    if (is_new) {
      requests_.push_back(request);
    }
    request_of_[i] = entry->second;
  }
  Order(history);
  std::map<std::pair<Name, Name>, std::uint32_t> reach_for;
  for (const Request& request : requests_) {
    const auto [entry, is_new] = reach_for.try_emplace({request.model, request.partition}, reaches_.size());
    if (is_new) {
      reaches_.push_back(ReachFor(request, history, groups));
    }
    reach_of_.push_back(entry->second);
  }
}

void Demand::IndexQuotas(const History& history) {
  if (history.quotas.empty()) {
    return;
  }
  using Key = std::tuple<std::string_view, QuotaScope, std::string_view>;
  constexpr std::int64_t kUnlimited = std::int64_t{1} << 60U;
  std::map<Key, std::pair<QuotaCounter, std::uint32_t>> counters;
  const auto for_each_quota = [&](const Run& run, const auto& visit) {
    for (const Quota& quota : history.quotas) {
      if (const std::optional<Name> owner = OwnerUnder(quota, run)) {
        visit(quota, Key(history.Text(run.qos), quota.scope, history.Text(*owner)));
      }
    }
  };
  for (const Run& run : history.runs) {
    for_each_quota(run, [&](const Quota& quota, const Key& key) {
      QuotaCounter& limit = counters.try_emplace(key, QuotaCounter{kUnlimited, kUnlimited}, 0).first->second.first;
      limit = {std::min(limit.gpus_left, quota.gpus.value_or(kUnlimited)),
               std::min(limit.jobs_left, quota.jobs.value_or(kUnlimited))};
    });
  }
  for (auto& [key, counter] : counters) {
    counter.second = static_cast<std::uint32_t>(quota_limits_.size());
    quota_limits_.push_back(counter.first);
  }
  quotas_of_.resize(history.runs.size());
  for (std::size_t i = 0; i < history.runs.size(); ++i) {
    for_each_quota(history.runs[i], [&](const Quota& quota, const Key& key) {
      quotas_of_[i][static_cast<std::size_t>(quota.scope)] = counters[key].second;
    });
  }
}

// A request for a named model goes before one that takes any, since it has fewer places to go.
void Demand::Order(const History& history) {
  std::vector<std::uint32_t> order(requests_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::uint32_t i) {
    const Request& r = requests_[i];
    return std::tie(r.each.gpus, r.gpus, history.Text(r.model), r.each, history.Text(r.partition),
                    history.Text(r.reservation), r.cause, r.quotas, r.nodes);
  });
  std::vector<std::uint32_t> rank(order.size());
  std::vector<Request> ordered;
  ordered.reserve(order.size());
  for (const std::uint32_t i : order) {
    rank[i] = static_cast<std::uint32_t>(ordered.size());
    ordered.push_back(requests_[i]);
  }
  requests_ = std::move(ordered);
  for (std::uint32_t& request : request_of_) {
    request = request == kNone ? kNone : rank[request];
  }
}

}  // namespace unidle
