#include "replay/disruptions.h"

#include <algorithm>
#include <map>

namespace unidle::replay {
namespace {

using std::chrono::minutes;
using What = Disruption::What;

constexpr Duration kRepairTime = minutes{60};
constexpr Duration kSpotReturn = minutes{10};
constexpr Duration kSpotNotice = minutes{2};
constexpr std::int64_t kMostDrawn = 2'000'000;

}  // namespace

bool NoticeSuffices(const Scenario& scenario) {
  return scenario.checkpoint_cost && *scenario.checkpoint_cost <= scenario.spot_notice.value_or(kSpotNotice);
}

Disruptions::Disruptions(const Workload& workload, const Site& site, const Scenario& scenario, Notes& notes)
    : site_(site), scenario_(scenario) {
  const History& frame = site.frame;
  for (std::uint32_t node = 0; node < frame.nodes.size(); ++node) {
    Close(node, {kDistantPast, frame.nodes[node].lifetime.from}, What::kClose);
    Close(node, {frame.nodes[node].lifetime.to, kDistantFuture}, What::kClose);
    if (frame.nodes[node].lifetime.to < workload.window.to) {
      Push({frame.nodes[node].lifetime.to, What::kClear, node});
    }
    random_.emplace_back(scenario.seed, 2 * node + 1);
    random_.emplace_back(scenario.seed, 2 * node + 2);
    if (scenario.node_mttf) {
      Draw(node, workload.window.from, What::kFail);
    }
    if (site.IsSpot(node)) {
      Draw(node, workload.window.from, What::kInterrupt);
    }
  }
  for (const Outage& outage : frame.outages) {
    const std::uint32_t node = frame.FindNode(outage.node).value_or(0);
    if (outage.gpus > 0 && outage.gpus < frame.nodes[node].gpus) {
      notes.Warn("outages_ignored", "outages of single GPUs are not replayed", frame.Text(outage.node));
    } else if (!outage.powered_off) {
      Close(node, outage.span, What::kClose);
      const auto busy = workload.emptied.find({outage.node, outage.span.from});
      if (const Time empty = busy == workload.emptied.end() ? outage.span.from : busy->second; empty < outage.span.to) {
        Push({empty, What::kClear, node});
      }
    }
  }
  for (std::uint32_t i = 0; i < frame.reservations.size(); ++i) {
    Push({workload.announced[i], What::kReserve, i});
  }
  if (scenario.faults) {
    AddFaults(workload.window.from, notes);
  }
}

// A fault goes to the node of its name. If no name matches, the history's nodes are dealt out at random.
void Disruptions::AddFaults(Time origin, Notes& notes) {
  const History& frame = site_.frame;
  std::map<std::string_view, std::optional<std::uint32_t>> node_of;
  Duration last{1};
  for (const NodeFault& fault : *scenario_.faults) {
    node_of[fault.node] = frame.FindNode(frame.names->Find(fault.node));
    last = std::max(last, fault.to.value_or(fault.from));
  }
  if (std::ranges::none_of(node_of, [](const auto& entry) { return entry.second.has_value(); })) {
    std::vector<std::optional<std::uint32_t>> nodes;
    for (std::uint32_t node = 0; node < frame.nodes.size(); ++node) {
      if (frame.nodes[node].gpus > 0) {
        nodes.emplace_back(node);
      }
    }
    nodes.resize(std::max(nodes.size(), node_of.size()));
    Random(scenario_.seed).Shuffle(nodes);
    for (auto& [name, node] : node_of) {
      node = nodes.back();
      nodes.pop_back();
    }
    notes.Warn("faults_dealt_out", "the fault history names none of the nodes, so its nodes are dealt out at random");
  }
  for (const NodeFault& fault : *scenario_.faults) {
    if (const auto node = node_of[fault.node]) {
      // A fault of no length still ends the jobs on its node.
      const Time to = fault.to ? origin + std::max(*fault.to, fault.from + Duration{1}) : kDistantFuture;
      Close(*node, {origin + fault.from, to}, What::kFail);
      fault_rate_ += 1 / Hours(last) / static_cast<double>(frame.nodes.size());
    } else {
      notes.Warn("faults_left_out", "faults of nodes that this cluster does not have are left out", fault.node);
    }
  }
}

void Disruptions::Push(const Disruption& event) {
  openings_ += event.what == What::kOpen ? 1 : 0;
  events_.push(event);
}

void Disruptions::Close(std::uint32_t node, Span span, What what) {
  if (span.empty()) {
    return;
  }
  Push({span.from, what, node, span.to});
  if (span.to != kDistantFuture) {
    Push({span.to, What::kOpen, node});
  }
}

void Disruptions::Draw(std::uint32_t node, Time from, What what) {
  const bool spot = what == What::kInterrupt;
  const double mean_s = Seconds(spot ? *scenario_.spot_lifetime : *scenario_.node_mttf);
  const std::optional<Duration> after = DurationOf(random_[2 * node + (spot ? 1 : 0)].Exponential(mean_s));
  if (after) {
    const Duration away =
        spot ? scenario_.spot_return.value_or(kSpotReturn) : scenario_.repair_time.value_or(kRepairTime);
    Push({from + *after, what, node, from + *after + away, true});
  }
}

Disruption Disruptions::Pop() {
  const Disruption event = events_.top();
  events_.pop();
  openings_ -= event.what == What::kOpen ? 1 : 0;
  if (event.drawn) {
    ++drawn_;
    Push({event.until, What::kOpen, event.subject});
    Draw(event.subject, event.until, event.what);
  }
  return event;
}

bool Disruptions::is_exhausted() const { return drawn_ > kMostDrawn; }

double Disruptions::LossRate(std::uint32_t node) const {
  const bool spot_loses = site_.IsSpot(node) && !NoticeSuffices(scenario_);
  return fault_rate_ + (scenario_.node_mttf ? 1 / Hours(*scenario_.node_mttf) : 0) +
         (spot_loses ? 1 / Hours(*scenario_.spot_lifetime) : 0);
}

}  // namespace unidle::replay
