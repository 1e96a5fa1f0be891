#include "advice/gains.h"

#include <algorithm>

#include "advice/remedies.h"
#include "advice/simulation.h"
#include "base/amounts.h"
#include "base/text.h"

namespace unidle {
namespace {

using replay::Scenario;
using replay::Verdict;

std::optional<std::string> WhyNoReplay(const Audit& audit) {
  if (!audit.period) {
    return "a snapshot has no history to replay";
  }
  const Knowledge& knows = audit.period->history.knows;
  if (audit.is_selection() || !knows.all_users || !knows.jobs) {
    return "a replay needs every job of the cluster";
  }
  return knows.capacity ? std::nullopt : std::optional<std::string>("a replay needs the node list, --nodes or --gpus");
}

Gain GainOver(const Verdict& before, const Verdict& after, const Remedy& remedy) {
  const Tally& ledger = before.ledger;
  Gain gain{
      .freed_gpu_hours = before.incidents.allocated_for_window - after.incidents.allocated_for_window,
      .unblocked_gpu_hours = Verdict::Blocked(ledger.hours.buckets) - Verdict::Blocked(after.ledger.hours.buckets),
      .mean_delay_before_s = before.delays.mean,
      .mean_delay_after_s = after.delays.mean,
      .change = remedy.change,
      .settings = remedy.settings};
  const double price = ledger.cost.allocated() / std::max(ledger.hours.allocated(), 1e-9);
  gain.cost = gain.freed_gpu_hours * price + Verdict::Blocked(ledger.cost.buckets) -
              Verdict::Blocked(after.ledger.cost.buckets);
  if (const std::int64_t moved = after.incidents.model_changes - before.incidents.model_changes;
      after.scenario.shared_pool && moved > 0) {
    gain.caveats.push_back(Counted(static_cast<std::size_t>(moved), "more job") +
                           " that named no GPU model would run on another than before, taken to be as fast.");
  }
  for (const Warning& warning : after.notes.warnings()) {
    if (warning.id == "reclaim_would_lose_work") {
      gain.caveats.push_back(Counted(static_cast<std::size_t>(warning.count), "batch job") +
                             " idled that long and then worked again. The gain leaves such jobs alone, and a blind "
                             "rule would lose their work.");
    }
  }
  return gain;
}

// A shorter delay is worth a loss that would be too small for a finding.
bool Helps(const Gain& gain, const Verdict& before) {
  constexpr double kSmallLoss = 0.01;
  return gain.gpu_hours() > 1e-6 || (gain.mean_delay_after_s < gain.mean_delay_before_s &&
                                     -gain.gpu_hours() < kSmallLoss * before.ledger.hours.allocated());
}

// A fix is no gain if it works by leaving jobs out.
std::optional<std::string> WhyNotComparable(const Verdict& before, const Result<Verdict>& after) {
  if (!after) {
    return after.error().message;
  }
  if (!after->Covers(before)) {
    return "under its fix some jobs could never run";
  }
  return std::nullopt;
}

class Measurer {
 public:
  Measurer(Audit& audit, const replay::Workload& workload, const AuditOptions& options, Progress& progress)
      : audit_(audit), workload_(workload), options_(options), progress_(progress) {}

  Status Measure() {
    std::vector<Scenario> scenarios{{.name = "baseline"}};
    std::vector<std::pair<Finding*, Remedy>> tried;
    for (Finding& finding : audit_.findings) {
      const auto remedy = RemedyFor(finding, *audit_.period, workload_, options_.anonymize);
      if (!remedy) {
        finding.why_no_gain = remedy.error();
        continue;
      }
      remedy->apply(scenarios.emplace_back(Scenario{.name = finding.id}));
      tried.emplace_back(&finding, *remedy);
    }
    if (tried.empty()) {
      return {};
    }
    std::vector<Result<Verdict>> verdicts = Judge(scenarios);
    const Verdict baseline = UNIDLE_TRY(std::move(verdicts[0]));
    audit_.replay = {.fidelity = baseline.fidelity, .unrun = baseline.unrun};
    std::vector<const Remedy*> helpful;
    for (std::size_t i = 0; i < tried.size(); ++i) {
      auto& [finding, remedy] = tried[i];
      if (const auto reason = WhyNotComparable(baseline, verdicts[i + 1])) {
        finding->why_no_gain = *reason;
        continue;
      }
      finding->gain = GainOver(baseline, *verdicts[i + 1], remedy);
      if (Helps(*finding->gain, baseline)) {
        helpful.push_back(&remedy);
        audit_.replay->together = finding->gain;
        audit_.replay->fixes.push_back(finding->id);
      } else {
        finding->gain->settings.clear();
      }
    }
    if (helpful.size() > 1) {
      MeasureTogether(baseline, helpful);
    }
    return {};
  }

 private:
  std::vector<Result<Verdict>> Judge(const std::vector<Scenario>& scenarios) {
    return JudgeAll(workload_, *workload_.history, scenarios, {.prices = options_.prices, .compare_waits = true},
                    progress_);
  }

  void MeasureTogether(const Verdict& baseline, const std::vector<const Remedy*>& remedies) {
    Scenario scenario{.name = "all fixes"};
    Remedy all;
    std::vector<std::string> changes;
    for (const Remedy* remedy : remedies) {
      remedy->apply(scenario);
      if (std::ranges::count(changes, remedy->change) == 0) {
        changes.push_back(remedy->change);
        std::ranges::copy_if(remedy->settings, std::back_inserter(all.settings),
                             [&](const std::string& line) { return std::ranges::count(all.settings, line) == 0; });
      }
    }
    all.change = Join(changes, "; ");
    const Result<Verdict> verdict = std::move(Judge({scenario})[0]);
    audit_.replay->together =
        WhyNotComparable(baseline, verdict) ? std::nullopt : std::optional(GainOver(baseline, *verdict, all));
  }

  Audit& audit_;
  const replay::Workload& workload_;
  const AuditOptions& options_;
  Progress& progress_;
};

Status Measure(Audit& audit, const AuditOptions& options, Progress& progress) {
  if (const auto reason = WhyNoReplay(audit)) {
    return InputError(*reason);
  }
  const auto& [history, ledger] = *audit.period;
  Notes unheard;
  const replay::Workload workload =
      UNIDLE_TRY(replay::MakeWorkload(history, ledger.usage, ledger.bins.window(), unheard));
  return Measurer(audit, workload, options, progress).Measure();
}

}  // namespace

void MeasureGains(Audit& audit, const AuditOptions& options, Progress& progress) {
  const Status status = audit.findings.empty() ? Status() : Measure(audit, options, progress);
  for (Finding& finding : audit.findings) {
    if (!status) {
      finding.why_no_gain = status.error().message;
    }
  }
  if (!audit.replay) {
    return;
  }
  for (const replay::NamedUnrun& unrun : audit.replay->unrun) {
    audit.notes.Warn("jobs_never_run",
                     "jobs that the listed nodes and limits could never run are left out of the replay", unrun.job);
  }
  if (audit.replay->fidelity && !audit.replay->fidelity->is_fair()) {
    audit.notes.Warn(
        "replay_differs",
        "the replay's mean wait is not within a factor of two of the recorded one, so its gains are rough");
  }
}

}  // namespace unidle
