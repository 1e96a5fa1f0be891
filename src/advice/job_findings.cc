// Waste that measurements show inside jobs. A GPU-hour is given to at most one of these findings.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "advice/case.h"
#include "advice/fixes.h"
#include "base/amounts.h"

namespace unidle {
namespace {

constexpr double kLowKernel = 0.4;
constexpr double kLowSm = 0.25;
constexpr double kLowMemory = 0.25;
constexpr double kSpikySwings = 0.2;
constexpr double kSpikyKernel = 0.75;
constexpr std::int64_t kLeastSteps = 20;
constexpr double kLargeCardMib = 39 * 1024;
constexpr double kMemoryHeadroom = 1.5;

class JobWaste {
 public:
  JobWaste(const History& history, const Ledger& ledger) : history_(history), ledger_(ledger) {}

  void Examine(std::size_t index) {
    const Run& run = history_.runs[index];
    const RunUsage* usage = ledger_.usage.Of(index);
    const double cold_start = history_.snapshot ? 0 : ColdStartHours(run, usage, ledger_.bins.window());
    cold_start_.AddRun(index, cold_start);
    if (usage == nullptr) {
      return;
    }
    const Account account = AccountOf(history_, ledger_, index);
    const Patterns& patterns = usage->patterns;
    const double idle = std::max(account.buckets[Bucket::kIdle] - account.suspended, 0.0);
    if (history_.snapshot) {
      idle_jobs_.AddRun(index, idle);
      return;
    }
    if (run.kind == Kind::kInteractive) {
      idle_interactive_.AddRun(index, idle);
      interactive_hours_ += Measured(account.buckets);
    } else {
      const double unused = std::min(patterns.never_used_hours, idle);
      unused_.AddRun(index, unused);
      idle_jobs_.AddRun(index, idle - unused - cold_start - patterns.periodic_stall_hours);
    }
    hang_.AddRun(index, patterns.hang_hours);
    checkpoints_.AddRun(index, patterns.periodic_stall_hours);
    if (patterns.periodic_stall_hours > 0) {
      stall_period_s_.Add(Seconds(patterns.stall_period), patterns.periodic_stall_hours);
    }
    const bool mostly_pauses = 2 * patterns.periodic_stall_hours > account.buckets[Bucket::kStalled];
    if (patterns.hang_hours == 0 && !mostly_pauses) {
      ExamineBusyTime(index, *usage, account.buckets, cold_start + patterns.periodic_stall_hours);
    }
  }

  void Report(std::vector<Finding>& findings) const {
    ReportIdle(findings);
    ReportStalls(findings);
    ReportSmallWork(findings);
  }

 private:
  [[nodiscard]] std::optional<double> CardMemoryMib(const Run& run, const Patterns& patterns) const {
    if (patterns.total_memory_mib) {
      return patterns.total_memory_mib;
    }
    const auto parts = history_.PlacementsOf(run);
    const Node* node = parts.empty() ? nullptr : &history_.nodes[parts[0].node];
    if (node != nullptr && node->gpu_memory_mib) {
      return node->gpu_memory_mib;
    }
    const GpuSpec* spec = FindGpuSpec(node == nullptr || node->cards.empty() ? history_.Text(run.gpu_model)
                                                                             : ModelLabel(*node, *history_.names));
    return spec == nullptr ? std::nullopt : std::optional(spec->memory_mib);
  }

  void ExamineBusyTime(std::size_t index, const RunUsage& usage, const Buckets& buckets, double explained_stalls) {
    const Run& run = history_.runs[index];
    const Patterns& patterns = usage.patterns;
    const double stalled = std::max(buckets[Bucket::kStalled] - explained_stalls, 0.0);
    const double active = stalled + KernelTime(buckets);
    if (active <= 0 || KernelTime(buckets) < kQuietKernel * Measured(buckets) || run.held().length() < kIdleAfter) {
      return;
    }
    const double kernel = KernelTime(buckets) / active;
    const double sm = buckets[Bucket::kWorking] / active;
    const double swings =
        patterns.steps >= kLeastSteps ? static_cast<double>(patterns.swings) / static_cast<double>(patterns.steps) : 0;
    // A server's bursts follow its requests, and a person's follow their typing.
    if (swings >= kSpikySwings && kernel < kSpikyKernel && run.kind != Kind::kServing &&
        run.kind != Kind::kInteractive) {
      data_loading_.AddRun(index, stalled);
      spiky_kernel_.Add(kernel, active);
      spiky_swings_.Add(swings, active);
      return;
    }
    const std::optional<double> card_mib = CardMemoryMib(run, patterns);
    // The memory of a shared card is not this run's alone.
    if (!patterns.peak_memory_mib || !card_mib || run.gpus % kGpu != 0 ||
        *patterns.peak_memory_mib > kLowMemory * *card_mib) {
      return;
    }
    // A slice of half the card would hold the job and, where SM activity is known, carry its work.
    const bool half_would_do = *card_mib >= kLargeCardMib && (sm < 0.5 || !usage.activity.sm.value());
    if (kernel < kLowKernel || (sm < kLowSm && !half_would_do)) {
      low_utilization_.AddRun(index, stalled + buckets[Bucket::kUnderfilled]);
      low_kernel_.Add(kernel, active);
      low_memory_.Add(*patterns.peak_memory_mib / *card_mib, active);
    } else if (half_would_do) {
      oversized_.AddRun(index, active / 2);
      oversized_measured_ += usage.activity.sm.value() ? std::min(active / 2, buckets[Bucket::kUnderfilled]) : 0;
      oversized_peak_mib_ = std::max(oversized_peak_mib_, *patterns.peak_memory_mib);
      oversized_card_mib_ = std::min(oversized_card_mib_, *card_mib);
    }
  }

  static Finding& Add(const Case& evidence, std::vector<Finding>& findings, const char* id, const char* title,
                      std::string_view what) {
    Finding& finding = findings.emplace_back(evidence.Open(id, title));
    finding.evidence.push_back(
        {"runs", static_cast<double>(evidence.runs()), fmt::format("{} {}.", Counted(evidence.runs(), "run"), what)});
    return finding;
  }

  [[nodiscard]] int GpusUsed(const Run* run) const {
    if (run == nullptr) {
      return 0;
    }
    const auto index = static_cast<std::size_t>(run - history_.runs.data());
    const double unused =
        ledger_.usage.Of(index)->patterns.never_used_hours / AccountOf(history_, ledger_, index).allocated();
    return static_cast<int>(std::lround(ToGpus(run->gpus) * std::max(0.0, 1 - unused)));
  }

  // The smallest GPU type on offer in this cluster that holds the jobs with room to spare.
  [[nodiscard]] std::string SmallerType() const {
    std::pair<double, std::string> best(oversized_card_mib_ * 0.75, "");
    for (const Node& node : history_.nodes) {
      for (const auto& [offer, gpus] : node.offers) {
        const GpuSpec* spec = FindMigProfile(history_.Text(offer)) ? nullptr : FindGpuSpec(history_.Text(offer));
        if (spec != nullptr && spec->memory_mib >= kMemoryHeadroom * oversized_peak_mib_) {
          best = std::min(best, {spec->memory_mib, history_.Text(offer)});
        }
      }
    }
    return best.second;
  }

  void ReportIdle(std::vector<Finding>& findings) const {
    if (idle_interactive_.IsMaterial()) {
      Finding& finding = Add(idle_interactive_, findings, "idle_interactive", "Idle interactive jobs",
                             "held GPUs for a shell or notebook with nothing running");
      const double share = idle_interactive_.gpu_hours() / interactive_hours_;
      finding.evidence.push_back(
          {"idle_percent", 100 * share, FormatPercent(share) + " of measured interactive time was idle."});
      finding.advice =
          "Give interactive work a short time limit and one GPU, and shut down notebooks that nobody is using.";
      finding.fix = fixes::LimitInteractiveTime(history_, idle_interactive_.Largest());
    }
    if (unused_.IsMaterial()) {
      Finding& finding = Add(unused_, findings, "unused_gpus", "GPUs requested and never used",
                             "had GPUs that stayed under 5% from start to end");
      finding.advice = "Ask for the GPUs that the program uses, or start it on all that it asks for.";
      finding.fix = fixes::RequestFewerGpus(history_, unused_.Largest(), GpusUsed(unused_.Largest()));
    }
    if (idle_jobs_.IsMaterial()) {
      Finding& finding = history_.snapshot ? Add(idle_jobs_, findings, "idle_jobs", "GPUs held and idle now",
                                                 "held GPUs that were under 5% at this moment")
                                           : Add(idle_jobs_, findings, "idle_jobs", "Long idle stretches inside jobs",
                                                 "left GPUs under 5% for 15 minutes or more");
      finding.advice =
          history_.snapshot
              ? "One look cannot tell a pause from neglect: check the holder, or audit a week of telemetry."
              : "Move CPU-only phases to a job with no GPU, and scale idle servers down.";
      finding.fix = fixes::LimitIdleTime(history_, idle_jobs_.Largest());
    }
  }

  void ReportStalls(std::vector<Finding>& findings) const {
    if (data_loading_.IsMaterial()) {
      Finding& finding = Add(data_loading_, findings, "data_loading", "Spiky utilization: waiting for data",
                             "swung between busy and waiting");
      const double kernel = spiky_kernel_.value().value_or(0);
      const double swings = spiky_swings_.value().value_or(0);
      finding.evidence.push_back(
          {"kernel_percent", 100 * kernel, "Kernels ran " + FormatPercent(kernel) + " of the time."});
      finding.evidence.push_back({"swing_percent", 100 * swings,
                                  FormatPercent(swings) + " of samples differed from the last by 40 points or more."});
      finding.advice = "Load data in more workers, give the job the CPUs for them, and keep the data on a local disk.";
      finding.fix = fixes::FeedGpu();
    }
    if (checkpoints_.IsMaterial()) {
      Finding& finding =
          Add(checkpoints_, findings, "periodic_stalls", "Periodic stalls: checkpoints", "paused at regular intervals");
      const double period_s = stall_period_s_.value().value_or(0);
      finding.evidence.push_back(
          {"period_s", period_s, "A pause came about every " + FormatDurationOf(period_s) + "."});
      finding.advice = "Write checkpoints in the background, or less often. Evaluation on the CPU looks the same.";
      finding.fix = fixes::SaveInBackground();
    }
    if (cold_start_.IsMaterial()) {
      Finding& finding = Add(cold_start_, findings, "cold_starts", "Cold starts of serving jobs",
                             "held GPUs for 2 minutes or more before serving");
      finding.advice = "Keep images and weights on the node, and scale down less eagerly.";
      finding.fix = fixes::StartWarm(history_);
    }
    if (hang_.IsMaterial()) {
      Finding& finding = Add(hang_, findings, "suspected_hangs", "Suspected hangs",
                             "showed full utilization at under 30% of the power limit for 30 minutes or more");
      finding.at_least_gpu_hours = 0;
      finding.advice =
          "A GPU that waits in a collective looks busy, and the ledger counts it so. Make such jobs time out and "
          "restart.";
      finding.fix = fixes::EndHangs();
    }
  }

  void ReportSmallWork(std::vector<Finding>& findings) const {
    if (low_utilization_.IsMaterial()) {
      Finding& finding = Add(low_utilization_, findings, "low_utilization", "Low utilization with low memory",
                             "used little of their GPUs' time and memory");
      const double kernel = low_kernel_.value().value_or(0);
      const double memory = low_memory_.value().value_or(0);
      finding.evidence.push_back(
          {"kernel_percent", 100 * kernel, "Kernels ran " + FormatPercent(kernel) + " of the time."});
      finding.evidence.push_back(
          {"peak_memory_percent", 100 * memory, "Memory peaked at " + FormatPercent(memory) + " of the card."});
      finding.advice = "Raise the batch size, for which there is room, or put several such jobs on one GPU.";
      finding.fix = fixes::ShareGpu(history_);
    }
    if (oversized_.IsMaterial()) {
      Finding& finding = Add(oversized_, findings, "oversized_gpu", "GPUs far larger than the job needs",
                             "used under a quarter of a large card's memory");
      finding.at_least_gpu_hours = oversized_measured_;
      finding.evidence.push_back(
          {"peak_memory_mib", oversized_peak_mib_,
           fmt::format("None used more than {} GiB of {} GiB or more.", FormatAmount(oversized_peak_mib_ / 1024),
                       FormatAmount(oversized_card_mib_ / 1024))});
      finding.advice =
          "Run these on a smaller GPU or a MIG slice. The size is the half of each card that this would free.";
      finding.fix = fixes::UseSmallerGpu(history_, SmallerType());
    }
  }

  const History& history_;
  const Ledger& ledger_;
  Case idle_interactive_{history_, ledger_};
  Case unused_{history_, ledger_};
  Case idle_jobs_{history_, ledger_};
  Case data_loading_{history_, ledger_};
  Case checkpoints_{history_, ledger_};
  Case cold_start_{history_, ledger_};
  Case hang_{history_, ledger_};
  Case low_utilization_{history_, ledger_};
  Case oversized_{history_, ledger_};
  double interactive_hours_ = 0;
  double oversized_measured_ = 0;
  double oversized_peak_mib_ = 0;
  double oversized_card_mib_ = 1e12;
  Mean spiky_kernel_;
  Mean spiky_swings_;
  Mean stall_period_s_;
  Mean low_kernel_;
  Mean low_memory_;
};

}  // namespace

void FindJobWaste(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  JobWaste waste(history, ledger);
  for (const std::uint32_t run : ledger.selected_runs) {
    waste.Examine(run);
  }
  waste.Report(findings);
}

}  // namespace unidle
