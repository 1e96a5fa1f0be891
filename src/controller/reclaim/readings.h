#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "clients/prometheus_samples.h"
#include "controller/reclaim/job.h"

// The telemetry that a verdict rests on, sorted by host and GPU.
namespace unidle::reclaim {

using Samples = std::vector<RawSeries::Sample>;

// The job that a series names, if any.
struct Holder {
  std::string slurm_job;
  std::string name_space;
  std::string pod;
  std::string uid;
  bool may_be_exporter = false;  // Prometheus can put the exporter's own pod in `pod`.

  [[nodiscard]] bool Is(const Part& part) const;
  [[nodiscard]] bool IsOtherThan(const Part& part) const;
  auto operator<=>(const Holder&) const = default;
};

// A card or a MIG instance, from all the series that show it.
struct Device {
  std::string card;
  std::string instance;
  std::string index;
  Samples percent;
  Samples video;  // Percent of the encoder or decoder, where above 0. This shows work, and never its absence.
  std::map<Holder, Samples> held;
};

struct Host {
  std::map<std::string, Device> devices;
  std::map<std::string, Samples> energy;  // By card, as dcgm-exporter counts it.
  // These are the agent's alone.
  std::map<std::string, Samples> unattributed;  // By card.
  std::map<std::string, Samples> read;          // By card: when it answered.
  Samples sampled;                              // The agent's clock at its latest sample.
};

struct CpuCounter {
  Holder holder;
  std::string host;       // Empty for cAdvisor's.
  std::string container;  // Empty for the whole job or pod.
  Samples seconds;
};

struct Readings {
  std::map<std::string, Host, std::less<>> hosts;
  std::vector<CpuCounter> cpu;
};

// Whether the host is the node by one of its names, with or without a domain.
bool IsHostOf(std::string_view host, const Seat& seat);
Readings SortReadings(const std::vector<RawSeries>& all);

// The activity of every GPU, which can show a job to be busy but never to be idle.
Result<Readings> FetchGlance(PrometheusSamples& prometheus, Duration length);
Result<Readings> FetchReadings(PrometheusSamples& prometheus, const Job& job, Duration length);

}  // namespace unidle::reclaim
