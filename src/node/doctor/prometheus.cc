#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/service.h"
#include "clients/prometheus_samples.h"
#include "node/doctor/doctor.h"

namespace unidle::doctor {
namespace {

constexpr Duration kRecent = std::chrono::minutes{5};

Result<std::vector<RawSeries>> Recent(PrometheusSamples& prometheus, const char* names) {
  std::vector<RawSeries> series;
  UNIDLE_TRY(prometheus.Fetch(fmt::format("__name__=~\"{}\"", names), kRecent, series));
  return series;
}

std::size_t CountGpus(const std::vector<RawSeries>& all) {
  std::set<std::string> gpus;
  for (const RawSeries& series : all) {
    gpus.insert(series.Label("UUID").empty() ? fmt::format("{} {}", series.Label("Hostname"), series.Label("gpu"))
                                             : std::string(series.Label("UUID")));
  }
  return gpus.size();
}

Status Examine(const PrometheusOptions& options, Checkup& checkup) {
  PrometheusSamples prometheus(options);
  const Time theirs = UNIDLE_TRY(prometheus.Clock());
  const auto skew = std::chrono::abs(TimeOfDay() - theirs);
  const std::vector<RawSeries> kernels =
      UNIDLE_TRY(Recent(prometheus, "DCGM_FI_DEV_GPU_UTIL|DCGM_FI_PROF_GR_ENGINE_ACTIVE"));
  const std::vector<RawSeries> sms = UNIDLE_TRY(Recent(prometheus, "DCGM_FI_PROF_SM_ACTIVE"));
  checkup.push_back(skew <= kMostSkew ? Exam{"prometheus", Health::kOk, DisplayUrl(options.url) + " answers"}
                                      : Exam{"prometheus", Health::kBroken,
                                             "its clock is " + FormatDuration(skew) + " from this machine's",
                                             "reclaim will judge no job; have both use NTP: timedatectl set-ntp true"});
  if (kernels.empty()) {
    checkup.push_back({"gpu_metrics", Health::kMissing, "no GPU has reported in the last " + FormatDuration(kRecent),
                       "Without them, idle GPUs cannot be told from busy ones. Scrape dcgm-exporter on each node, or "
                       "this: unidle agent --listen 0.0.0.0:9410"});
    return {};
  }
  const std::size_t gpus = CountGpus(kernels);
  checkup.push_back(
      {"gpu_metrics", Health::kOk, fmt::format("kernel time comes from {} {}", gpus, gpus == 1 ? "GPU" : "GPUs")});
  const std::string found = fmt::format("SM activity comes from {} of {}", CountGpus(sms), gpus);
  checkup.push_back(
      CountGpus(sms) >= gpus
          ? Exam{"sm_metrics", Health::kOk, found}
          : Exam{"sm_metrics", Health::kMissing, found,
                 "To tell underfilled GPUs from working ones, add DCGM_FI_PROF_SM_ACTIVE to dcgm-exporter's counters"});
  return {};
}

}  // namespace

void ExaminePrometheus(const PrometheusOptions& options, Checkup& checkup) {
  if (const Status examined = Examine(options, checkup); !examined) {
    checkup.push_back({"prometheus", Health::kBroken, examined.error().message,
                       "Give the address at which its own web page opens: unidle doctor --prometheus URL"});
  }
}

}  // namespace unidle::doctor
