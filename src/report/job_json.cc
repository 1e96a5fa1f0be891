#include "report/job_json.h"

#include "profile/changes.h"

namespace unidle::json {
namespace {

Out FindingOf(const Diagnosis& finding, const std::optional<job::Cost>& cost) {
  const auto range = [&](double factor) {
    return Out{{"low", Number(finding.saving->low * factor)}, {"high", Number(finding.saving->high * factor)}};
  };
  Out evidence = Out::array();
  for (const Evidence& fact : finding.evidence) {
    evidence.push_back({{"key", fact.key}, {"value", Number(fact.value)}, {"text", fact.text}});
  }
  Out changes = Out::array();
  Out places = Out::array();
  for (const CodeChange& change : finding.changes) {
    if (const auto& place = change.place) {
      places.push_back(
          {{"change", changes.size()}, {"file", place->file}, {"line", place->line}, {"advice", place->advice}});
    }
    changes.push_back(change.text);
  }
  const std::string command = profile::CommandFor(finding);
  return {{"id", finding.id},
          {"title", finding.title},
          {"saving_percent", finding.saving ? range(100) : Out(nullptr)},
          {"saving_per_day", finding.saving && cost ? range(cost->PerDay(finding.saving->of_gpus)) : Out(nullptr)},
          {"evidence", evidence},
          {"changes", changes},
          {"places", places},
          {"command", command.empty() ? profile::kMeasureAgain : command}};
}

}  // namespace

void AddSummary(const JobSummary& summary, const std::optional<job::Cost>& cost, Out& out) {
  out["headline"] = summary.headline;
  out["metrics"] = Out::object();
  for (const auto& [name, value] : summary.metrics.entries()) {
    out["metrics"][name] = Number(value);
  }
  out["findings"] = Out::array();
  for (const Diagnosis& finding : summary.findings) {
    out["findings"].push_back(FindingOf(finding, cost));
  }
}

Out CostOf(const std::optional<job::Cost>& cost) {
  if (!cost) {
    return nullptr;
  }
  return {{"currency", cost->currency},
          {"per_gpu_hour", Number(cost->price.per_gpu_hour)},
          {"assumed", cost->price.assumed},
          {"gpus", Number(cost->gpus)},
          {"per_day", Number(cost->PerDay())}};
}

Out EfficiencyOf(const profile::Efficiency& efficiency) {
  const auto in = [](std::optional<double> value, double unit) { return value ? Number(*value / unit) : Out(nullptr); };
  return {{"tflops_per_gpu", in(efficiency.flops, 1e12)},
          {"peak_tflops", in(efficiency.peak_flops, 1e12)},
          {"flops_basis", TextIf(efficiency.flops_basis)},
          {"gb_per_s_per_gpu", in(efficiency.bytes, 1e9)},
          {"peak_gb_per_s", in(efficiency.peak_bytes, 1e9)},
          {"bytes_basis", TextIf(efficiency.bytes_basis)},
          {"shape_coverage_percent", Percent(efficiency.shape_coverage)}};
}

Out VerdictsOf(const std::vector<profile::Verdict>& verdicts) {
  Out out = Out::array();
  for (const profile::Verdict& verdict : verdicts) {
    out.push_back({{"condition", verdict.condition}, {"failed", verdict.failed}, {"reason", verdict.reason}});
  }
  return out;
}

}  // namespace unidle::json
