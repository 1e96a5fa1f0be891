#include "formats/slurm/node_record.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "formats/slurm/resources.h"

namespace unidle::slurm {
namespace {

void SetCapacity(const Tres& tres, Node& node, Records& records) {
  std::map<std::string, double> mig_footprints;
  double typed = 0;
  for (const auto& [type, count] : tres.typed_gpus) {
    typed += count;
    const auto profile = FindMigProfile(type);
    node.Offer(records.Intern(type), ToUnits(count * ToGpus(profile ? profile->share() : kGpu)));
    if (profile) {
      mig_footprints[profile->card] += count * profile->Footprint();
    } else {
      node.AddCards(records.Intern(type), ToUnits(count));
    }
  }
  node.AddCards(Name::kNone, ToUnits(tres.gpus() - typed));
  node.by_type_only = node.gpus == 0 && !mig_footprints.empty();
  // Slurm lists instances, not cards. These are the fewest cards that could hold them.
  for (const auto& [card, footprint] : mig_footprints) {
    node.AddCards(node.cards.size() == 1 && card.empty() ? node.cards[0].model : records.Intern(card),
                  ToUnits(CardsHolding(footprint)));
  }
  if (node.by_type_only) {
    node.device_share = ToUnits(ToGpus(PhysicalGpus(tres)) / std::max(tres.gpus(), 1.0));
  }
  if (tres.shards > 0) {
    node.shard_share = ToUnits(ToGpus(PhysicalGpus(tres)) / tres.shards);
  }
  if (tres.mps > 0) {
    node.mps_share = ToUnits(ToGpus(node.gpus) / tres.mps);
  }
}

GpuUnits UsedGpus(const Tres& used, const Node& node) {
  const GpuUnits devices =
      used.typed_gpus.empty() ? ToUnits(used.gpus() * ToGpus(node.device_share)) : PhysicalGpus(used);
  return devices + ToUnits(used.shards * ToGpus(node.shard_share) + used.mps * ToGpus(node.mps_share));
}

Parsed<void> SetUse(const NodeRecord& record, const Tres& configured, Node& node, Records& records) {
  const Tres tres = UNIDLE_TRY(ParseTres(record.used_tres));
  const std::vector<Gres> gres = UNIDLE_TRY(ParseGres(record.used_gres));
  NodeState& now = node.now;
  now.used_cpus = tres.cpus.value_or(ParseNumber(Cut(record.used_cpus, '/').first).value_or(0));
  now.used_memory_mib = tres.memory_mib.value_or(ParseMemoryMib(record.used_memory_mib).value_or(0));
  Tres by_gres = ToTres(gres, 1);
  const bool untracked = record.tres.data() != nullptr
                             ? !configured.has_gpus()
                             : !IsBlank(record.used_tres) && !tres.has_gpus() && by_gres.gpus() > 0;
  if (untracked && node.gpus > 0) {
    records.notes.Warn("gpus_not_tracked",
                       "Slurm's accounting does not record GPUs; add gres/gpu to AccountingStorageTRES");
  }
  const std::string state = Lower(record.state);
  if (!gres.empty()) {
    // Before 23.02, GresUsed counts the GPUs that hold shards, where TRES counts the shards.
    if (tres.shards > 0 || tres.mps > 0) {
      std::tie(by_gres.shards, by_gres.mps) = std::pair(tres.shards, tres.mps);
    }
    now.used_gpus = UsedGpus(by_gres, node);
  } else if (record.used_tres.data() != nullptr && (configured.has_gpus() || tres.has_gpus())) {
    now.used_gpus = UsedGpus(tres, node);
  }
  now.use_stated = now.used_gpus.has_value();
  if (now.use_stated) {
    return {};
  }
  if (node.gpus == 0 || (!state.empty() && !ContainsAny(state, {"alloc", "mix", "comp", "drng", "draining"}))) {
    now.used_gpus = 0;
  } else if (state.starts_with("alloc")) {
    now.used_gpus = node.gpus;
  }
  return {};
}

// Whether a node's state, in any of Slurm's spellings, means that it takes no jobs.
bool IsDownState(std::string_view state) {
  std::string word = Squash(state);
  for (const std::string_view harmless : {"powereddown", "poweringdown", "powerdown"}) {
    if (word.contains(harmless)) {
      word.erase(word.find(harmless), harmless.size());
    }
  }
  return state.ends_with('*') ||
         ContainsAny(word, {"down", "drain", "drng", "fail", "maint", "inval", "notresponding", "unk", "rebootissued"});
}

}  // namespace

bool IsPoweredOffState(std::string_view state) {
  return state.ends_with('~') || ContainsAny(Squash(state), {"powereddown", "powerdown", "poweringdown", "powdn"});
}

Parsed<void> AddNodes(const NodeRecord& record, Records& records) {
  const std::vector<std::string> hosts = UNIDLE_TRY(records.ListHosts(record.hosts));
  if (hosts.empty()) {
    return Unreadable("the node has no name");
  }
  if (ContainsAny(Lower(record.state), {"future", "futr"})) {
    return {};
  }
  const Tres configured = UNIDLE_TRY(ParseTres(record.tres));
  const std::vector<Gres> gres = UNIDLE_TRY(ParseGres(record.gres));
  records.slurm_tracks_gpus |= configured.has_gpus();

  Node node;
  SetCapacity(gres.empty() ? configured : ToTres(gres, 1), node, records);
  node.cpus = configured.cpus ? configured.cpus : ParseNumber(record.cpus.substr(record.cpus.rfind('/') + 1));
  if (node.cpus < 0 || node.cpus > 1e8) {
    node.cpus.reset();
  }
  node.memory_mib = IsBlank(record.memory_mib) ? configured.memory_mib : ParseMemoryMib(record.memory_mib);
  // RealMemory is 1 where a site has not set it, and memory is then not scheduled.
  if (node.memory_mib <= 1) {
    node.memory_mib.reset();
  }
  for (std::string_view partition : Split(record.partitions, ',')) {
    if (partition.ends_with('*')) {
      partition.remove_suffix(1);
    }
    if (!IsBlank(partition)) {
      node.partitions.push_back(records.Intern(partition));
    }
  }
  node.cloud = Lower(record.state).contains("cloud");
  node.now.down = IsDownState(record.state);
  node.now.powered_off = IsPoweredOffState(record.state);
  UNIDLE_TRY(SetUse(record, configured, node, records));
  for (const std::string_view alias : {record.hostname, record.address}) {
    if (hosts.size() == 1 && !IsBlank(alias)) {
      node.aliases.emplace_back(alias);
    }
  }
  for (const std::string& host : hosts) {
    node.name = records.Intern(host);
    records.nodes.push_back(node);
  }
  return {};
}

}  // namespace unidle::slurm
