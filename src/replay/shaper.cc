#include "replay/shaper.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ledger/eligibility.h"
#include "placement/shortage.h"

namespace unidle::replay {
namespace {

using placement::kWhole;
using placement::Need;

constexpr std::size_t kMostMembers = 65'536;

double MillicpusOf(const Run& run) { return std::min<double>(run.cpus, 1e9) * 1000; }
double MemoryOf(const Run& run) { return std::min<double>(run.memory_mib, 1e12); }

std::optional<double> CardMemoryMib(const Node& node, const Names& names) {
  const GpuSpec* spec = FindGpuSpec(ModelLabel(node, names));
  return node.gpu_memory_mib || spec == nullptr ? node.gpu_memory_mib : spec->memory_mib;
}

}  // namespace

Shaper::ReachKey Shaper::KeyOf(const Run& run) const {
  const Node* node = scenario_.keep_models ? RecordedNodeOf(workload_, run) : nullptr;
  return {run.wanted_model, run.partition, run.reservation, run.gpus > 0,
          node == nullptr ? Name::kNone : node->cards[0].model};
}

Shaper::Shaper(const Workload& workload, const Site& site, const Scenario& scenario, placement::Fleet& fleet)
    : workload_(workload), site_(site), scenario_(scenario) {
  for (const Task& task : workload.tasks) {
    const Run& run = workload.RunOf(task);
    if (const auto [entry, is_new] = reaches_.try_emplace(KeyOf(run)); is_new) {
      entry->second = FindReach(run, fleet);
    }
  }
  empty_ = fleet;
}

Shaper::Reach Shaper::FindReach(const Run& run, placement::Fleet& fleet) const {
  const History& frame = site_.frame;
  std::vector<bool> reserved(site_.kind_examples.size());
  for (std::size_t i = 0; i < frame.reservations.size(); ++i) {
    for (const std::uint32_t node : site_.reserved_nodes[i]) {
      if (run.reservation != Name::kNone && frame.reservations[i].name == run.reservation) {
        reserved[site_.specs[node].kind] = true;
      }
    }
  }
  const bool confined = std::ranges::count(reserved, true) > 0;
  Reach reach;
  std::vector<std::uint32_t> kinds;
  for (std::uint32_t kind = 0; kind < site_.kind_examples.size(); ++kind) {
    const Node& node = frame.nodes[site_.kind_examples[kind]];
    const Name kept_model = std::get<4>(KeyOf(run));
    const bool has_gpus =
        node.gpus > 0 &&
        (kept_model == Name::kNone || std::ranges::count(node.cards, kept_model, &CardSet::model) > 0) &&
        HasModel(node, frame.Text(run.wanted_model), frame);
    // Pooling is for GPU jobs, and lets no other job onto nodes that it was kept from.
    const auto recorded = run.gpus == 0 ? workload_.history->FindNode(node.name) : std::nullopt;
    const Node& ruled = recorded && scenario_.shared_pool == true ? workload_.history->nodes[*recorded] : node;
    if ((run.gpus > 0 && !has_gpus) || (confined ? !reserved[kind] : !IsInPartition(ruled, run.partition, frame))) {
      continue;
    }
    kinds.push_back(kind);
    if (const auto card_mib = CardMemoryMib(node, *frame.names)) {
      reach.least_card_mib = std::min(reach.least_card_mib.value_or(*card_mib), *card_mib);
    }
    const placement::MachineSpec& spec = site_.specs[site_.kind_examples[kind]];
    reach.card_slices = reach.card_slices > 0 ? reach.card_slices : spec.mig_slices;
    if (const auto profile = FindMigProfile(frame.Text(run.wanted_model), ModelLabel(node, *frame.names));
        profile && spec.mig_only > 0) {
      reach.mig = placement::ShapeOf(*profile);
    }
  }
  reach.id = fleet.Reach(kinds);
  for (const placement::Fleet::Build& build : fleet.builds()) {
    if (fleet.Reaches(reach.id, build.empty.kind())) {
      reach.builds.push_back(
          {{build.empty.millicpus(), build.empty.memory_mib(), build.empty.untouched()}, build.count});
    }
  }
  std::ranges::sort(reach.builds, std::greater(),
                    [](const auto& build) { return std::pair(build.first.gpus, build.first); });
  return reach;
}

std::vector<GpuUnits> Shaper::RecordedSplit(const Run& run, GpuUnits gpus) const {
  std::vector<GpuUnits> parts;
  if (scenario_.composable || gpus != run.gpus || run.node_count > kMostMembers) {
    return parts;
  }
  std::ranges::transform(workload_.history->PlacementsOf(run), std::back_inserter(parts), &Placement::gpus);
  if (parts.empty() && run.node_count > 1 && gpus % kGpu == 0) {
    for (GpuUnits i = 0; i < run.node_count; ++i) {
      parts.push_back((gpus / kGpu + i) / run.node_count * kGpu);
    }
  }
  return parts;
}

// Takes the largest nodes first, and of each as many GPUs as its CPUs and memory can feed.
std::vector<GpuUnits> Shaper::FewestNodes(const Run& run, GpuUnits gpus, const Reach& reach) {
  if (gpus == 0) {
    double nodes = reach.builds.empty() ? 1 : kMostMembers;
    for (const auto& [spec, count] : reach.builds) {
      nodes = std::min(nodes, std::max(MillicpusOf(run) / static_cast<double>(spec.millicpus + 1),
                                       MemoryOf(run) / static_cast<double>(spec.memory_mib + 1)));
    }
    return std::vector<GpuUnits>(run.is_pod() ? 1 : static_cast<std::size_t>(std::max(std::ceil(nodes), 1.0)));
  }
  std::vector<GpuUnits> parts;
  GpuUnits left = gpus;
  for (const auto& [spec, count] : reach.builds) {
    const double fed = ToGpus(gpus) * std::min(static_cast<double>(spec.millicpus) / std::max(MillicpusOf(run), 1e-3),
                                               static_cast<double>(spec.memory_mib) / std::max(MemoryOf(run), 1e-3));
    const GpuUnits each = static_cast<GpuUnits>(std::min<double>(spec.gpus, fed + 1e-6)) * kGpu;
    if (each >= gpus) {
      return {gpus};
    }
    for (std::size_t i = 0; i < count && left > 0 && each > 0 && parts.size() < kMostMembers; ++i) {
      left -= parts.emplace_back(std::min(each, left));
    }
  }
  // More than the cluster has, but an elastic job may still run on some of its parts.
  while (left > 0 && !parts.empty() && parts.size() < kMostMembers) {
    const GpuUnits part = std::min(parts.front(), left);
    left -= parts.emplace_back(part);
  }
  return left > 0 || run.is_pod() ? std::vector{gpus} : parts;
}

placement::Gang Shaper::GangOf(const Run& run, const std::vector<GpuUnits>& parts, const Reach& reach) const {
  const auto total = static_cast<double>(std::accumulate(parts.begin(), parts.end(), GpuUnits{0}));
  const bool by_gpus = std::ranges::count(parts, 0) == 0;
  placement::Gang gang{.apart = reach.mig == placement::MigShape::kNone};
  for (const GpuUnits part : parts) {
    const double share = by_gpus ? static_cast<double>(part) / total : 1.0 / static_cast<double>(parts.size());
    Need need{.millicpus = static_cast<std::int64_t>(MillicpusOf(run) * share + 0.01),
              .memory_mib = static_cast<std::int64_t>(MemoryOf(run) * share + 0.01),
              .gpus = static_cast<int>((part + kGpu - 1) / kGpu),
              .mig = reach.mig,
              .reach = reach.id,
              .sole = scenario_.whole_nodes && gang.apart};
    if (need.mig != placement::MigShape::kNone) {
      need.milli = RuleOf(need.mig).milli();
    } else if (part > 0) {
      need.milli = static_cast<int>(std::max<GpuUnits>(part * kWhole / kGpu / need.gpus, 1));
    }
    gang.members.push_back(need);
  }
  std::ranges::sort(gang.members, std::greater(), &Need::gpu_milli);
  return gang;
}

void Shaper::Share(const Task& task, const Reach& reach, Shaped& shaped) const {
  const RunUsage* usage = workload_.usage->Of(task.run);
  const std::optional<Footprint> footprint = FootprintOf(workload_.RunOf(task), usage, workload_.window);
  if (!footprint) {
    return;
  }
  const std::optional<double> peak_mib = usage->patterns.peak_memory_mib;
  // The job may land on a smaller card than the one that it ran on.
  std::optional<double> card_mib = usage->patterns.total_memory_mib;
  if (!card_mib || site_.kind_examples.size() > 1) {
    card_mib = reach.least_card_mib ? reach.least_card_mib : card_mib;
  }
  const std::optional<double> memory = peak_mib && card_mib > 0 ? *peak_mib / *card_mib : scenario_.job_memory_share;
  if (memory && Shrink(shaped.gang.members[0], scenario_.sharing, *footprint, *memory, reach.card_slices)) {
    shaped.footprint = footprint;
  }
}

Shaped Shaper::Shape(const Task& task, GpuUnits gpus) const {
  const Run& run = workload_.RunOf(task);
  const Reach& reach = reaches_.at(KeyOf(run));
  if (reach.mig != placement::MigShape::kNone) {
    const GpuUnits each = RuleOf(reach.mig).share();
    const auto count = std::clamp<GpuUnits>((gpus + each / 2) / each, 1, kMostMembers);
    return {GangOf(run, std::vector(static_cast<std::size_t>(count), each), reach)};
  }
  Shaped shaped{GangOf(run, RecordedSplit(run, gpus), reach)};
  if (shaped.gang.members.empty() || !CouldEverFit(empty_, shaped.gang)) {
    shaped.gang = GangOf(run, FewestNodes(run, gpus, reach), reach);
  }
  if (scenario_.sharing != Sharing::kNone && gpus == kGpu && shaped.gang.members.size() == 1) {
    Shaped shared = shaped;
    Share(task, reach, shared);
    return CouldEverFit(empty_, shared.gang) ? shared : shaped;
  }
  return shaped;
}

}  // namespace unidle::replay
