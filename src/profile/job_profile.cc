#include "profile/job_profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/amounts.h"
#include "profile/collectives.h"

namespace unidle::profile {
namespace {

using Ranks = std::vector<const RankProfile*>;

constexpr std::size_t kTopKernels = 20;

std::size_t WorldSize(const Ranks& ranks) {
  std::set<int> known;
  std::size_t unknown = 0;
  std::size_t stated = 0;
  for (const RankProfile* rank : ranks) {
    unknown += rank->rank ? 0 : 1;
    if (rank->rank) {
      known.insert(*rank->rank);
    }
    stated = std::max(stated, static_cast<std::size_t>(rank->world_size.value_or(0)));
  }
  return stated > 0 ? stated : known.size() + unknown;
}

void CheckRanks(const Ranks& ranks, Notes& notes) {
  for (std::size_t i = 1; i < ranks.size(); ++i) {
    if ((ranks[i]->rank && ranks[i]->rank == ranks[i - 1]->rank) || ranks[i]->world_size != ranks[0]->world_size) {
      notes.Warn("traces_mixed",
                 "some traces repeat a rank or differ in world size, and are averaged; to set runs side by side, use "
                 "--compare",
                 ranks[i]->file);
    }
  }
  if (ranks.size() > 1 && ranks[0]->file != ranks[1]->file &&
      std::ranges::none_of(ranks, [](const auto* each) { return each->rank.has_value(); })) {
    notes.Warn(
        "ranks_unnamed",
        "no trace names its rank, so each is taken for a GPU of one job; to set runs side by side, use --compare");
  }
  if (WorldSize(ranks) > ranks.size()) {
    notes.Warn("ranks_missing", fmt::format("{} of {} ranks {} given; the others are taken to be alike", ranks.size(),
                                            WorldSize(ranks), ranks.size() == 1 ? "was" : "were"));
  }
}

void SumKernels(const Ranks& ranks, JobProfile& job) {
  std::map<std::string_view, KernelTotal> totals;
  for (const RankProfile* rank : ranks) {
    for (const KernelTotal& kernel : rank->top_kernels) {
      KernelTotal& total = totals.try_emplace(kernel.name, kernel.name, kernel.traits).first->second;
      total.count += kernel.count;
      total.time += kernel.time;
    }
    job.kernel_time += rank->kernels.time + rank->kernels.collective_time;
  }
  for (auto& [name, total] : totals) {
    job.top_kernels.push_back(std::move(total));
  }
  std::ranges::stable_sort(job.top_kernels, std::greater(), &KernelTotal::time);
  job.top_kernels.resize(std::min(job.top_kernels.size(), kTopKernels));
}

// Shapes give a figure only if they cover most of the matrix kernels. 8-bit work counts half, as its peak is double.
void AddShapes(const Ranks& ranks, Efficiency& efficiency, Notes& notes) {
  Nanos matrix = 0;
  Nanos covered = 0;
  double flops = 0;
  double bytes = 0;
  double gpu_seconds = 0;
  for (const RankProfile* rank : ranks) {
    matrix += rank->kernels.matrix;
    covered += rank->kernels.matrix_with_shapes;
    flops += rank->kernels.flops - rank->kernels.flops_8_bit / 2;
    bytes += rank->kernels.bytes;
    gpu_seconds += ToSeconds(rank->steps.empty() ? rank->span.length() : rank->StepsLength()) *
                   static_cast<double>(rank->busy_by_device.size());
  }
  if (matrix == 0 || gpu_seconds == 0) {
    return;
  }
  efficiency.shape_coverage = Share(covered, matrix);
  if (efficiency.shape_coverage < 0.5 || flops == 0) {
    return;
  }
  if (!efficiency.flops) {
    efficiency.flops = flops / gpu_seconds;
    efficiency.flops_basis = "shapes";
    if (efficiency.shape_coverage < 0.9) {
      notes.Warn("shapes_partial",
                 fmt::format("shapes cover {} of the matrix kernels' time, so MFU and MBU are too low",
                             FormatPercent(*efficiency.shape_coverage)));
    }
  }
  if (!efficiency.bytes && bytes > 0) {
    efficiency.bytes = bytes / gpu_seconds;
    efficiency.bytes_basis = "shapes";
  }
}

void Average(const Ranks& ranks, JobProfile& job) {
  const auto count = static_cast<double>(ranks.size());
  double devices = 0;
  double steps = 0;
  Nanos stepped = 0;
  Nanos communication = 0;
  Nanos overlapped = 0;
  for (const RankProfile* rank : ranks) {
    for (const Cause cause : kAllCauses) {
      job.shares[cause] += Share(rank->causes[cause], rank->span.length()) / count;
    }
    devices += static_cast<double>(rank->busy_by_device.size());
    steps += static_cast<double>(rank->steps.size());
    stepped += rank->StepsLength();
    communication += rank->communication;
    overlapped += rank->overlapped;
  }
  job.gpus =
      devices > 0 ? std::optional(std::round(devices / count * static_cast<double>(WorldSize(ranks)))) : std::nullopt;
  job.gpu_model = ranks[0]->gpu.name;
  job.step_s = stepped > 0 ? std::optional(ToSeconds(stepped) / steps) : std::nullopt;
  job.overlap = communication > 0 ? std::optional(Share(overlapped, communication)) : std::nullopt;
}

void Summarize(const Ranks& ranks, JobProfile& job) {
  double busy = 0;
  for (const Cause cause : kAllCauses) {
    busy += IsIdle(cause) ? 0 : job.shares[cause];
  }
  std::optional<double> memory;
  for (const RankProfile* rank : ranks) {
    memory = std::max(memory, rank->peak_reserved_bytes);
  }
  const auto on_gpu = [&](double share) { return job.has_gpu_work() ? std::optional(share) : std::nullopt; };
  Metrics& metrics = job.summary.metrics;
  metrics.Set("gpus", job.gpus);
  metrics.Set("ranks", static_cast<double>(WorldSize(ranks)));
  metrics.Set("step_ms", job.step_s ? std::optional(*job.step_s * 1e3) : std::nullopt);
  metrics.SetPercent("busy_percent", on_gpu(busy));
  metrics.SetPercent("idle_percent", on_gpu(1 - busy));
  metrics.SetPercent("mfu_percent", job.efficiency.mfu());
  metrics.SetPercent("mbu_percent", job.efficiency.mbu());
  metrics.Set("peak_memory_gib", memory ? std::optional(*memory / kGibibyte) : std::nullopt);
  metrics.SetPercent("communication_percent", job.shares[Cause::kTransfer] + job.shares[Cause::kPeerWait] +
                                                  job.shares[Cause::kUnsplit] + job.shares[Cause::kCollectiveCall]);
  metrics.SetPercent("overlap_percent", job.overlap);
  for (const Cause cause : kAllCauses) {
    metrics.SetPercent(std::string(NameOf(cause).key) + "_percent",
                       IsIdle(cause) ? job.shares[cause] : on_gpu(job.shares[cause]));
  }
  job.summary.headline = job.has_gpu_work()
                             ? fmt::format("The GPU computes {} of the time and idles {}",
                                           FormatPercent(job.shares[Cause::kCompute]), FormatPercent(1 - busy))
                             : "No GPU work was recorded";
  if (job.step_s) {
    job.summary.headline += "; a step takes " + FormatSeconds(*job.step_s);
  }
}

}  // namespace

std::vector<const RankProfile*> JobProfile::Counted() const {
  const bool any = std::ranges::any_of(ranks, &RankProfile::has_gpu_work);
  Ranks counted;
  for (const RankProfile& rank : ranks) {
    if (rank.has_gpu_work() == any) {
      counted.push_back(&rank);
    }
  }
  return counted;
}

JobProfile ProfileJob(std::vector<RankProfile> ranks, Notes notes, const StatedWork& work,
                      std::span<const TorchProcess> processes) {
  JobProfile job{.ranks = std::move(ranks), .notes = std::move(notes)};
  std::ranges::stable_sort(job.ranks, {}, [](const RankProfile& rank) { return rank.rank.value_or(INT32_MAX); });
  SplitCollectives(job.ranks);
  const Ranks counted = job.Counted();
  CheckRanks(counted, job.notes);
  Average(counted, job);
  SumKernels(counted, job);
  job.efficiency = StatedEfficiency(work, job.gpu_model, job.gpus.value_or(0), job.step_s);
  AddShapes(counted, job.efficiency, job.notes);
  CheckEfficiency(work, job.efficiency, job.notes);
  Summarize(counted, job);
  job.summary.findings = DiagnoseTraces(job, processes);
  return job;
}

}  // namespace unidle::profile
