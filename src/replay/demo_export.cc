#include "replay/demo_export.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/file.h"
#include "base/gzip_writer.h"
#include "base/signals_blocked.h"
#include "base/text.h"
#include "model/history.h"

namespace unidle::demo {
namespace {

constexpr Duration kSampleEvery = std::chrono::minutes{2};
constexpr double kCardMib = 81'000;
constexpr std::array<std::string_view, 7> kMetrics = {"DEV_GPU_UTIL",     "PROF_SM_ACTIVE", "PROF_PIPE_TENSOR_ACTIVE",
                                                      "PROF_DRAM_ACTIVE", "DEV_FB_USED",    "DEV_FB_FREE",
                                                      "DEV_POWER_USAGE"};

std::int64_t Epoch(Time time) { return std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count(); }
std::string Stamp(Maybe<Time> time) { return time ? std::to_string(Epoch(*time)) : "Unknown"; }
const char* TypeOf(bool research) { return research ? "h100" : "a100"; }
const char* PartitionOf(bool research) { return research ? "research" : "general"; }
Span HeldBy(const Job& job, const Cluster& cluster) {
  return job.start ? Span{*job.start, job.end.value_or(cluster.period.to)} : kNever;
}

std::string Sacct(const Cluster& cluster) {
  constexpr std::array kAccounts = {"language", "vision", "speech", "robotics", "biology"};
  std::string text =
      "JobID|Cluster|User|Account|Partition|State|Reason|Submit|Eligible|Start|End|ElapsedRaw|TimelimitRaw|NodeList|"
      "ReqTRES|AllocTRES|JobName\n";
  for (const Job& job : cluster.jobs) {
    const int gpus = job.gpus * job.nodes;
    const auto tres = [&](bool typed) {
      const std::string type = typed ? fmt::format("gres/gpu:{}={},", TypeOf(job.research), gpus) : "";
      return fmt::format("cpu={},{}mem={}G,node={}", job.cpus * job.nodes,
                         gpus > 0 ? fmt::format("{}gres/gpu={},", type, gpus) : "", 8 * job.cpus * job.nodes,
                         job.nodes);
    };
    std::vector<std::string> hosts;
    hosts.reserve(job.hosts.size());
    for (const int node : job.hosts) {
      hosts.push_back(cluster.machines[static_cast<std::size_t>(node)].name);
    }
    text +=
        fmt::format("{}|{}|user{:02}|{}|{}|{}|None|{}|{}|{}|{}|{:.0f}|{:.0f}|{}|{}|{}|{}\n", job.id, kSyntheticCluster,
                    job.user, kAccounts[static_cast<std::size_t>(job.user) % kAccounts.size()],
                    PartitionOf(job.research), job.state, Epoch(job.submit), Epoch(job.submit), Stamp(job.start),
                    Stamp(job.end), Seconds(HeldBy(job, cluster).length()), Seconds(job.limit) / 60,
                    job.start ? Join(hosts, ",") : "None assigned", tres(false), job.start ? tres(true) : "", job.name);
  }
  return text;
}

std::string Nodes(const Cluster& cluster) {
  std::string text;
  for (const Machine& machine : cluster.machines) {
    text += fmt::format(
        "NodeName={0} Arch=x86_64 CoresPerSocket=32\n   CPUTot={1}\n   Gres=gpu:{2}:{3}(S:0-1)\n   RealMemory=1024000 "
        "Sockets=2\n"
        "   State=MIXED ThreadsPerCore=1\n   Partitions={4}\n   "
        "CfgTRES=cpu={1},mem=1000G,gres/gpu={3},gres/gpu:{2}={3}\n   Comment=synthetic\n\n",
        machine.name, kCpusPerNode, TypeOf(machine.research), machine.gpus, PartitionOf(machine.research));
  }
  return text;
}

std::string Events(const Cluster& cluster) {
  std::string text = "Cluster|NodeName|TimeStart|TimeEnd|State|Reason\n";
  for (const Fault& fault : cluster.faults) {
    text += fmt::format("{}|{}|{}|{}|DOWN|{}\n", kSyntheticCluster,
                        cluster.machines[static_cast<std::size_t>(fault.node)].name, Epoch(fault.span.from),
                        fault.span.to < cluster.period.to ? Stamp(fault.span.to) : "Unknown", fault.reason);
  }
  return text;
}

// One GPU's time under one job, or under none.
struct Stay {
  Span span;
  const Job* job = nullptr;
  std::size_t card = 0;
};

void AppendValues(const Stay& stay, std::size_t metric, double limit_w, std::string& text) {
  const Time first{(stay.span.from.time_since_epoch() + kSampleEvery - Duration{1}) / kSampleEvery * kSampleEvery};
  for (Time time = first; time < stay.span.to; time += kSampleEvery) {
    const Reading r =
        stay.job == nullptr ? Reading{.power = 0.12} : ReadingOf(*stay.job, stay.card, time - *stay.job->start);
    const double work = r.power > 0.2 ? r.sm : 0;
    const std::array values{
        100 * r.kernel,   r.sm, 0.55 * work, 0.5 * work, r.memory * kCardMib, (1 - r.memory) * kCardMib,
        r.power * limit_w};
    if (kMetrics[metric].starts_with("PROF")) {
      const auto hundredths = std::lround(values[metric] * 100);
      fmt::format_to(std::back_inserter(text), FMT_COMPILE("[{},\"0.{}{}\"],"), Epoch(time), hundredths / 10,
                     hundredths % 10);
    } else {
      fmt::format_to(std::back_inserter(text), FMT_COMPILE("[{},\"{}\"],"), Epoch(time), std::lround(values[metric]));
    }
  }
}

// As in Prometheus, a GPU has a series for each job that it ran, and one for all its time with none.
std::string SeriesOf(const Cluster& cluster, std::pair<int, int> gpu, std::vector<Stay> stays) {
  const Machine& machine = cluster.machines[static_cast<std::size_t>(gpu.first)];
  std::vector<Span> taken;
  taken.reserve(stays.size());
  for (const Stay& stay : stays) {
    taken.push_back(stay.span);
  }
  for (const Fault& fault : cluster.faults) {
    if (fault.node == gpu.first) {
      taken.push_back(fault.span);
    }
  }
  taken.push_back({cluster.period.to, kDistantFuture});
  std::ranges::sort(taken);
  const std::size_t held = stays.size();
  Time free_from = cluster.period.from;
  for (const Span span : taken) {
    stays.push_back({Span{std::exchange(free_from, std::max(free_from, span.to)), span.from}.Within(cluster.period)});
  }

  std::string text;
  for (std::size_t metric = 0; metric < kMetrics.size(); ++metric) {
    for (std::size_t i = 0; i <= held; ++i) {
      text += fmt::format(
          R"(,{{"metric":{{"__name__":"DCGM_FI_{}","Hostname":"{}","UUID":"GPU-5e7d0000-0000-4000-8000-{:08x}{:04x}","cluster":"{}","gpu":"{}",{}"modelName":"{}"}},"values":[)",
          kMetrics[metric], machine.name, gpu.first, gpu.second, kSyntheticCluster, gpu.second,
          i < held ? fmt::format(R"("hpc_job":"{}",)", stays[i].job->id) : "",
          machine.research ? "NVIDIA H100 80GB HBM3" : "NVIDIA A100-SXM4-80GB");
      for (std::size_t at = i; at < (i < held ? i + 1 : stays.size()); ++at) {
        AppendValues(stays[at], metric, machine.research ? 700 : 400, text);
      }
      if (text.back() == ',') {
        text.pop_back();
      }
      text += "]}\n";
    }
  }
  return text;
}

Status WriteTelemetry(const Cluster& cluster, const std::filesystem::path& path) {
  std::map<std::pair<int, int>, std::vector<Stay>> stays;
  for (std::size_t node = 0; node < cluster.machines.size(); ++node) {
    for (int index = 0; index < cluster.machines[node].gpus; ++index) {
      stays[{node, index}];
    }
  }
  for (const Job& job : cluster.jobs) {
    for (std::size_t card = 0; card < job.cards.size(); ++card) {
      stays[job.cards[card]].push_back({HeldBy(job, cluster).Within(cluster.period), &job, card});
    }
  }
  auto next = stays.begin();
  return WriteGzipFile(path, [&]() -> std::string {
    if (next == stays.end()) {
      return {};
    }
    std::string text = SeriesOf(cluster, next->first, next->second);
    if (next == stays.begin()) {
      text.replace(0, 1, R"({"status":"success","data":{"resultType":"matrix","result":[)");
    }
    return ++next == stays.end() ? text + "]}}\n" : text;
  });
}

std::string Readme(const Cluster& cluster, const Planted& planted) {
  std::string text = fmt::format(
      "# Synthetic data\n\n`unidle demo` made up this cluster. No real job, user or GPU is in it. Audit it again "
      "with:\n\n"
      "    unidle audit . --from {} --to {}\n\n| Planted | GPU-hours |\n| --- | ---: |\n",
      FormatIso(cluster.period.from), FormatIso(cluster.period.to));
  for (const auto& [id, gpu_hours] : planted) {
    text += fmt::format("| {} | {:.0f} |\n", id, gpu_hours);
  }
  return text;
}

// The part of a GPU's time that its planted waste stands for.
double LostShare(std::string_view waste, const Reading& reading) {
  if (waste == "suspected_hangs") {
    return 1;
  }
  if (waste == "oversized_gpu") {
    return 0.5;
  }
  return 1 - (waste == "low_utilization" ? reading.sm : reading.kernel);
}

}  // namespace

Planted MeasurePlanted(const Cluster& cluster) {
  constexpr Duration kStep = std::chrono::minutes{1};
  Planted planted;
  for (const Job& job : cluster.jobs) {
    const Span held = HeldBy(job, cluster).Within(cluster.period);
    const double gpu_hours = static_cast<double>(job.cards.size()) * Hours(held.length());
    planted["allocated"] += gpu_hours;
    if (job.state == "FAILED" || job.state == "NODE_FAIL") {
      planted["failed_runs"] += gpu_hours;
    }
    for (std::size_t card = 0; card < job.cards.size(); ++card) {
      for (Time time = held.from; time < held.to; time += kStep) {
        const std::string_view waste = PlantedWaste(job, card, time - *job.start);
        if (!waste.empty()) {
          planted[std::string(waste)] +=
              LostShare(waste, ReadingOf(job, card, time - *job.start)) * Hours(std::min(kStep, held.to - time));
        }
      }
    }
  }
  for (const Fault& fault : cluster.faults) {
    planted["down"] +=
        cluster.machines[static_cast<std::size_t>(fault.node)].gpus * Hours(fault.span.Within(cluster.period).length());
  }
  return planted;
}

Result<std::vector<std::string>> WriteExports(const Cluster& cluster, const Planted& planted,
                                              const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    return ExternalError(fmt::format("cannot make {}: {}", folder.string(), error.message()));
  }
  // Every name says "synthetic", so that no real export in the folder is overwritten.
  constexpr std::array kNames = {"synthetic-sacct.txt", "synthetic-nodes.txt", "synthetic-events.txt",
                                 "synthetic-dcgm.json.gz", "synthetic-README.md"};
  // All or none: one cluster's jobs beside another's telemetry would pass for a cluster.
  const TemporaryFolder draft = UNIDLE_TRY(TemporaryFolder::Create(folder / ".unidle-"));
  UNIDLE_TRY(WriteWholeFile(draft.path() / kNames[0], Sacct(cluster)));
  UNIDLE_TRY(WriteWholeFile(draft.path() / kNames[1], Nodes(cluster)));
  UNIDLE_TRY(WriteWholeFile(draft.path() / kNames[2], Events(cluster)));
  UNIDLE_TRY(WriteTelemetry(cluster, draft.path() / kNames[3]));
  UNIDLE_TRY(WriteWholeFile(draft.path() / kNames[4], Readme(cluster, planted)));
  const SignalsBlocked blocked;
  std::vector<std::string> files;
  for (const char* name : kNames) {
    std::filesystem::rename(draft.path() / name, files.emplace_back(folder / name), error);
    if (error) {
      return ExternalError(fmt::format("cannot write {}: {}", files.back(), error.message()));
    }
  }
  files.pop_back();  // The notes are no export.
  return files;
}

}  // namespace unidle::demo
