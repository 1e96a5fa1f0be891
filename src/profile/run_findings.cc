#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"
#include "base/plural.h"
#include "base/text.h"
#include "profile/changes.h"
#include "profile/job_run.h"
#include "profile/savings.h"

namespace unidle::profile {
namespace {

// NVML's readings cover up to a second each, so a shorter run tells nothing.
constexpr double kLeastSampledS = 3;
constexpr double kLeastStackSamples = 30;
// A local disk takes several times as much. A small save is mostly the cost of its Python objects.
constexpr double kSlowSaveBytesPerS = 100 << 20;
constexpr double kLeastRatedBytes = 16 << 20;

Evidence StorageWait(double share) {
  return Percent("storage_wait", share, "a process waits for I/O in " + FormatPercent(share) + " of the samples");
}

double InCollectives(const TorchProcess& process) { return process.ShareIn("collective"); }
// DistributedDataParallel waits inside backward.
double MayBeWaiting(const TorchProcess& process) { return process.ShareIn("collective") + process.ShareIn("backward"); }
double OwnStalls(const TorchProcess& process) { return process.LoaderShare() + process.SaveShare(); }

class Doctor {
 public:
  explicit Doctor(const JobRun& run) : run_(run), traced_(run.trace && run.trace->has_gpu_work()) {
    for (const TorchProcess& process : run.record.processes) {
      if (process.timed()) {
        timed_.push_back(&process);
      }
    }
    if (run.steady.LengthUntil(run.record.elapsed_s) >= kLeastSampledS) {
      busy_ = run.Mean(Gauge::kKernelTime);
    }
    for (const GpuTrack* gpu : run.UsedGpus()) {
      const auto busy = gpu->gauges[Gauge::kKernelTime].Mean(run.steady);
      if (busy_ && busy && !gpu->used_by_others) {
        most_idle_ = std::max(most_idle_, std::optional(1 - *busy));
      }
    }
  }

  std::vector<Diagnosis> Run() {
    Loader();
    Checkpoint();
    if (!run_.trace || !TakeFromTrace()) {
      Straggler();
    }
    // A trace shows these directly.
    if (!traced_ && busy_) {
      UnexplainedIdleness();
      Precision();
    }
    SmallBatch();
    Overflows();
    Memory();
    Throttling();
    UnusedGpus();
    SortFindings(findings_);
    return std::move(findings_);
  }

 private:
  [[nodiscard]] bool Has(std::string_view id) const { return std::ranges::count(findings_, id, &Diagnosis::id) > 0; }

  [[nodiscard]] Clues CluesOf(const TorchProcess* process) const {
    const std::vector<const GpuTrack*> used = run_.UsedGpus();
    if (process == nullptr && !run_.record.processes.empty()) {
      process = run_.record.processes.data();
    }
    return {.process = process,
            .generation = used.empty() ? std::nullopt : used[0]->generation,
            .memory_share = run_.PeakMemoryShare()};
  }

  // The host can wait while the GPU still works through its queue, so a wait costs at most the GPU's idle time. Where
  // that is unknown, the wait must be larger to count.
  Diagnosis* AddWait(const char* id, const char* title, const char* what, double (TorchProcess::*share)() const,
                     const TorchProcess*& worst) {
    if (timed_.empty()) {
      return nullptr;
    }
    worst = std::ranges::max(timed_, {}, share);
    const double waited = (worst->*share)();
    const double lost = std::min(waited, most_idle_.value_or(1));
    if (lost < (most_idle_ ? kLeastStall : kLeastHostStall)) {
      return nullptr;
    }
    explained_ += lost;
    Diagnosis& finding = findings_.emplace_back(id, title, FromStall(lost, lost));
    finding.evidence.push_back(
        Percent("stall", waited,
                fmt::format("{} of the time{} goes to {}", FormatPercent(waited),
                            timed_.size() > 1 && worst->rank ? fmt::format(" on rank {}", *worst->rank) : "", what)));
    if (most_idle_) {
      finding.evidence.push_back(Percent("gpu_idle", *most_idle_, "the GPU idles " + FormatPercent(*most_idle_)));
    }
    return &finding;
  }

  // The share of samples with a process blocked on I/O, if that can be half of a wait even without the other wait's
  // part.
  [[nodiscard]] std::optional<double> StorageBehind(double wait, double other_wait) const {
    const auto storage = run_.record.host.waiting_for_storage.Mean(run_.steady);
    const bool has_samples = run_.steady.LengthUntil(run_.record.elapsed_s) >= kLeastSampledS;
    return has_samples && storage >= std::max(0.15, other_wait + wait / 2) ? storage : std::nullopt;
  }

  void Loader() {
    const TorchProcess* worst = nullptr;
    if (Diagnosis* finding =
            AddWait("data_loader", "Steps wait for data", "waiting for a batch", &TorchProcess::LoaderShare, worst)) {
      const LoaderUse& loader = worst->loaders.front();
      const double each = loader.wait_s / std::max(1.0, loader.batches);
      finding->evidence.push_back({"wait_per_batch_ms", each * 1e3, "the wait for a batch is " + FormatSeconds(each)});
      finding->changes = ForLoader(CluesOf(worst), false);
      if (const auto storage = StorageBehind(worst->LoaderShare(), worst->SaveShare())) {
        finding->evidence.push_back(StorageWait(*storage));
        finding->changes.insert(finding->changes.begin(), StageTheData());
      }
    }
  }

  void Checkpoint() {
    const TorchProcess* worst = nullptr;
    if (Diagnosis* finding =
            AddWait("checkpoint", "Steps wait for checkpoints", "saving", &TorchProcess::SaveShare, worst)) {
      const SaveUse& save = worst->saves.front();
      finding->evidence.push_back({"saves", save.count,
                                   Counted(static_cast<std::size_t>(save.count), "save") +
                                       (save.bytes ? " of " + FormatBytes(*save.bytes) : "")});
      finding->changes = ForCheckpoint(CluesOf(worst));
      const double rate = save.bytes.value_or(0) * save.count / save.wait_s;
      // Loader workers read while the steps run, so their waits have no bound but their own finding.
      if (save.bytes >= kLeastRatedBytes && rate < kSlowSaveBytesPerS) {
        finding->evidence.push_back({"save_bytes_per_s", rate, "they are written at " + FormatBytes(rate) + "/s"});
      } else if (const auto storage =
                     StorageBehind(worst->SaveShare(), Has("data_loader") ? 1 : worst->LoaderShare())) {
        finding->evidence.push_back(StorageWait(*storage));
      } else {
        return;
      }
      finding->changes.insert(finding->changes.begin(), DrainTheSaves());
    }
  }

  // The whole run outweighs a few steps where both measure the same thing. One save among those steps makes a rank late
  // and the others wait, out of all proportion. Returns whether the trace has judged the ranks.
  bool TakeFromTrace() {
    const std::vector<Diagnosis>& traced = run_.trace->summary.findings;
    const bool one_saved = timed_.size() > 1 && std::ranges::count(traced, "checkpoint", &Diagnosis::id) > 0;
    for (const Diagnosis& finding : traced) {
      const bool measured = (finding.id == "data_loader" && run_.summary.metrics["data_loader_percent"]) ||
                            (finding.id == "checkpoint" && !timed_.empty()) ||
                            (finding.id == "unused_gpus" && !run_.record.gpus.empty());
      if (!measured && !(one_saved && IsOneOf(finding.id, {"straggler", "communication"}))) {
        findings_.push_back(finding);
        findings_.back().evidence.front().text.insert(0, "in the trace, ");
      }
    }
    return !one_saved;
  }

  // Ranks keep the same pace, so the slow one is the one that is least often found waiting. The difference must also be
  // three standard errors of the stack samples.
  void Straggler() {
    if (timed_.size() < 2 ||
        !std::ranges::all_of(timed_, [](const TorchProcess* p) { return p->rank && p->world_size > 1; })) {
      return;
    }
    const auto deref = [](auto measure) {
      return [measure](const TorchProcess* process) { return measure(*process); };
    };
    std::vector<const TorchProcess*> ranks = timed_;
    std::ranges::stable_sort(ranks, {}, deref(MayBeWaiting));
    const TorchProcess& slow = *ranks[0];
    const TorchProcess& usual = *ranks[ranks.size() / 2];
    const double difference = MayBeWaiting(usual) - MayBeWaiting(slow);
    const double samples = std::min(slow.samples, usual.samples);
    // Then the finding for those waits has the size, and comes first.
    const bool is_timed = OwnStalls(slow) - OwnStalls(usual) >= difference / 2;
    if (samples >= kLeastStackSamples && difference >= std::max(0.15, 3 * std::sqrt(0.5 / samples))) {
      Diagnosis& finding =
          findings_.emplace_back("straggler", fmt::format("The other ranks wait for rank {}", *slow.rank),
                                 FromStall(is_timed ? 0 : difference, difference));
      finding.evidence = {Percent("peer_wait", difference,
                                  fmt::format("they spend {} of the time in backward and collectives, and it spends {}",
                                              FormatPercent(MayBeWaiting(usual)), FormatPercent(MayBeWaiting(slow)))),
                          {"rank", static_cast<double>(*slow.rank), "it runs on " + slow.host}};
      finding.changes = is_timed ? Changes{"Fix that rank's loader or checkpoint waits"} : ForHostCode(CluesOf(&slow));
      explained_ = std::max(explained_, difference);
    }
    const TorchProcess& least = *std::ranges::min(timed_, {}, deref(InCollectives));
    if (const double share = InCollectives(least); samples >= kLeastStackSamples && share >= kLeastHostStall) {
      findings_.push_back(
          {"communication",
           "Steps wait for collectives",
           FromStall(0, share),
           {Percent(
               "stall", share,
               fmt::format("every rank spends {} of the time or more in them; --trace tells how much overlaps compute",
                           FormatPercent(share)))},
           ForCommunication(CluesOf(&least),
                            {.through_gloo = least.settings["backend"].value == "gloo" && !least.gpu_name.empty(),
                             .little_overlap = true})});
    }
  }

  // The GPU idles more than the timed waits account for. Where the host is found says why, though not how much.
  void UnexplainedIdleness() {
    const double idle = 1 - *busy_ - explained_;
    if (idle < 0.2) {
      return;
    }
    const Evidence idles =
        Percent("gpu_idle", idle,
                fmt::format("the GPU idles {} of the time{}", FormatPercent(idle), explained_ > 0 ? " besides" : ""));
    const Clues clues = CluesOf(run_.Lead());
    if (clues.process == nullptr || clues.process->samples < kLeastStackSamples) {
      const double storage = run_.record.host.waiting_for_storage.Mean(run_.steady).value_or(0);
      if (storage >= 0.3) {
        findings_.push_back({"data_loader",
                             "The job waits for storage",
                             FromStall(0, idle),
                             {idles, StorageWait(storage)},
                             {StageTheData(), "Or read it ahead in another thread"}});
      } else {
        findings_.push_back(
            {"host_code",
             "The GPU waits for the host",
             FromStall(0, idle),
             {idles},
             {"Trace it to see why: nsys profile --export=sqlite COMMAND, then unidle profile on the export"}});
      }
      return;
    }
    const TorchProcess& process = *clues.process;
    const auto add = [&](const char* id, const char* title, double share, const char* where, Changes changes) {
      if (share >= 0.2 && !Has(id)) {
        findings_.push_back({id,
                             title,
                             FromStall(0, std::min(idle, share)),
                             {idles, Percent("host", share,
                                             fmt::format("the host spends {} {}{}", FormatPercent(share), where,
                                                         run_.trace ? "" : "; --trace tells more"))},
                             std::move(changes)});
      }
    };
    if (process.settings.IsOn("data_parallel")) {
      add("communication", "One process drives every GPU", process.ShareIn("model") + process.ShareIn("backward"),
          "under DataParallel", ForCommunication(clues, {.data_parallel = true}));
    } else if (process.settings["backend"].value == "gloo" && process.world_size > 1) {
      add("communication", "Gradients travel through the host", MayBeWaiting(process), "in backward and collectives",
          ForCommunication(clues, {.through_gloo = true}));
    } else if (process.ShareOf(process.timed_cpu_s) + process.ShareIn("backward") >= 0.5 || !process.timed()) {
      const double issuing = process.ShareIn("model") + process.ShareIn("backward") + process.ShareIn("optimizer");
      add("launch_bound", "The host cannot launch kernels fast enough", issuing >= 0.5 ? issuing : 0,
          "issuing operators", ForLaunches(clues));
    }
    add("host_code", "Other host code runs while the GPU waits", process.ShareIn("own"), "outside the model",
        ForHostCode(clues));
    // A host that waits on these lines is waiting for a busy GPU, so they are suspects only if its own code is not.
    if (process.ShareIn("own") < idle / 2) {
      add("synchronization", "Waiting for the GPU drains its queue", process.ShareIn("sync"),
          "on lines that wait for the GPU", ForSynchronization(clues, false));
      add("host_device_copy", "Copies between host and GPU hold up compute", process.ShareIn("copy"),
          "on lines that copy to the GPU", ForCopies(clues, false, false));
    }
  }

  void Precision() {
    const Clues clues = CluesOf(run_.Lead());
    const Settings settings = clues.process == nullptr ? Settings{} : clues.process->settings;
    const auto fp64 = run_.Mean(Gauge::kFp64Active);
    const auto fp32 = run_.Mean(Gauge::kFp32Active);
    const auto tensor = run_.Mean(Gauge::kTensorActive);
    const auto add = [&](const char* title, Evidence evidence, Changes changes) {
      findings_.push_back(
          {"precision", title, FromSpeedUp(*busy_, 1, 3, 1), {std::move(evidence)}, std::move(changes)});
    };
    const Evidence busy = Percent("kernel_time", *busy_,
                                  fmt::format("kernels run {} of the time on {} parameters, with no autocast",
                                              FormatPercent(*busy_), settings["parameter_type"].value));
    const bool on_gpu = settings["parameter_device"].value == "cuda" && *busy_ >= 0.5;
    if (on_gpu && settings["parameter_type"].value == "float64") {
      add("Kernels compute in fp64", busy, ForFp64(clues));
    } else if (fp64 >= 0.1 && clues.process != nullptr) {
      add("Kernels compute in fp64",
          Percent("fp64_active", *fp64, "the fp64 units are active " + FormatPercent(*fp64) + " of the time"),
          ForFp64(clues));
    } else if (fp32 >= 0.2 && tensor && *tensor < *fp32 / 10 && clues.process != nullptr) {
      add("Matrix work runs in fp32, off the tensor cores",
          Percent("fp32_active", *fp32,
                  fmt::format("the fp32 units are active {} of the time, and the tensor cores {}", FormatPercent(*fp32),
                              FormatPercent(*tensor))),
          ForFp32(clues));
    } else if (!tensor && on_gpu && clues.generation >= 7 && settings["parameter_type"].value == "float32" &&
               settings.IsOff("autocast") &&
               (clues.generation == 7 || (!settings.IsOn("tf32") && !settings.IsOn("convolutions")))) {
      add("Matrix work runs in fp32, off the tensor cores", busy, ForFp32(clues));
    }
  }

  void SmallBatch() {
    const auto active = run_.Mean(Gauge::kSmActive);
    const Clues clues = CluesOf(run_.Lead());
    if (!busy_ || !active || *busy_ < 0.2 || *active > *busy_ / 2 || Has("small_batch") || Has("straggler") ||
        Has("communication")) {
      return;
    }
    // A collective that waits for its peers is a kernel on a few SMs too.
    const bool distributed = clues.process != nullptr && clues.process->world_size > 1;
    const double empty = *busy_ - *active;
    Diagnosis& finding = findings_.emplace_back("small_batch", "Kernels are too small to fill the GPU",
                                                FromStall(distributed ? 0 : empty - (1 - *busy_), empty));
    finding.evidence.push_back(
        Percent("sm_active", *active,
                fmt::format("kernels run {} of the time, but SMs are active only {}{}", FormatPercent(*busy_),
                            FormatPercent(*active),
                            distributed ? "; collectives look the same, and --trace tells them apart" : "")));
    if (clues.memory_share) {
      finding.evidence.push_back(
          Percent("memory", *clues.memory_share, FormatPercent(*clues.memory_share) + " of the memory is in use"));
    }
    finding.changes = ForSmallBatch(clues);
  }

  void Overflows() {
    const TorchProcess* lead = run_.Lead();
    const double share = lead == nullptr ? 0 : lead->skipped_steps / (lead->skipped_steps + lead->timed_steps);
    // A scaler skips some steps at the start, while it finds its scale.
    if (share >= 0.02 && lead->skipped_steps >= 20 && !Has("precision")) {
      findings_.push_back(
          {"precision",
           "fp16 overflows waste steps",
           Saving{share / 2, share},
           {Percent("skipped_steps", share, "the gradient scaler skipped " + FormatPercent(share) + " of the steps")},
           {At(lead->settings["autocast"].site,
               CluesOf(lead).generation == 7 ? "lower the learning rate, or keep the layers that overflow in fp32"
                                             : "use dtype=torch.bfloat16, which needs no scaler")}});
    }
  }

  void Memory() {
    const std::vector<TorchProcess>& processes = run_.record.processes;
    const auto failed = std::ranges::find_if(processes, &TorchProcess::ended_out_of_memory);
    const auto retried = std::ranges::max_element(processes, {}, &TorchProcess::allocator_retries);
    const std::optional<Ending>& ending = run_.record.ending;
    const auto peak = run_.PeakMemoryShare();
    if (ending && ending->host_out_of_memory) {
      std::vector<Evidence> held;
      if (const std::optional<double> resident = run_.record.host.PeakResidentBytes()) {
        held.push_back({"peak_resident_bytes", *resident, "the job's processes held up to " + FormatBytes(*resident)});
      }
      findings_.push_back(
          {"memory", "The kernel killed a process for want of host memory", std::nullopt, held, {AskForHostMemory()}});
    } else if (failed != processes.end() && ending && ending->exit_code > 0 && !ending->by_probe) {
      findings_.push_back({"memory", "The GPU ran out of memory", std::nullopt,
                           WithHeld({}, "peak_allocated_bytes", failed->peak_allocated_bytes, *failed),
                           ForMemory(CluesOf(&*failed))});
    } else if (busy_ && *busy_ + explained_ <= 0.5 && peak > 0.8 && !processes.empty()) {
      findings_.push_back(
          {"memory",
           "Memory is full while the GPU is half idle",
           FromStall(0, 1 - *busy_ - explained_),
           {Percent("memory", *peak,
                    fmt::format("{} of the memory is in use, so the batch cannot grow", FormatPercent(*peak)))},
           ForMemory(CluesOf(run_.Lead()))});
    }
    if (processes.empty() || Has("allocator")) {
      return;
    }
    // One retry can be start-up. Each frees the whole cache and waits for the GPU.
    const bool fragmented = retried->peak_reserved_bytes && retried->peak_allocated_bytes &&
                            *retried->peak_allocated_bytes < 0.8 * *retried->peak_reserved_bytes;
    if (retried->allocator_retries >= std::max(3.0, 0.01 * retried->steps) ||
        (fragmented && retried->ended_out_of_memory && Has("memory"))) {
      findings_.push_back(
          {"allocator", "The allocator runs out of cached blocks",
           busy_ ? std::optional(FromStall(0, 1 - *busy_ - explained_)) : std::nullopt,
           WithHeld({{"retries", retried->allocator_retries,
                      fmt::format("it emptied its cache {}", Plural(retried->allocator_retries, "time"))}},
                    "peak_reserved_bytes", retried->peak_reserved_bytes, *retried),
           ForAllocator()});
    }
  }

  // Adds nothing where PyTorch did not say how much it held.
  static std::vector<Evidence> WithHeld(std::vector<Evidence> evidence, const char* key, std::optional<double> bytes,
                                        const TorchProcess& process) {
    if (bytes && process.peak_reserved_bytes && process.peak_allocated_bytes) {
      evidence.push_back(
          {key, *bytes,
           fmt::format("PyTorch reserved {} for {} of tensors", FormatBytes(*process.peak_reserved_bytes),
                       FormatBytes(*process.peak_allocated_bytes))});
    }
    return evidence;
  }

  // A power cap is how a busy GPU normally runs, and is no fault. The hardware's slowdown at least halves the clocks.
  void Throttling() {
    const std::vector<const GpuTrack*> used = run_.UsedGpus();
    const auto slowed = [&](const GpuTrack* gpu) {
      return gpu->gauges[Gauge::kSlowedDown].Mean(run_.steady).value_or(0);
    };
    if (!busy_ || slowed(std::ranges::max(used, {}, slowed)) < kLeastHostStall) {
      return;
    }
    const GpuTrack* gpu = std::ranges::max(used, {}, slowed);
    findings_.push_back(
        {"throttling",
         fmt::format("GPU {} is slowed by heat or its power supply", gpu->index),
         Saving{0, slowed(gpu) / 2},
         {Percent("slowed", slowed(gpu), "its clocks were held down " + FormatPercent(slowed(gpu)) + " of the time")},
         {fmt::format("Take another node, and show its operator: nvidia-smi -i {} -q -d PERFORMANCE,TEMPERATURE",
                      gpu->index)}});
  }

  void UnusedGpus() {
    const JobRecord& record = run_.record;
    const std::size_t used = run_.UsedGpus().size();
    const auto unused = static_cast<std::size_t>(std::ranges::count_if(record.gpus, [](const GpuTrack& gpu) {
      return !gpu.used && !gpu.used_by_others && !gpu.in_mig_mode && gpu.gauges[Gauge::kKernelTime].peak() == 0;
    }));
    const TorchProcess* lead = run_.Lead();
    // A job that is still loading, or that never meant to use a GPU and was given none, is not at fault.
    const bool judged = lead != nullptr || (record.ending && (used > 0 || record.gpus_assigned));
    if (unused == 0 || !judged || record.elapsed_s < kLeastSampledS ||
        (used == 0 && lead != nullptr && !lead->gpu_name.empty())) {
      return;
    }
    const double share = static_cast<double>(unused) / static_cast<double>(used + unused);
    const bool on_cpu = used == 0 && lead != nullptr;
    findings_.push_back(
        {on_cpu ? "cpu_fallback" : "unused_gpus",
         on_cpu ? "The model runs on the CPU"
                : fmt::format("{} of {} ran nothing", unused, Counted(used + unused, "GPU")),
         Saving{record.gpus_assigned ? share : 0, share, static_cast<double>(used + unused)},
         {{"unused_gpus", static_cast<double>(unused),
           fmt::format("{} {} and stayed idle", Counted(unused, "GPU"),
                       record.gpus_assigned ? "went to this job" : "could be seen, perhaps not held,")}},
         ForUnusedGpus(CluesOf(lead), used, used + unused)});
  }

  const JobRun& run_;
  bool traced_;
  std::vector<const TorchProcess*> timed_;
  std::optional<double> busy_;
  std::optional<double> most_idle_;
  double explained_ = 0;  // Of the GPU's idle time.
  std::vector<Diagnosis> findings_;
};

}  // namespace

std::vector<Diagnosis> DiagnoseRun(const JobRun& run) { return Doctor(run).Run(); }

}  // namespace unidle::profile
