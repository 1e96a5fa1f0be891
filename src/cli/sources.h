#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "clients/prometheus.h"
#include "formats/records.h"

// The flags that say what to read and over which period, for every command that takes a cluster's history.
namespace unidle::cli {

struct SourceFlags {
  std::vector<std::string> paths;
  bool slurm = false;
  bool kubernetes = false;
  bool partial = false;
  std::string kubeconfig;
  std::string context;
  std::string prometheus;
  std::string prometheus_token_file;
  std::string prometheus_ca;
  std::string prometheus_selector;
  std::string step;
  std::string from;
  std::string to;
  std::string timezone;
  std::string columns;
  std::string header;
  std::string decimal;
  std::string interval;

  std::vector<Option> Options();
  [[nodiscard]] bool wants_kubernetes() const { return kubernetes || !kubeconfig.empty() || !context.empty(); }
  [[nodiscard]] bool is_live() const { return slurm || wants_kubernetes() || !prometheus.empty(); }
};

Result<PrometheusOptions> PrometheusOptionsFrom(const SourceFlags& flags);

struct Collected {
  Records records;
  Maybe<Time> from;
  Maybe<Time> to;
};

Result<Collected> Collect(const SourceFlags& flags);

}  // namespace unidle::cli
