#include "controller/reclaim/readings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <set>

#include "base/escape.h"
#include "base/text.h"

namespace unidle::reclaim {
namespace {

constexpr std::string_view kUtilization = "DCGM_FI_DEV_GPU_UTIL";
constexpr std::string_view kEngine = "DCGM_FI_PROF_GR_ENGINE_ACTIVE";
constexpr std::string_view kEncoder = "DCGM_FI_DEV_ENC_UTIL";
constexpr std::string_view kDecoder = "DCGM_FI_DEV_DEC_UTIL";
constexpr std::string_view kEnergy = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION";
constexpr std::string_view kInfo = "unidle_agent_gpu_info";
constexpr std::string_view kUnattributed = "unidle_agent_unattributed_processes";
constexpr std::string_view kSampled = "unidle_agent_last_sample_timestamp_seconds";
constexpr std::string_view kJobCpu = "unidle_agent_job_cpu_seconds_total";
constexpr std::string_view kContainerCpu = "container_cpu_usage_seconds_total";
constexpr double kLeastBlank = 2147483632;  // DCGM's "no value".
constexpr double kLeastLongBlank = 9e18;
constexpr std::int64_t kNamesInAQuery = 24;                     // So that the address stays within what proxies take.
constexpr Duration kHostTimeInAQuery = std::chrono::hours{48};  // And the answer within what a server gives.

std::string FirstLabel(const RawSeries& series, Words names) {
  for (const std::string_view name : names) {
    if (!series.Label(name).empty()) {
      return std::string(series.Label(name));
    }
  }
  return {};
}

Holder HolderOf(const RawSeries& series) {
  Holder holder{.slurm_job = FirstLabel(series, {"hpc_job"}),
                .name_space = FirstLabel(series, {"exported_namespace", "namespace", "pod_namespace"}),
                .pod = FirstLabel(series, {"exported_pod", "pod", "pod_name"}),
                .uid = FirstLabel(series, {"exported_pod_uid", "pod_uid"})};
  holder.may_be_exporter = holder.uid.empty() && series.Label("exported_pod").empty();
  return holder;
}

void Append(const Samples& more, Samples& all) {
  const auto old = std::ssize(all);
  all.insert(all.end(), more.begin(), more.end());
  std::ranges::inplace_merge(all, all.begin() + old, {}, &RawSeries::Sample::time);
}

Samples Between(Samples samples, double low, double high) {
  std::erase_if(samples, [&](const auto& each) { return each.value <= low || each.value >= high; });
  return samples;
}

void AddActivity(const RawSeries& series, const std::string& card, Host& host) {
  const std::string instance = FirstLabel(series, {"GPU_I_ID"});
  Device& device = host.devices[instance.empty() ? card : card + "/" + instance];
  device.card = card;
  device.instance = instance;
  device.index = series.Label("gpu");
  if (IsOneOf(series.Label("__name__"), {kEncoder, kDecoder})) {
    Append(Between(series.samples, 0, kLeastBlank), device.video);
    return;
  }
  const bool is_engine = series.Label("__name__") == kEngine;
  Samples percent;
  for (const auto& [time, value] : series.samples) {
    // A MIG instance has no utilization, though some exporters give it 0.
    if (value >= 0 && value < kLeastBlank && (is_engine || instance.empty() || value > 0)) {
      percent.push_back({time, is_engine ? value * 100 : value});
    }
  }
  Append(percent, device.percent);
  Append(series.samples, device.held[HolderOf(series)]);
}

std::string Literal(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    pattern += std::string_view(R"(\.+*?()|[]{}^$)").contains(c) ? std::string{'\\', c} : std::string{c};
  }
  return pattern;
}

Status FetchFor(PrometheusSamples& prometheus, const std::string& matchers, Words labels,
                const std::set<std::string>& patterns, Duration length, std::vector<RawSeries>& into) {
  const auto most = std::clamp<std::int64_t>(kHostTimeInAQuery / length, 1, kNamesInAQuery);
  for (auto next = patterns.begin(); next != patterns.end();) {
    std::vector<std::string> some;
    for (; next != patterns.end() && std::ssize(some) < most; ++next) {
      some.push_back(*next);
    }
    std::string absent;
    for (const std::string_view label : labels) {
      UNIDLE_TRY(prometheus.Fetch(fmt::format("{},{}{}=~{}", matchers, absent, label, ForJson(Join(some, "|"))), length,
                                  into));
      absent += fmt::format(R"({}="",)", label);
    }
  }
  return {};
}

}  // namespace

bool Holder::Is(const Part& part) const {
  if (part.name_space.empty()) {
    return slurm_job == part.label;
  }
  return name_space == part.name_space && pod == part.label && (uid.empty() || uid == part.instance);
}

bool Holder::IsOtherThan(const Part& part) const {
  if (part.name_space.empty()) {
    return !slurm_job.empty() && slurm_job != part.label;
  }
  // A namesake with another UID may be a mistake of the exporter's.
  return !pod.empty() && !may_be_exporter && (pod != part.label || name_space != part.name_space);
}

bool IsHostOf(std::string_view host, const Seat& seat) {
  return std::ranges::any_of(seat.names, [&](std::string_view name) {
    return host == name || Cut(host, '.').first == name || host == Cut(name, '.').first;
  });
}

Readings SortReadings(const std::vector<RawSeries>& all) {
  Readings readings;
  for (const RawSeries& series : all) {
    const std::string_view metric = series.Label("__name__");
    const std::string host = FirstLabel(series, {"Hostname", "hostname"});
    const std::string card = FirstLabel(series, {"UUID", "gpu"});
    if (metric == kContainerCpu) {
      // The sandbox has no container's name either, but unlike the pod as a whole it has an image.
      const bool is_sandbox = series.Label("container").empty() && !FirstLabel(series, {"image", "name"}).empty();
      readings.cpu.push_back(
          {HolderOf(series), "", is_sandbox ? "POD" : FirstLabel(series, {"container"}), series.samples});
    } else if (host.empty()) {
      continue;
    } else if (metric == kJobCpu) {
      readings.cpu.push_back({HolderOf(series), host, "", series.samples});
    } else if (metric == kSampled) {
      Append(series.samples, readings.hosts[host].sampled);
    } else if (metric == kInfo) {
      Append(series.samples, readings.hosts[host].read[card]);
    } else if (metric == kUnattributed) {
      Append(series.samples, readings.hosts[host].unattributed[card]);
    } else if (metric == kEnergy && series.Label("collector") != "unidle") {
      Append(Between(series.samples, 0, kLeastLongBlank), readings.hosts[host].energy[card]);
    } else if (IsOneOf(metric, {kUtilization, kEngine, kEncoder, kDecoder})) {
      AddActivity(series, card, readings.hosts[host]);
    }
  }
  return readings;
}

Result<Readings> FetchGlance(PrometheusSamples& prometheus, Duration length) {
  std::vector<RawSeries> all;
  UNIDLE_TRY(prometheus.Fetch(fmt::format(R"(__name__=~"{}|{}")", kUtilization, kEngine), length, all));
  return SortReadings(all);
}

Result<Readings> FetchReadings(PrometheusSamples& prometheus, const Job& job, Duration length) {
  std::set<std::string> hosts;
  std::set<std::string> pods;
  for (const Part& part : job.parts) {
    for (const Seat& seat : part.seats) {
      for (const std::string& name : seat.names) {
        hosts.insert(Literal(name) + (name.contains('.') ? "|" + Literal(Cut(name, '.').first) : R"((\..*)?)"));
      }
    }
    if (!part.name_space.empty()) {
      pods.insert(Literal(part.label));
    }
  }
  std::vector<RawSeries> all;
  const std::string by_host = fmt::format(R"(__name__=~"{}|{}|{}|{}|{}|{}|{}|{}|{}")", kUtilization, kEngine, kEncoder,
                                          kDecoder, kEnergy, kInfo, kUnattributed, kSampled, kJobCpu);
  UNIDLE_TRY(FetchFor(prometheus, by_host, {"Hostname", "hostname"}, hosts, length, all));
  UNIDLE_TRY(
      FetchFor(prometheus, fmt::format(R"(__name__="{}")", kContainerCpu), {"exported_pod", "pod"}, pods, length, all));
  return SortReadings(all);
}

}  // namespace unidle::reclaim
