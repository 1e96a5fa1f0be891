#include "controller/kubernetes_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/escape.h"
#include "base/text.h"
#include "model/offer.h"

namespace unidle::controller {
namespace {

using Object = nlohmann::ordered_json;
using PodGroup = KubernetesOptions::PodGroup;

// As GPU Feature Discovery labels nodes, where that is not "NVIDIA-" and the table's name.
constexpr auto kProducts = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"H100 SXM", "NVIDIA-H100-80GB-HBM3"},
    {"H200 SXM", "NVIDIA-H200"},
    {"GH200", "NVIDIA-GH200-480GB"},
    {"A100 SXM 40GB", "NVIDIA-A100-SXM4-40GB"},
    {"A100 SXM 80GB", "NVIDIA-A100-SXM4-80GB"},
    {"A100 PCIe 40GB", "NVIDIA-A100-PCIE-40GB"},
    {"A100 PCIe 80GB", "NVIDIA-A100-80GB-PCIe"},
    {"V100 SXM 16GB", "Tesla-V100-SXM2-16GB"},
    {"V100 SXM 32GB", "Tesla-V100-SXM2-32GB"},
    {"V100 PCIe 16GB", "Tesla-V100-PCIE-16GB"},
    {"V100 PCIe 32GB", "Tesla-V100-PCIE-32GB"},
    {"T4", "Tesla-T4"},
    {"RTX 6000 Ada", "NVIDIA-RTX-6000-Ada-Generation"},
    {"RTX PRO 6000", "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition"},
    {"MI300X", "AMD_Instinct_MI300X_OAM"},
    {"MI325X", "AMD_Instinct_MI325_OAM"},
});

void AppendYaml(const Object& value, const std::string& indent, bool continues_line, std::string& out) {
  for (const auto& [key, item] : value.items()) {
    out += std::exchange(continues_line, false) ? "" : indent;
    const bool is_plain = std::ranges::all_of(key, IsLetter);
    out += value.is_array() ? "-" : (is_plain ? key : ForYaml(key)) + ":";
    if (item.is_structured() && !item.empty()) {
      out += value.is_array() ? " " : "\n";
      AppendYaml(item, indent + "  ", value.is_array(), out);
    } else {
      out += " " + (item.is_string() ? ForYaml(item.get<std::string>()) : item.dump()) + "\n";
    }
  }
}

Manifest ManifestOf(const std::string& version, const char* kind, const Object& metadata, const Object& spec) {
  const Object object = {{"apiVersion", version}, {"kind", kind}, {"metadata", metadata}, {"spec", spec}};
  Manifest manifest{(version == "v1" ? "/api/" : "/apis/") + version, Lower(kind) + "s", object.dump()};
  AppendYaml(object, "", false, manifest.yaml);
  return manifest;
}

Object Environment(const Submission& submission) {
  const Choice& choice = submission.choice;
  Object variables = Object::array();
  const auto set = [&](const std::string& name, const std::string& value) {
    variables.push_back({{"name", name}, {"value", value}});
  };
  for (const auto& [name, value] : choice.environment) {
    // The kubelet expands $(NAME) in a command and in variables, and reads $$ as $.
    set(name, DoubleDollars(value));
  }
  if (choice.nodes == 1) {
    return variables;
  }
  set("NNODES", std::to_string(choice.nodes));
  set("GPUS_PER_NODE", std::to_string(choice.gpus_per_node));
  for (const std::string prefix : {"", "PET_"}) {
    set(prefix + "MASTER_ADDR", fmt::format("{0}-0.{0}", submission.name));
    set(prefix + "MASTER_PORT", "29500");
    const Object index = {{"fieldPath", "metadata.annotations['batch.kubernetes.io/job-completion-index']"}};
    variables.push_back({{"name", prefix + "NODE_RANK"}, {"valueFrom", {{"fieldRef", index}}}});
  }
  return variables;
}

bool IsRestarted(const Submission& submission) {
  return submission.checkpointing.is_on() && !submission.checkpointing.is_warm();
}

// A pod that was saved or taken away is replaced, and is no failure. The peers that it leaves do fail.
Object Restarts(int nodes) {
  constexpr int kRoundsOfFailedPeers = 6;
  const Object saved = {{"containerName", "main"}, {"operator", "In"}, {"values", {kStoppedPartWay}}};
  const Object disrupted = {{"type", "DisruptionTarget"}, {"status", "True"}};
  const Object rules = Object::array({{{"action", "Ignore"}, {"onExitCodes", saved}},
                                      {{"action", "Ignore"}, {"onPodConditions", Object::array({disrupted})}}});
  return {{"backoffLimit", kRoundsOfFailedPeers * (nodes - 1)}, {"podFailurePolicy", {{"rules", rules}}}};
}

Status CheckImagesOutlastPod(const Submission& submission) {
  const std::filesystem::path folder =
      (std::filesystem::path(submission.workdir) / submission.checkpointing.folder).lexically_normal();
  const auto holds_it = [&](const Mount& mount) {
    const std::filesystem::path inside =
        folder.lexically_relative(std::filesystem::path(mount.target).lexically_normal());
    return !mount.read_only && !inside.empty() && *inside.begin() != "..";
  };
  if (submission.checkpointing.criu && std::ranges::none_of(submission.mounts, holds_it)) {
    return InputError("--checkpoint-dir would be lost with its pod; put it under a --mount that can be written");
  }
  return {};
}

Object PodSpec(const Submission& submission, const KubernetesOptions& options, std::vector<std::string> command) {
  const Choice& choice = submission.choice;
  const char* resource = submission.IsAmd() ? "amd.com/gpu" : "nvidia.com/gpu";
  const std::string memory = fmt::format("{}Mi", submission.HostMebibytes());
  command.insert(command.begin(), submission.wrapper.begin(), submission.wrapper.end());
  std::ranges::transform(command, command.begin(), DoubleDollars);
  Object container = {{"name", "main"},
                      {"image", submission.image},
                      {"command", command},
                      {"env", Environment(submission)},
                      {"resources",
                       {{"requests", {{"cpu", choice.cpus_per_node}, {"memory", memory}}},
                        {"limits", {{"memory", memory}, {resource, choice.gpus_per_node}}}}}};
  if (!submission.workdir.empty()) {
    container["workingDir"] = submission.workdir;
  }
  // Not a privileged container, which would see every GPU of its node.
  if (submission.checkpointing.criu) {
    container["securityContext"] = {
        {"runAsUser", 0},
        {"capabilities",
         {{"add", {"CHECKPOINT_RESTORE", "NET_ADMIN", "SYS_ADMIN", "SYS_PTRACE", "SYS_RESOURCE", "SYS_TIME"}}}},
        {"seccompProfile", {{"type", "Unconfined"}}},
        {"appArmorProfile", {{"type", "Unconfined"}}}};
  }
  // Data loaders and NCCL need more shared memory than a container's 64 MB.
  Object volumes = Object::array({{{"name", "shm"}, {"emptyDir", {{"medium", "Memory"}}}}});
  container["volumeMounts"].push_back({{"name", "shm"}, {"mountPath", "/dev/shm"}});
  for (const Mount& mount : submission.mounts) {
    const std::string name = fmt::format("mount-{}", volumes.size());
    volumes.push_back(mount.source.starts_with('/')
                          ? Object{{"name", name}, {"hostPath", {{"path", mount.source}}}}
                          : Object{{"name", name}, {"persistentVolumeClaim", {{"claimName", mount.source}}}});
    container["volumeMounts"].push_back({{"name", name}, {"mountPath", mount.target}, {"readOnly", mount.read_only}});
  }
  Object spec = {{"restartPolicy", "Never"}};
  if (IsRestarted(submission)) {
    spec["terminationGracePeriodSeconds"] =
        std::chrono::ceil<std::chrono::seconds>(submission.checkpointing.Lead(Duration::max())).count();
  }
  // On the Job, the limit would count the time in the queue too.
  if (submission.minutes) {
    spec["activeDeadlineSeconds"] = std::int64_t{*submission.minutes} * 60;
  }
  const std::string scheduler =
      options.scheduler.empty() && options.pod_group == PodGroup::kVolcano ? "volcano" : options.scheduler;
  for (const auto& [key, value] :
       {std::pair("schedulerName", scheduler), std::pair("serviceAccountName", submission.account),
        std::pair("subdomain", choice.nodes > 1 ? submission.name : "")}) {
    if (!value.empty()) {
      spec[key] = value;
    }
  }
  if (const auto [label, value] = GpuSelector(submission, options); !value.empty()) {
    spec["nodeSelector"] = {{label, value}};
  }
  spec["tolerations"].push_back({{"key", resource}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
  spec["containers"].push_back(container);
  spec["volumes"] = volumes;
  return spec;
}

Object PodMetadata(const Submission& submission, const KubernetesOptions& options) {
  Object metadata = {{"labels", {{"app.kubernetes.io/name", submission.name}}}};
  if (!options.queue.empty()) {
    metadata["labels"]["kai.scheduler/queue"] = options.queue;
  }
  if (submission.choice.nodes == 1) {
    return metadata;
  }
  if (options.pod_group == PodGroup::kVolcano) {
    metadata["annotations"]["scheduling.k8s.io/group-name"] = submission.name;
  } else if (options.pod_group == PodGroup::kCoscheduling) {
    metadata["labels"]["scheduling.x-k8s.io/pod-group"] = submission.name;
  } else {
    metadata["labels"]["pod-group.scheduling.sigs.k8s.io/name"] = submission.name;
    metadata["labels"]["pod-group.scheduling.sigs.k8s.io/min-available"] = std::to_string(submission.choice.nodes);
  }
  return metadata;
}

}  // namespace

std::pair<std::string, std::string> GpuSelector(const Submission& submission, const KubernetesOptions& options) {
  const Choice& choice = submission.choice;
  std::string value =
      submission.gpu_type.empty() && choice.provider == kOwnCluster ? choice.gpu_name : submission.gpu_type;
  if (value.empty()) {
    const auto* known = std::ranges::find(kProducts, choice.gpu, &decltype(kProducts)::value_type::first);
    const bool is_geforce = choice.gpu.starts_with("RTX ") && choice.gpu.size() > 4 && IsDigit(choice.gpu[4]);
    value = known != kProducts.end() ? known->second : (is_geforce ? "NVIDIA-GeForce-" : "NVIDIA-") + choice.gpu;
    std::ranges::replace(value, ' ', '-');
  }
  // Google's names are the only ones in lower case.
  const char* usual = submission.IsAmd() ? "amd.com/gpu.product-name"
                                         : (value.starts_with("nvidia-") ? "cloud.google.com/gke-accelerator"
                                                                         : "nvidia.com/gpu.product");
  return {options.gpu_label.empty() ? usual : options.gpu_label, value == "any" ? "" : value};
}

Result<std::vector<Manifest>> Manifests(const Submission& submission, const KubernetesOptions& options) try {
  if (submission.image.empty()) {
    return InputError("Kubernetes needs --image");
  }
  for (const Mount& mount : submission.mounts) {
    if (!mount.source.starts_with('/') && (mount.source.contains('/') || mount.source.starts_with('.'))) {
      return InputError("--mount " + Quoted(mount.source) +
                        " is neither a path on the node nor the name of a volume claim");
    }
  }
  const int nodes = submission.choice.nodes;
  Object metadata = {{"name", submission.name}};
  if (!options.name_space.empty()) {
    metadata["namespace"] = options.name_space;
  }
  metadata["labels"] = {{"app.kubernetes.io/name", submission.name}, {"app.kubernetes.io/managed-by", "unidle"}};
  Object job = {{"backoffLimit", 0}};
  UNIDLE_TRY(CheckImagesOutlastPod(submission));
  if (IsRestarted(submission)) {
    job.update(Restarts(nodes));
  }
  if (nodes > 1) {
    job.update({{"completionMode", "Indexed"}, {"completions", nodes}, {"parallelism", nodes}});
  }
  const std::vector<std::string> command = UNIDLE_TRY(NodeCommand(submission));
  job["template"] = {{"metadata", PodMetadata(submission, options)}, {"spec", PodSpec(submission, options, command)}};
  Object job_metadata = metadata;
  if (!options.queue.empty()) {
    job_metadata["labels"]["kueue.x-k8s.io/queue-name"] = options.queue;
  }
  std::vector manifests{ManifestOf("batch/v1", "Job", job_metadata, job)};
  if (nodes > 1) {
    manifests.push_back(ManifestOf(
        "v1", "Service", metadata,
        {{"clusterIP", "None"}, {"publishNotReadyAddresses", true}, {"selector", {{"job-name", submission.name}}}}));
  }
  if (nodes > 1 && options.pod_group != PodGroup::kNone) {
    Object group = {{"minMember", nodes}};
    if (options.pod_group == PodGroup::kVolcano && !options.queue.empty()) {
      group["queue"] = options.queue;
    }
    manifests.push_back(ManifestOf(
        options.pod_group == PodGroup::kVolcano ? "scheduling.volcano.sh/v1beta1" : "scheduling.x-k8s.io/v1alpha1",
        "PodGroup", metadata, group));
  }
  return manifests;
} catch (const nlohmann::json::type_error&) {
  return InputError("Kubernetes takes only UTF-8, and an argument is something else");
}

}  // namespace unidle::controller
