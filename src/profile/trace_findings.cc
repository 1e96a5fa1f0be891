#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

#include "base/amounts.h"
#include "base/plural.h"
#include "base/text.h"
#include "profile/changes.h"
#include "profile/job_profile.h"
#include "profile/savings.h"

namespace unidle::profile {
namespace {

constexpr std::int64_t kLeastKernels = 20;  // To say anything of their size or rate.

using Measure = std::function<double(const RankProfile&)>;

Measure Of(std::initializer_list<Cause> listed) {
  return [causes = std::vector(listed)](const RankProfile& rank) {
    return std::transform_reduce(causes.begin(), causes.end(), 0.0, std::plus(),
                                 [&](Cause cause) { return rank.ShareOf(cause); });
  };
}

// Of the copies that nothing hides, the part that writes checkpoints.
double SavingCopies(const RankProfile& rank) {
  return rank.ShareOf(Cause::kHostCopy) *
         Share(rank.copies.in_checkpoints, rank.copies.in_checkpoints + rank.copies.time);
}

double Idle(const RankProfile& rank) { return 1 - Share(rank.busy, rank.basis()); }

std::string RankName(const RankProfile& rank) { return rank.rank ? fmt::format("rank {}", *rank.rank) : rank.file; }

std::string Often(const RankProfile& rank, std::int64_t count, const char* noun) {
  const double each = static_cast<double>(count) / static_cast<double>(std::max<std::size_t>(1, rank.steps.size()));
  return Plural(each, noun) + (rank.steps.empty() ? " in the trace" : " a step");
}

class Doctor {
 public:
  Doctor(const JobProfile& job, std::span<const TorchProcess> processes)
      : job_(job), ranks_(job.Counted()), processes_(processes) {}

  std::vector<Diagnosis> Run() {
    Loader();
    Checkpoint();
    Communication(Straggler());
    if (job_.has_gpu_work()) {
      Copies();
      Launches();
      Synchronization();
      Allocator();
      HostWork();
      Precision();
      SmallBatch();
      UnusedGpus();
    }
    SortFindings(findings_);
    return std::move(findings_);
  }

 private:
  // A share of the time, over the ranks. Ranks move in step, so the worst one can hold up all.
  struct Spread {
    double mean = 0;
    double most = 0;
    const RankProfile& worst;
  };

  [[nodiscard]] Spread Across(const Measure& measure) const {
    const RankProfile* worst = std::ranges::max(ranks_, {}, [&](const RankProfile* rank) { return measure(*rank); });
    double sum = 0;
    for (const RankProfile* rank : ranks_) {
      sum += measure(*rank);
    }
    return {sum / static_cast<double>(ranks_.size()), measure(*worst), *worst};
  }

  [[nodiscard]] Clues CluesOf(const RankProfile& rank, Cause cause) const {
    Clues clues{.site = rank.culprits[cause].site,
                .generation = rank.gpu.name.contains("AMD") ? std::nullopt : rank.gpu.generation};
    if (!processes_.empty()) {
      const auto process = std::ranges::find(processes_, rank.rank, &TorchProcess::rank);
      clues.process = process == processes_.end() ? processes_.data() : &*process;
    }
    const auto reserved = clues.process == nullptr ? rank.peak_reserved_bytes : clues.process->peak_reserved_bytes;
    if (reserved && rank.gpu.memory_bytes > 0) {
      clues.memory_share = *reserved / *rank.gpu.memory_bytes;
    }
    if (!clues.generation &&
        std::ranges::any_of(rank.top_kernels, [](const KernelTotal& k) { return k.name.starts_with("volta_"); })) {
      clues.generation = 7;
    }
    return clues;
  }

  Diagnosis& AddStall(const char* id, const char* title, const Spread& spread, const char* what, Cause cause) {
    Diagnosis& finding = findings_.emplace_back(id, title, FromStall(spread.mean, spread.most));
    const Culprit& culprit = spread.worst.culprits[cause];
    const bool named = !culprit.name.empty() && cause != Cause::kLaunch && cause != Cause::kDataLoader;
    finding.evidence.push_back(Percent("stall", spread.mean,
                                       fmt::format("{} of the time {}{}", FormatPercent(spread.mean), what,
                                                   named ? ", mostly in " + culprit.name : "")));
    if (spread.most > 1.5 * spread.mean) {
      finding.evidence.push_back(Percent("worst_rank", spread.most,
                                         fmt::format("{} on {}", FormatPercent(spread.most), RankName(spread.worst))));
    }
    return finding;
  }

  void Loader() {
    if (const Spread spread = Across(Of({Cause::kDataLoader})); spread.most >= kLeastStall) {
      Diagnosis& finding =
          AddStall("data_loader", "Steps wait for data", spread, "goes to waiting for a batch", Cause::kDataLoader);
      if (const double host = Share(spread.worst.host_in_loader, spread.worst.basis()); host > spread.most + 0.01) {
        finding.evidence.push_back(
            Percent("host_wait", host, "the host waits " + FormatPercent(host) + ", partly while the GPU works"));
      }
      if (spread.worst.loader_has_no_workers) {
        finding.evidence.push_back({"workers", 0, "the loader has no workers"});
      }
      finding.changes = ForLoader(CluesOf(spread.worst, Cause::kDataLoader), spread.worst.loader_has_no_workers);
    }
  }

  void Checkpoint() {
    const Spread spread =
        Across([](const RankProfile& rank) { return rank.ShareOf(Cause::kCheckpoint) + SavingCopies(rank); });
    if (spread.most >= kLeastStall) {
      Diagnosis& finding =
          AddStall("checkpoint", "Steps wait for checkpoints", spread, "goes to saving", Cause::kCheckpoint);
      finding.changes = ForCheckpoint(CluesOf(spread.worst, Cause::kCheckpoint));
    }
  }

  void Copies() {
    const Spread spread = Across(
        [](const RankProfile& rank) { return Of({Cause::kHostCopy, Cause::kCopyCall})(rank) - SavingCopies(rank); });
    if (spread.most < kLeastStall) {
      return;
    }
    const CopySums& copies = spread.worst.copies;
    Diagnosis& finding = AddStall("host_device_copy", "Copies between host and GPU hold up compute", spread,
                                  "goes to copies, or to waiting for them", Cause::kCopyCall);
    finding.evidence.push_back({"copied_bytes", copies.bytes,
                                fmt::format("{}, of {} over the whole trace",
                                            Often(spread.worst, copies.count, "transfer"), FormatBytes(copies.bytes))});
    const double pageable = Share(copies.pageable, copies.time);
    if (pageable > 0) {
      finding.evidence.push_back(
          Percent("pageable", pageable, FormatPercent(pageable) + " of their time is in pageable memory"));
    }
    finding.changes = ForCopies(CluesOf(spread.worst, Cause::kCopyCall), pageable >= 0.3,
                                Share(copies.to_host, copies.time + spread.worst.causes[Cause::kCopyCall]) > 0.5);
  }

  // The cause in which a rank most exceeds the others.
  [[nodiscard]] std::pair<Cause, double> Excess(const RankProfile& slow) const {
    std::pair<Cause, double> most{Cause::kUnknown, 0};
    for (const Cause cause : kAllCauses) {
      const auto count = static_cast<double>(ranks_.size());
      const double excess = (slow.ShareOf(cause) - Across(Of({cause})).mean) * count / (count - 1);
      const bool is_waiting = cause == Cause::kPeerWait || cause == Cause::kUnsplit || cause == Cause::kCollectiveCall;
      if (!is_waiting && excess > most.second) {
        most = {cause, excess};
      }
    }
    return most;
  }

  // A straggler is the rank that does not wait. Returns the share of the time that it explains.
  double Straggler() {
    // Collectives can overlap each other or compute, so only the wait that nothing hides counts.
    const auto waits = [](const RankProfile* rank) {
      const double hosted = rank->communication == 0 ? rank->ShareOf(Cause::kCollectiveCall) : 0;
      return std::min(Share(rank->waited_for_ranks, rank->basis()), rank->ShareOf(Cause::kPeerWait) + hosted);
    };
    std::vector<const RankProfile*> matched;
    std::ranges::copy_if(ranks_, std::back_inserter(matched),
                         [](const RankProfile* rank) { return rank->wait_basis == RankProfile::WaitBasis::kRanks; });
    if (matched.size() < 2) {
      return 0;
    }
    std::ranges::stable_sort(matched, {}, waits);
    const double usual = waits(matched[matched.size() * 3 / 4]);
    const auto is_late = [&](const RankProfile* rank) {
      return waits(rank) <= std::min(usual - kLeastStall, usual / 2);
    };
    const auto late = static_cast<std::size_t>(std::ranges::count_if(matched, is_late));
    if (late == 0) {
      return 0;
    }
    const RankProfile& slow = *matched[0];
    const double share = usual - waits(&slow);
    const auto [cause, excess] = Excess(slow);
    const std::string who = RankName(slow) + (late > 1 ? fmt::format(" and {} more", late - 1) : "");
    Diagnosis& finding =
        findings_.emplace_back("straggler", "The other ranks wait for " + who, FromStall(share, share));
    finding.evidence.push_back(Percent("peer_wait", usual,
                                       fmt::format("they wait {} of the time in collectives, and it waits {}",
                                                   FormatPercent(usual), FormatPercent(waits(&slow)))));
    if (slow.rank) {
      finding.evidence.push_back({"rank", static_cast<double>(*slow.rank), "its trace is " + slow.file});
    }
    finding.evidence.push_back(Percent(
        "excess", excess,
        fmt::format("it spends {} more of its time than they do on: {}", FormatPercent(excess), NameOf(cause).label)));
    finding.changes = {
        cause == Cause::kCompute
            ? "Even out the work (sequence lengths, pipeline stages), or check that GPU's clocks: nvidia-smi -q -d "
              "PERFORMANCE"
            : At(slow.culprits[cause].site,
                 "share out or hide what that rank does alone (data, logging, saving), and check its CPUs")};
    return share * (1 - static_cast<double>(late) / static_cast<double>(matched.size()));
  }

  void Communication(double explained) {
    const Spread spread = Across(Of({Cause::kTransfer, Cause::kPeerWait, Cause::kUnsplit, Cause::kCollectiveCall}));
    const RankProfile& rank = spread.worst;
    const double share = spread.mean - explained;
    if (share < kLeastStall) {
      return;
    }
    Diagnosis& finding =
        findings_.emplace_back("communication", "Communication is not hidden behind compute", FromStall(share, share));
    finding.evidence.push_back(
        Percent("stall", spread.mean,
                FormatPercent(spread.mean) + " of the time goes to collectives alone" +
                    (explained > 0 ? ", " + FormatPercent(share) + " without the straggler's part" : "")));
    if (job_.overlap) {
      finding.evidence.push_back(
          Percent("overlap", *job_.overlap, FormatPercent(*job_.overlap) + " of their time overlaps compute"));
    }
    const std::int64_t count = std::ssize(rank.collectives);
    if (count > 0) {
      finding.evidence.push_back({"collectives", static_cast<double>(count), Often(rank, count, "collective")});
    }
    if (const double wait = Across(Of({Cause::kPeerWait})).mean; wait >= 0.01) {
      const bool estimated = rank.wait_basis != RankProfile::WaitBasis::kRanks;
      finding.evidence.push_back(Percent(
          "peer_wait", wait,
          fmt::format("{}{} of the time is waiting for peers", estimated ? "an estimated " : "", FormatPercent(wait))));
    }
    const bool many_small = count >= 50 * std::max<std::int64_t>(1, std::ssize(rank.steps)) &&
                            rank.communication < count * 500 * kMicrosecond;
    const auto largest =
        std::ranges::find_if(rank.top_kernels, [](const KernelTotal& kernel) { return kernel.traits.is_collective; });
    finding.changes = ForCommunication(CluesOf(rank, Cause::kCollectiveCall),
                                       {.through_gloo = rank.backend == "gloo" && rank.has_gpu_work(),
                                        .data_parallel = rank.data_parallel,
                                        .many_small = many_small,
                                        .little_overlap = job_.overlap && *job_.overlap < 0.3,
                                        .inference = !rank.trains && rank.has_operators && rank.has_gpu_work(),
                                        .largest = largest == rank.top_kernels.end() ? "" : largest->name});
  }

  void Launches() {
    const Spread spread = Across(Of({Cause::kLaunch}));
    if (spread.most < kLeastHostStall || spread.worst.kernels.count < kLeastKernels) {
      return;
    }
    const KernelSums& kernels = spread.worst.kernels;
    Diagnosis& finding = AddStall("launch_bound", "The host cannot launch kernels fast enough", spread,
                                  "the GPU waits for its next kernel", Cause::kLaunch);
    finding.evidence.push_back({"median_kernel_us", Share(kernels.median, kMicrosecond),
                                fmt::format("{}, half of them under {}", Often(spread.worst, kernels.count, "kernel"),
                                            FormatSeconds(ToSeconds(kernels.median)))});
    finding.changes = ForLaunches(CluesOf(spread.worst, Cause::kLaunch));
    if (spread.worst.data_parallel) {
      finding.changes.insert(
          finding.changes.begin(),
          "DataParallel drives every GPU from one process; try DistributedDataParallel under torchrun");
    }
  }

  void Synchronization() {
    const Spread spread = Across(Of({Cause::kSynchronization}));
    if (spread.most < kLeastStall) {
      return;
    }
    const RankProfile& rank = spread.worst;
    Diagnosis& finding = AddStall("synchronization", "Waiting for the GPU drains its queue", spread,
                                  "the GPU idles in or after a wait", Cause::kSynchronization);
    finding.evidence.push_back(
        {"waits", static_cast<double>(rank.blocking_calls), Often(rank, rank.blocking_calls, "wait")});
    const double unseen = Across([](const RankProfile& r) { return Share(r.unseen, r.basis()); }).mean;
    if (unseen >= 0.01) {
      finding.saving = FromStall(spread.mean - unseen, spread.most);
      finding.evidence.push_back(
          Percent("unseen", unseen, FormatPercent(unseen) + " may be GPU work that the trace lacks"));
    }
    finding.changes = ForSynchronization(CluesOf(rank, Cause::kSynchronization),
                                         rank.culprits[Cause::kSynchronization].name.ends_with("DeviceSynchronize"));
  }

  void Allocator() {
    if (const Spread spread = Across(Of({Cause::kAllocator})); spread.most >= kLeastStall) {
      Diagnosis& finding = AddStall("allocator", "Memory is allocated and freed in the loop", spread,
                                    "the GPU waits for cudaMalloc or cudaFree", Cause::kAllocator);
      finding.evidence.push_back({"calls", static_cast<double>(spread.worst.allocator_calls),
                                  Often(spread.worst, spread.worst.allocator_calls, "call")});
      finding.changes = ForAllocator();
    }
  }

  void HostWork() {
    if (const Spread spread = Across(Of({Cause::kCpuOperator})); spread.most >= kLeastStall) {
      const Culprit& culprit = spread.worst.culprits[Cause::kCpuOperator];
      AddStall("cpu_fallback", "Operators run on the CPU while the GPU waits", spread,
               "goes to operators that launch nothing", Cause::kCpuOperator)
          .changes = {
          At(culprit.site,
             fmt::format("make the tensors of {} on the GPU (device=...), or move that work into the loader's workers",
                         culprit.name.empty() ? "these operators" : culprit.name))};
    }
    if (const Spread spread = Across(Of({Cause::kHostCode})); spread.most >= kLeastHostStall) {
      AddStall("host_code", "Other host code runs while the GPU waits", spread,
               "goes to pauses of 1 ms or more between operators", Cause::kHostCode)
          .changes = ForHostCode(CluesOf(spread.worst, Cause::kHostCode));
    }
  }

  // Of the span, the part that these kernels have.
  static double OfSpan(const RankProfile& rank, Nanos time) {
    return rank.ShareOf(Cause::kCompute) * Share(time, rank.kernels.time);
  }

  void Precision() {
    constexpr double kLeastOfKernels = 0.2;
    const Spread fp64 = Across([](const RankProfile& rank) { return Share(rank.kernels.fp64, rank.kernels.time); });
    const Spread fp32 =
        Across([](const RankProfile& rank) { return Share(rank.kernels.fp32_matrix, rank.kernels.time); });
    const bool doubles = fp64.mean >= kLeastOfKernels;
    const Spread& spread = doubles ? fp64 : fp32;
    const Clues clues = CluesOf(spread.worst, Cause::kCompute);
    if (spread.mean < kLeastOfKernels || (!doubles && clues.generation && *clues.generation < 7)) {
      return;
    }
    const double share = Across([&](const RankProfile& rank) {
                           return OfSpan(rank, doubles ? rank.kernels.fp64 : rank.kernels.fp32_matrix);
                         }).mean;
    if (share < 0.01) {
      return;
    }
    findings_.push_back({"precision",
                         doubles ? "Kernels compute in fp64" : "Matrix work runs in fp32, off the tensor cores",
                         FromSpeedUp(share, 1.5, 8, Across(Idle).mean),
                         {Percent(doubles ? "fp64_kernel" : "fp32_matrix_kernel", spread.mean,
                                  fmt::format("such kernels take {} of kernel time, and {} of all time",
                                              FormatPercent(spread.mean), FormatPercent(share)))},
                         doubles ? ForFp64(clues) : ForFp32(clues)});
  }

  void SmallBatch() {
    // Kernels on several streams fill each other's empty SMs.
    const Spread spread = Across([](const RankProfile& rank) {
      const KernelSums& kernels = rank.kernels;
      const double at_once = Share(kernels.time, rank.causes[Cause::kCompute] * std::ssize(rank.busy_by_device));
      return kernels.count < kLeastKernels || 2 * kernels.with_grid < kernels.time
                 ? 0
                 : std::max(0.0, 1 - (1 - Share(kernels.unfilled, kernels.with_grid)) * std::max(1.0, at_once));
    });
    if (spread.mean < 1.0 / 3) {
      return;
    }
    const Clues clues = CluesOf(spread.worst, Cause::kCompute);
    const double share = Across(Of({Cause::kCompute})).mean * spread.mean;
    Diagnosis& finding = findings_.emplace_back("small_batch", "Kernels are too small to fill the GPU",
                                                FromStall(share - Across(Idle).mean, share));
    finding.evidence.push_back(
        Percent("empty_sms", spread.mean,
                fmt::format("while kernels run, {} of the {} SMs get no block", FormatPercent(spread.mean),
                            spread.worst.gpu.multiprocessors.value_or(0))));
    if (clues.memory_share) {
      finding.evidence.push_back(
          Percent("memory", *clues.memory_share, FormatPercent(*clues.memory_share) + " of the memory is in use"));
    }
    finding.changes = ForSmallBatch(clues);
  }

  // A trace lists the GPUs that its process could see, which need not be the job's. So only a loop on one GPU is told
  // of the others, and its saving may be nothing.
  void UnusedGpus() {
    const RankProfile& rank = *ranks_[0];
    const Nanos most = std::ranges::max(rank.busy_by_device | std::views::values);
    const auto used = static_cast<std::size_t>(
        std::ranges::count_if(rank.busy_by_device | std::views::values, [&](Nanos busy) { return busy * 20 >= most; }));
    const bool alone =
        ranks_.size() == 1 && rank.world_size.value_or(rank.collectives.empty() && !(rank.rank > 0) ? 1 : 0) == 1;
    const bool touched = used < rank.busy_by_device.size();
    const std::size_t visible = touched ? rank.busy_by_device.size() : rank.visible_gpus;
    if (!alone || used >= visible || (!touched && (used > 1 || rank.steps.size() < 2))) {
      return;
    }
    const auto count = static_cast<double>(visible);
    findings_.push_back({"unused_gpus",
                         fmt::format("{} of {} {}", visible - used, visible,
                                     touched ? "GPUs ran almost nothing" : "visible GPUs ran nothing"),
                         Saving{0, 1 - static_cast<double>(used) / count, count},
                         {{"unused_gpus", static_cast<double>(visible - used),
                           touched ? "each was busy under 5% as long as the busiest"
                                   : "a trace cannot tell whether the job holds them"}},
                         ForUnusedGpus(CluesOf(rank, Cause::kCompute), used, visible)});
  }

  const JobProfile& job_;
  std::vector<const RankProfile*> ranks_;
  std::span<const TorchProcess> processes_;
  std::vector<Diagnosis> findings_;
};

}  // namespace

std::vector<Diagnosis> DiagnoseTraces(const JobProfile& job, std::span<const TorchProcess> processes) {
  return Doctor(job, processes).Run();
}

}  // namespace unidle::profile
