#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "clients/kube_api.h"
#include "controller/reclaim/job.h"

// A Kubernetes cluster's pods, as reclaim sees them.
namespace unidle::reclaim {

struct KubeNode {
  std::vector<std::string> names;
  std::map<std::string, std::string, std::less<>> labels;
  int cards = 0;
  double device_share = 1;
  double instance_share = 1;
};
using KubeNodes = std::map<std::string, KubeNode>;

// A short name for the text, which is the same in every version.
std::string Digest(std::string_view text);

Result<KubeNodes> ListKubeNodes(KubeApi& api);
// With `only`, other jobs may be left out. Adds the names of dcgm-exporter's pods to their nodes.
Result<Listing> ListKubeJobs(KubeApi& api, KubeNodes& nodes, const Job* only);

}  // namespace unidle::reclaim
