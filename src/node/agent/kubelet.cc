#include "node/agent/kubelet.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "node/agent/system_files.h"

namespace unidle::node::agent {
namespace {

std::optional<std::vector<Grant>> ReadGrants(const std::string& path) {
  const std::optional<std::string> text = ReadIfThere(path);
  if (!text) {
    return std::nullopt;
  }
  JsonParser parser;
  const Json data = parser.Parse(*text).value_or(Json())["Data"];
  if (!data.is_object()) {
    return std::nullopt;
  }
  std::vector<Grant> grants;
  for (const Json entry : data["PodDeviceEntries"].Items()) {
    if (!entry["ResourceName"].String().starts_with("nvidia.com/")) {
      continue;
    }
    // A list, or since Kubernetes 1.20 a list for each NUMA node.
    std::vector<Json> lists{entry["DeviceIDs"]};
    for (const auto& [numa_node, list] : entry["DeviceIDs"].Members()) {
      lists.push_back(list);
    }
    for (const Json list : lists) {
      for (const Json id : list.is_array() ? list.Items() : std::vector<Json>()) {
        grants.push_back({entry["PodUID"].Text(), entry["ContainerName"].Text(), id.Text()});
      }
    }
  }
  return grants;
}

}  // namespace

// NVIDIA's plugin names a device by UUID, with "::N" for a time slice. GKE's has "nvidia0", "nvidia0/gi3" and "/vgpuN".
// Other ids, such as HAMi's, do not say which card the pod really got.
bool Grant::IsOf(const DeviceSample& device) const {
  const std::string_view whole = device_id;
  const std::string_view id = whole.substr(0, std::min(whole.find("::"), whole.find("/vgpu")));
  const std::string file = device.minor ? fmt::format("nvidia{}", *device.minor) : "?";
  if (!device.instance) {
    return id == device.uuid.data() || id == file;
  }
  return id == fmt::format("{}/gi{}", file, *device.instance) ||
         id.starts_with(fmt::format("MIG-{}/{}/", device.uuid.data(), *device.instance)) ||
         (!id.empty() && std::ranges::any_of(device.mig_uuids, [&](const auto& uuid) { return id == uuid.data(); }));
}

Kubelet Kubelet::Read(const std::string& logs_folder, const std::string& kubelet_folder) {
  Kubelet kubelet;
  // NAMESPACE_POD_UID. No name in Kubernetes has an underscore.
  for (const std::string& folder : EntriesOf(logs_folder + "/pods")) {
    if (const auto parts = Split(folder, '_'); parts.size() == 3) {
      kubelet.pods[std::string(parts[2])] = {std::string(parts[0]), std::string(parts[1])};
    }
  }
  // POD_NAMESPACE_CONTAINER-ID.log
  for (const std::string& link : EntriesOf(logs_folder + "/containers")) {
    const auto parts = Split(link, '_');
    const std::size_t dash = parts.size() == 3 ? parts[2].rfind('-') : std::string_view::npos;
    if (dash != std::string_view::npos) {
      kubelet.containers[std::string(Cut(parts[2].substr(dash + 1), '.').first)] = parts[2].substr(0, dash);
    }
  }
  kubelet.grants = ReadGrants(kubelet_folder + "/device-plugins/kubelet_internal_checkpoint");
  return kubelet;
}

}  // namespace unidle::node::agent
