#include "report/json_values.h"
#include "report/reclaim_report.h"

namespace unidle {
namespace {

using json::Number;
using json::Out;
using json::TextIf;
using reclaim::NameIn;

Out TimeIf(Maybe<Time> time) { return time ? Out(FormatIso(*time)) : Out(nullptr); }

Out SubjectOf(const reclaim::Subject& job) {
  return {{"job", job.id},
          {"instance", job.instance},
          {"user", TextIf(job.user)},
          {"account", TextIf(job.account)},
          {"kind", NameIn(kKindNames, job.kind)},
          {"gpus", Number(job.gpus)},
          {"time_limit", TimeIf(job.limit)}};
}

Out EvidenceOf(const std::optional<reclaim::Evidence>& evidence) {
  if (!evidence) {
    return nullptr;
  }
  return {{"from", FormatIso(evidence->from)},
          {"last_sample", FormatIso(evidence->last_sample)},
          {"method", evidence->method},
          {"gpus", evidence->gpus},
          {"samples", evidence->samples},
          {"longest_gap_s", Number(Seconds(evidence->longest_gap))},
          {"peak_gpu_percent", Number(evidence->peak_gpu_percent)},
          {"peak_cpu_cores", Number(evidence->peak_cpu_cores)}};
}

Out WinningsOf(const reclaim::Winnings& won) {
  return {{"jobs", won.jobs},
          {"estimated_gpu_hours", Number(won.gpu_hours)},
          {"at_least_gpu_hours", 0},
          {"at_most_gpu_hours", Number(won.most_gpu_hours)},
          {"jobs_without_ceiling", won.jobs_without_ceiling}};
}

}  // namespace

std::string JsonReport(const reclaim::PassReport& pass) {
  Out jobs = Out::array();
  for (const auto& [job, verdict, done, problem] : pass.rows) {
    Out row = SubjectOf(job);
    row.update({{"decision", NameIn(reclaim::kMoveNames, verdict.move)},
                {"reason", verdict.reason},
                {"why", verdict.why},
                {"rule", TextIf(verdict.rule)},
                {"action", TextIf(verdict.rule.empty() ? "" : NameIn(reclaim::kActionNames, verdict.action))},
                {"due", TimeIf(verdict.due)},
                {"done", done},
                {"problem", TextIf(problem)},
                {"evidence", EvidenceOf(verdict.evidence)}});
    jobs.push_back(std::move(row));
  }
  return json::Dump({{"schema", 1},
                     {"kind", "reclaim"},
                     {"time", FormatIso(pass.time)},
                     {"applied", pass.applied},
                     {"jobs", jobs},
                     {"won_back", pass.won ? WinningsOf(*pass.won) : Out(nullptr)}});
}

std::string JsonReport(std::span<const reclaim::Entry> journal) {
  Out steps = Out::array();
  for (const reclaim::Entry& entry : journal) {
    Out row = {
        {"time", FormatIso(entry.time)}, {"step", NameIn(reclaim::kStepNames, entry.step)}, {"case", entry.case_id}};
    row.update(SubjectOf(entry.job));
    row.update({{"parts", entry.parts},
                {"rule", entry.rule},
                {"action", NameIn(reclaim::kActionNames, entry.action)},
                {"detail", TextIf(entry.detail)},
                {"due", TimeIf(entry.due)},
                {"idle_since", TimeIf(entry.idle_since)},
                {"evidence", EvidenceOf(entry.evidence)}});
    steps.push_back(std::move(row));
  }
  return json::Dump({{"schema", 1},
                     {"kind", "reclaim_history"},
                     {"steps", steps},
                     {"won_back", WinningsOf(reclaim::WonBy(journal))}});
}

}  // namespace unidle
