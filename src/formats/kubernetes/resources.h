#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "model/cluster.h"
#include "model/run.h"

// What Kubernetes resources, labels and annotations mean in physical GPUs. Serves both API objects and
// kube-state-metrics, which writes "nvidia.com/gpu" as "nvidia_com_gpu"; so every key here is in that form.
namespace unidle::kubernetes {

using Amounts = std::map<std::string, double, std::less<>>;
using Tags = std::map<std::string, std::string, std::less<>>;  // Labels and annotations together.

std::string MetricKey(std::string_view name);
// "500m", "16Gi", "1e3" or "1k".
std::optional<double> ParseQuantity(std::string_view text);

Node MakeNode(std::string_view name, const Amounts& capacity, const Amounts& allocatable, const Tags& tags,
              Names& names);

struct PodFacts {
  std::string space;  // The namespace.
  std::string name;
  std::string node;
  std::string owner_kind;
  Amounts requests;
  Tags tags;
};

// Everything but the run's times and outcome.
Run MakeRun(const PodFacts& pod, Names& names);

}  // namespace unidle::kubernetes
