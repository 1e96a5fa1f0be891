#pragma once

#include <string>
#include <vector>

#include "clients/kubeconfig.h"
#include "controller/submission.h"
#include "model/notes.h"

namespace unidle::controller {

struct KubernetesOptions {
  enum class PodGroup : std::uint8_t { kNone, kCoscheduling, kVolcano };

  std::string name_space;
  std::string scheduler;
  std::string queue;
  std::string gpu_label;  // The node label that names the GPU model.
  PodGroup pod_group = PodGroup::kNone;
};

struct Manifest {
  std::string group;  // Its part of the API's path, such as "/apis/batch/v1".
  std::string plural;
  std::string json;
  std::string yaml;
};

// The Job first, and for several nodes what its pods need to find each other and to start together.
Result<std::vector<Manifest>> Manifests(const Submission& submission, const KubernetesOptions& options);

// Creates all of them or none. The Job owns the others, so that deleting it removes them. Returns its namespace.
Result<std::string> SubmitToKubernetes(const Submission& submission, KubernetesOptions options,
                                       const KubeConnection& connection, Notes& notes);

// The label and the value that pick nodes with the plan's GPU. The value is empty for any GPU.
std::pair<std::string, std::string> GpuSelector(const Submission& submission, const KubernetesOptions& options);

}  // namespace unidle::controller
