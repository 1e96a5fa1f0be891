// Waste that job records show on their own. With no telemetry to confirm it, each size is an upper bound.

#include <fmt/core.h>

#include <algorithm>

#include "advice/case.h"
#include "advice/fixes.h"
#include "base/amounts.h"
#include "base/plural.h"

namespace unidle {
namespace {

double HoursOf(const Run& run, const Ledger& ledger) { return run.GpuHoursIn(ledger.bins.window()); }

void FindFailedRuns(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  // Some failure is the price of research, so this needs a larger share than other findings.
  constexpr double kShare = 0.05;
  Case lost(history, ledger);
  double interrupted = 0;

  for (const std::uint32_t index : ledger.selected_runs) {
    const Run& run = history.runs[index];
    if (run.outcome == Outcome::kFailed || run.outcome == Outcome::kInterrupted) {
      lost.AddRun(index, HoursOf(run, ledger));
    }
    if (run.outcome == Outcome::kInterrupted) {
      interrupted += HoursOf(run, ledger);
    }
  }
  if (!lost.IsMaterial() || lost.gpu_hours() < kShare * ledger.total.hours.allocated()) {
    return;
  }
  Finding& finding = findings.emplace_back(lost.Open("failed_runs", "Hours in failed and interrupted runs"));
  finding.at_least_gpu_hours = 0;
  const double failed = std::max(lost.gpu_hours() - interrupted, 0.0);
  finding.evidence = {
      {"runs", static_cast<double>(lost.runs()), Counted(lost.runs(), "run") + " failed or got interrupted."},
      {"failed_gpu_hours", failed, "Runs that failed held " + Plural(failed, "GPU-hour") + "."},
      {"interrupted_gpu_hours", interrupted,
       "Runs that were preempted, requeued or lost a node held " + FormatAmount(interrupted) + "."}};
  finding.advice =
      "Work since the last checkpoint is lost, and the records do not show checkpoints. Save often, and resume.";
  finding.fix = fixes::SurviveFailures(history);
}

void FindTimeouts(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  constexpr double kShare = 0.02;
  Case cut_off(history, ledger);
  for (const std::uint32_t index : ledger.selected_runs) {
    const Run& run = history.runs[index];
    if (run.outcome == Outcome::kTimeout && run.kind != Kind::kInteractive) {
      cut_off.AddRun(index, HoursOf(run, ledger));
    }
  }
  if (!cut_off.IsMaterial() || cut_off.gpu_hours() < kShare * ledger.total.hours.allocated()) {
    return;
  }
  Finding& finding = findings.emplace_back(cut_off.Open("timeouts", "Runs cut off at their time limit"));
  finding.at_least_gpu_hours = 0;
  finding.evidence = {
      {"runs", static_cast<double>(cut_off.runs()), Counted(cut_off.runs(), "run") + " ended at the time limit."}};
  finding.advice = "A job that is warned before its limit can save its work and carry on in the next run.";
  finding.fix = fixes::SurviveFailures(history);
}

void FindLongLimits(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  constexpr int kTimesLonger = 5;
  constexpr std::size_t kLeastRuns = 10;
  Case padded(history, ledger);
  std::size_t completed = 0;
  std::vector<double> shares;
  std::vector<Duration> lengths;
  for (const std::uint32_t index : ledger.selected_runs) {
    const Run& run = history.runs[index];
    if (run.outcome != Outcome::kCompleted || !run.limit || !run.end || run.kind == Kind::kInteractive) {
      continue;
    }
    ++completed;
    const Duration length = run.held().length();
    if (*run.limit < kTimesLonger * length || *run.limit - length < std::chrono::hours{1}) {
      continue;
    }
    padded.Blame(index, ToGpus(run.gpus) * Hours(*run.limit - length));
    shares.push_back(Hours(length) / Hours(*run.limit));
    lengths.push_back(length);
  }
  if (padded.runs() < kLeastRuns || padded.runs() * 3 < completed) {
    return;
  }
  std::ranges::sort(shares);
  std::ranges::sort(lengths);
  const double median = shares[shares.size() / 2];
  Finding& finding = findings.emplace_back(padded.Open("time_limits", "Time limits far above run times"));
  // Long limits cost only what backfill could otherwise have filled, which the records alone do not tell.
  finding.gpu_hours = finding.cost = std::nullopt;
  finding.evidence = {
      {"runs", static_cast<double>(padded.runs()),
       fmt::format("{} of {} used under a fifth of their limit.", FormatAmount(static_cast<double>(padded.runs())),
                   Counted(completed, "completed run"))},
      {"median_limit_used_percent", 100 * median, "Half of those used " + FormatPercent(median) + " of it or less."}};
  finding.advice =
      "Backfill trusts the limits, so long ones keep short jobs out of gaps. The fix is twice what 95% of these runs "
      "took; "
      "owners are ranked by GPU-hours asked for and not used.";
  finding.fix = fixes::ShortenTimeLimit(history, 2 * lengths[lengths.size() * 95 / 100]);
}

void FindUnwatchedJobs(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  constexpr Duration kWorkingDay = std::chrono::hours{12};
  Case sessions(history, ledger);
  Case never_seen(history, ledger);
  for (const std::uint32_t index : ledger.selected_runs) {
    const Run& run = history.runs[index];
    if (ledger.usage.Of(index) != nullptr) {
      continue;
    }
    if (run.detail && run.detail->peak_kernel == 0 && run.held().length() >= kIdleAfter) {
      never_seen.AddRun(index, HoursOf(run, ledger));
    } else if (run.kind == Kind::kInteractive) {
      sessions.AddRun(index,
                      ToGpus(run.gpus) *
                          Hours(Span{*run.start + kWorkingDay, run.held().to}.Within(ledger.bins.window()).length()));
    }
  }
  if (sessions.IsMaterial()) {
    Finding& finding = findings.emplace_back(sessions.Open("long_interactive", "Interactive jobs held for days"));
    finding.at_least_gpu_hours = 0;
    finding.evidence = {{"runs", static_cast<double>(sessions.runs()),
                         Counted(sessions.runs(), "interactive run") + " held GPUs past 12 hours, with no telemetry."}};
    finding.advice =
        "Nobody types for that long. Telemetry would show whether these worked; a time limit ends them either way.";
    finding.fix = fixes::LimitInteractiveTime(history, sessions.Largest());
  }
  if (never_seen.IsMaterial()) {
    Finding& finding =
        findings.emplace_back(never_seen.Open("no_gpu_use_recorded", "Jobs for which Slurm saw no GPU use"));
    finding.at_least_gpu_hours = 0;
    finding.evidence = {{"runs", static_cast<double>(never_seen.runs()),
                         Counted(never_seen.runs(), "run") + " had a gres/gpuutil peak of 0."}};
    finding.advice = "Slurm samples seldom and cannot see MIG, so confirm with telemetry; then drop the GPU request.";
    finding.fix = fixes::RequestFewerGpus(history, never_seen.Largest(), 0);
  }
}

}  // namespace

void FindRecordWaste(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  FindFailedRuns(history, ledger, findings);
  FindTimeouts(history, ledger, findings);
  FindLongLimits(history, ledger, findings);
  FindUnwatchedJobs(history, ledger, findings);
}

}  // namespace unidle
