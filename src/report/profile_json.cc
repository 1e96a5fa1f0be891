#include "report/job_json.h"
#include "report/profile_report.h"

namespace unidle {
namespace {

using json::Out;
using profile::RankProfile;

Out Micros(Nanos time) { return json::Number(Share(time, kMicrosecond)); }

Out CommunicationOf(const RankProfile& rank) {
  if (rank.communication == 0) {
    return nullptr;
  }
  const bool by_ranks = rank.wait_basis == RankProfile::WaitBasis::kRanks;
  return {{"collectives", rank.collectives.size()},
          {"total_us", Micros(rank.communication)},
          {"exposed_us", Micros(rank.communication - rank.overlapped)},
          {"overlap_percent", json::Percent(Share(rank.overlapped, rank.communication))},
          {"wait_basis",
           rank.wait_basis == RankProfile::WaitBasis::kNone ? Out(nullptr) : Out(by_ranks ? "ranks" : "repeats")}};
}

Out RankOf(const RankProfile& rank) {
  Out causes = Out::object();
  for (const profile::Cause cause : profile::kAllCauses) {
    causes[std::string(NameOf(cause).key)] = Micros(rank.causes[cause]);
  }
  Out devices = Out::array();
  for (const auto& [device, busy] : rank.busy_by_device) {
    devices.push_back({{"device", device}, {"busy_us", Micros(busy)}});
  }
  Out steps = Out::array();
  for (const profile::Step& step : rank.steps) {
    steps.push_back(
        {{"step", step.number}, {"length_us", Micros(step.time.length())}, {"host_us", Micros(step.host.length())}});
  }
  return {{"rank", json::OrNull(rank.rank)},
          {"file", rank.file},
          {"gpu", json::TextIf(rank.gpu.name)},
          {"span_us", Micros(rank.span.length())},
          {"busy_us", Micros(rank.busy)},
          {"causes_us", causes},
          {"communication", CommunicationOf(rank)},
          {"devices", devices},
          {"steps", steps}};
}

}  // namespace

Out json::ProfileOf(const profile::JobProfile& job, const std::optional<job::Cost>& cost) {
  Out out = Out::object();
  AddSummary(job.summary, cost, out);
  out["cost"] = CostOf(cost);
  out["efficiency"] = EfficiencyOf(job.efficiency);
  out["top_kernels"] = out["ranks"] = Out::array();
  for (const profile::KernelTotal& kernel : job.top_kernels) {
    out["top_kernels"].push_back({{"name", kernel.name},
                                  {"kind", KindOf(kernel)},
                                  {"calls", kernel.count},
                                  {"total_us", Micros(kernel.time)},
                                  {"share_percent", Percent(Share(kernel.time, job.kernel_time))}});
  }
  for (const RankProfile& rank : job.ranks) {
    out["ranks"].push_back(RankOf(rank));
  }
  return out;
}

std::string JsonReport(const ProfileView& view, const std::vector<profile::Verdict>& verdicts) {
  Out out = {{"schema", 1}, {"kind", "profile"}};
  out.update(json::ProfileOf(view.job, view.cost));
  out["gate"] = json::VerdictsOf(verdicts);
  json::AddNotes(view.job.notes, out);
  return json::Dump(out);
}

}  // namespace unidle
