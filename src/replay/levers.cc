#include "replay/levers.h"

#include <algorithm>

#include "base/escape.h"
#include "base/input_limits.h"
#include "replay/lever_values.h"

namespace unidle::replay {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;
using Text = std::string_view;
using values::Choice;
using values::Length;
using values::Switch;

constexpr int kMostNodes = limits::kNodes;

template <typename Field, typename Value>
Status Store(Field& field, Result<Value> value) {
  field = UNIDLE_TRY(std::move(value));
  return {};
}

// The choices are in the enum's order.
template <typename Enum, typename Field>
Status Pick(Field& field, Text text, Words choices) {
  field = static_cast<Enum>(UNIDLE_TRY(Choice(text, choices)));
  return {};
}

Status SetPlacement(Scenario& scenario, Text text) { return Store(scenario.placement, values::PlacementPolicy(text)); }

Status SetInterval(Scenario& scenario, Text text) {
  scenario.best_interval = IsOneOf(Lower(text), {"auto", "daly", "young"});
  scenario.checkpoint_interval = {};
  return scenario.best_interval || Lower(text) == "never"
             ? Status()
             : Store(scenario.checkpoint_interval, Length(text, seconds{1}));
}

Status SetFaults(Scenario& scenario, Text text) {
  scenario.faults = std::make_shared<std::vector<NodeFault>>(UNIDLE_TRY(ReadFaults(std::string(text))));
  return {};
}

Status SetMemory(Scenario& scenario, Text text) {
  scenario.node_memory_mib = UNIDLE_TRY(values::Gigabytes(text)) * 1e9 / limits::kMib;
  return {};
}

constexpr Text kSite = "Site (flags here apply to the baseline too)";
constexpr Text kQueueing = "Queueing";
constexpr Text kRules = "Pools and rules";
constexpr Text kHardware = "Hardware";
constexpr Text kInside = "Idle and under-used GPUs";
constexpr Text kFailures = "Failures, spot nodes and restarts";

constexpr auto kLevers = std::to_array<Lever>({
    {"time_limit", "DURATION", "What the scheduler assumes of a job that states no limit (a year)", kSite,
     [](Scenario& s, Text t) { return Store(s.time_limit, Length(t, seconds{1})); }, true},
    {"partition_nodes", "NAME=COUNT,...", "Give the nodes, in order, to these partitions", kSite,
     [](Scenario& s, Text t) { return Store(s.partition_nodes, values::NamedNumbers(t, 0, kMostNodes)); }, true},
    {"node_cpus", "N", "CPUs of each node for which the input gives none", kSite,
     [](Scenario& s, Text t) { return Store(s.node_cpus, values::Number(t, 1, 1e6)); }, true},
    {"node_memory", "SIZE", "Memory of each node for which the input gives none, such as 512GiB", kSite, SetMemory,
     true},
    {"rack_size", "NODES", "Nodes in a rack, in order of name; gangs keep to one rack where they can", kSite,
     [](Scenario& s, Text t) { return Store(s.rack_size, values::Whole(t, 1, kMostNodes)); }, true},
    {"backfill_depth", "N", "Waiting jobs of each partition that nodes are kept for (1)", kSite,
     [](Scenario& s, Text t) { return Store(s.backfill_depth, values::Whole(t, 1, 1000)); }, true},

    {"policy", "NAME,...", "fifo, backfill or unidle; several are compared", kQueueing,
     [](Scenario& s, Text t) { return Pick<scheduling::Order>(s.policy, t, {"fifo", "backfill", "unidle"}); }},
    {"placement", "NAME", "tightest, spread, fgd or unidle (unidle under that policy, else as recorded)", kQueueing,
     SetPlacement},
    {"checkpoint_cost", "DURATION", "Run time that a checkpoint adds; allows preemption", kQueueing,
     [](Scenario& s, Text t) { return Store(s.checkpoint_cost, Length(t)); }},
    {"preempt", "HOW", "never, checkpoint, or requeue, which loses the work since the last checkpoint", kQueueing,
     [](Scenario& s, Text t) { return Pick<Preemption>(s.preempt, t, {"never", "checkpoint", "requeue"}); }},
    {"min_run", "DURATION", "No job is preempted sooner (twice the checkpoint cost; 10m with requeue)", kQueueing,
     [](Scenario& s, Text t) { return Store(s.min_run, Length(t)); }},
    {"consolidate", "yes|no", "Move small jobs so that a large one fits (yes under unidle with checkpoints)", kQueueing,
     [](Scenario& s, Text t) { return Store(s.consolidate, Switch(t)); }},
    {"elastic", "SHARE", "A job of several nodes may run, more slowly, on this share of them", kQueueing,
     [](Scenario& s, Text t) { return Store(s.elastic, values::Share(t)); }},
    {"priority", "NAME=N,...", "By QOS, partition, account, user or workload kind; higher goes first (0)", kQueueing,
     [](Scenario& s, Text t) { return Store(s.priorities, values::NamedNumbers(t, -1'000'000'000, 1'000'000'000)); }},
    {"queues", "NAME[,KEY=VALUE...]",
     "A queue, with quota and limit in GPUs, weight, parent and members=a+b; repeat it", kQueueing, nullptr},
    {"fair_share", "BY", "none, user or account", kQueueing,
     [](Scenario& s, Text t) { return Pick<FairShare>(s.fair_share, t, {"none", "user", "account"}); }},
    {"half_life", "DURATION", "Of past usage in fair share (7d)", kQueueing,
     [](Scenario& s, Text t) { return Store(s.half_life, Length(t)); }},
    {"tight_limits", "FACTOR", "Suppose that users ask for at most this many times what their jobs take", kQueueing,
     [](Scenario& s, Text t) { return Store(s.tight_limits, values::Number(t, 1, 1000)); }},

    {"pool", "partitions|shared", "Keep the partitions, or let every GPU job use them all", kRules,
     [](Scenario& s, Text t) { return Pick<bool>(s.shared_pool, t, {"partitions", "shared"}); }},
    {"keep_models", "", "Keep each job to the GPU model that it ran on, even if it asked for none", kRules,
     [](Scenario& s, Text t) { return Store(s.keep_models, Switch(t)); }},
    {"quotas", "keep|drop", "The site's QOS limits", kRules,
     [](Scenario& s, Text t) { return Pick<bool>(s.keep_quotas, t, {"drop", "keep"}); }},
    {"reservations", "keep|drop", "The site's reservations", kRules,
     [](Scenario& s, Text t) { return Pick<bool>(s.keep_reservations, t, {"drop", "keep"}); }},
    {"whole_nodes", "", "Give each job its nodes to itself", kRules,
     [](Scenario& s, Text t) { return Store(s.whole_nodes, Switch(t)); }},
    {"reserve_cpus", "N", "Jobs with no GPU must leave this many CPUs for each free GPU", kRules,
     [](Scenario& s, Text t) { return Store(s.cpus_kept_per_gpu, values::Number(t, 0, 1e4)); }},

    {"add_nodes", "COUNTxGPUS[:MODEL],...", "More nodes, otherwise like those there", kHardware,
     [](Scenario& s, Text t) { return Store(s.add_nodes, values::Nodes(t)); }},
    {"remove_nodes", "COUNT|HOSTS", "The last so many nodes with GPUs, or a host list", kHardware,
     [](Scenario& s, Text t) { return Store(s.remove_nodes, Result<std::string>(t)); }},
    {"composable", "", "Pool the CPUs, memory and GPUs of each rack", kHardware,
     [](Scenario& s, Text t) { return Store(s.composable, Switch(t)); }},
    {"storage_bandwidth", "RATE", "Of the shared storage, such as 40GB/s", kHardware,
     [](Scenario& s, Text t) { return Store(s.storage.capacity, values::GigabytesPerSecond(t)); }},
    {"storage_per_gpu", "RATE", "What training and batch jobs read at full speed", kHardware,
     [](Scenario& s, Text t) { return Store(s.storage.per_gpu, values::GigabytesPerSecond(t)); }},
    {"storage_use", "share|reserve", "Jobs slow down together, or wait for their bandwidth", kHardware,
     [](Scenario& s, Text t) { return Pick<bool>(s.storage.reserved, t, {"share", "reserve"}); }},
    {"network_bandwidth", "RATE", "Of the fabric between nodes, in all", kHardware,
     [](Scenario& s, Text t) { return Store(s.network.capacity, values::GigabytesPerSecond(t)); }},
    {"network_per_gpu", "RATE", "What jobs of several nodes send at full speed", kHardware,
     [](Scenario& s, Text t) { return Store(s.network.per_gpu, values::GigabytesPerSecond(t)); }},
    {"network_use", "share|reserve", "As for storage", kHardware,
     [](Scenario& s, Text t) { return Pick<bool>(s.network.reserved, t, {"share", "reserve"}); }},
    {"data_cache", "SIZE", "Keeps the datasets last read, so that they take no storage bandwidth", kHardware,
     [](Scenario& s, Text t) { return Store(s.cache_gb, values::Gigabytes(t)); }},
    {"dataset_size", "SIZE", "Of each dataset; one user's jobs of one name read the same", kHardware,
     [](Scenario& s, Text t) { return Store(s.dataset_gb, values::Gigabytes(t)); }},

    {"reclaim_idle", "DURATION", "Take a job's GPUs back once they have all been idle this long", kInside,
     [](Scenario& s, Text t) { return Store(s.reclaim_idle, Length(t, minutes{15})); }},
    {"share", "HOW", "Put under-used one-GPU jobs together: none, time-slicing, mps or mig", kInside,
     [](Scenario& s, Text t) { return Pick<Sharing>(s.sharing, t, {"none", "time-slicing", "mps", "mig"}); }},
    {"job_memory", "SHARE", "Of a card, for jobs whose GPU memory was not measured; else they are not shared", kInside,
     [](Scenario& s, Text t) { return Store(s.job_memory_share, values::Share(t)); }},

    {"node_mttf", "DURATION", "Mean time between one node's failures", kFailures,
     [](Scenario& s, Text t) { return Store(s.node_mttf, Length(t, minutes{60})); }},
    {"repair_time", "DURATION", "For which a failed node is down (1h)", kFailures,
     [](Scenario& s, Text t) { return Store(s.repair_time, Length(t, seconds{1})); }},
    {"faults", "FILE", "A fault history: node_id, event_time in days, event_type fault_start or fault_end", kFailures,
     SetFaults},
    {"checkpoint_every", "DURATION|auto", "Work between checkpoints; auto is the Young/Daly optimum for each job",
     kFailures, SetInterval, false, "checkpoint_interval"},
    {"restart_cost", "DURATION", "Run time added after a failure or a reclaim (0s)", kFailures,
     [](Scenario& s, Text t) { return Store(s.restart_cost, Length(t)); }},
    {"spot_nodes", "N", "The last so many nodes with GPUs are spot nodes", kFailures,
     [](Scenario& s, Text t) { return Store(s.spot_nodes, values::Whole(t, 1, kMostNodes)); }},
    {"spot_lifetime", "DURATION", "Mean time until a spot node is taken away", kFailures,
     [](Scenario& s, Text t) { return Store(s.spot_lifetime, Length(t, minutes{10})); }},
    {"spot_return", "DURATION", "Until it is replaced, which is not paid for (10m)", kFailures,
     [](Scenario& s, Text t) { return Store(s.spot_return, Length(t, seconds{1})); }},
    {"spot_notice", "DURATION", "A checkpoint that takes no longer saves all work (2m)", kFailures,
     [](Scenario& s, Text t) { return Store(s.spot_notice, Length(t)); }},
    {"spot_price", "SHARE", "Of the full price (100%)", kFailures,
     [](Scenario& s, Text t) { return Store(s.spot_price_share, values::Share(t)); }},
    {"cold_start", "DURATION", "Of serving jobs for which none was measured; part of their recorded time", kFailures,
     [](Scenario& s, Text t) { return Store(s.cold_start, Length(t)); }},
    {"restore", "DURATION", "In place of the cold start, once a service has started before", kFailures,
     [](Scenario& s, Text t) { return Store(s.restore, Length(t)); }},
    {"seed", "N", "Of failures and spot interruptions (1)", kFailures,
     [](Scenario& s, Text t) { return Store(s.seed, values::Whole(t, 0, INT32_MAX)); }},
});

Status SetQueues(const YamlNode& value, Scenario& scenario) {
  constexpr std::size_t kMostQueues = 10'000;
  if (value.type != YamlNode::Type::kList || value.items.size() > kMostQueues) {
    return InputError("write a list of at most 10,000 queues, such as '- {name: research, quota: 32}'");
  }
  scenario.queues.clear();
  for (const YamlNode& item : value.items) {
    Result<QueueRule> queue = values::Queue(item);
    if (!queue) {
      return InputError(Quoted(values::AsText(item)) + ": " + queue.error().message);
    }
    scenario.queues.push_back(std::move(*queue));
  }
  return {};
}

}  // namespace

std::span<const Lever> Levers() { return kLevers; }

const Lever* FindLever(std::string_view key) {
  const auto* found = std::ranges::find_if(kLevers, [wanted = Squash(key)](const Lever& lever) {
    return Squash(lever.key) == wanted || (!lever.former.empty() && Squash(lever.former) == wanted);
  });
  return found == kLevers.end() ? nullptr : found;
}

Status Set(const Lever& lever, const YamlNode& value, Scenario& scenario) {
  const std::string text = values::AsText(value);
  if (lever.set == nullptr) {
    UNIDLE_TRY(SetQueues(value, scenario));
  } else if (text.empty()) {
    return InputError("has no value");
  } else if (const Status status = lever.set(scenario, text); !status) {
    return lever.set == SetFaults ? status : InputError(Quoted(text) + ": " + status.error().message);
  }
  std::erase_if(scenario.settings, [&](const auto& setting) { return setting.first == lever.key; });
  scenario.settings.emplace_back(lever.key, text);
  return {};
}

}  // namespace unidle::replay
