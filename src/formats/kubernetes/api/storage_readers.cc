#include "base/text.h"
#include "formats/kubernetes/api/fields.h"
#include "formats/kubernetes/api/readers.h"

namespace unidle::kube {
namespace {

VolumeTraits ReadTraits(Json spec, const Meta& meta, Json size) {
  const std::string_view old_class = ValueOf(meta.annotations, "volume.beta.kubernetes.io/storage-class");
  VolumeTraits traits{std::string(old_class.empty() ? spec["storageClassName"].String() : old_class),
                      spec["volumeAttributesClassName"].Text(), WholeOf(size), spec["accessModes"].Texts(),
                      spec["volumeMode"].String() == "Block"};
  std::ranges::sort(traits.access_modes);
  return traits;
}

// A volume's own zone label, whose values are joined by "__", binds it where the nodes have such labels at all.
std::optional<NodeSelector> ZoneRule(const std::string& key, std::string_view zones) {
  constexpr std::string_view kOld = "failure-domain.beta.kubernetes.io/";
  constexpr std::string_view kNew = "topology.kubernetes.io/";
  const std::string level(Cut(key, '/').second);
  if ((!key.starts_with(kOld) && !key.starts_with(kNew)) || !IsOneOf(level, {"zone", "region"})) {
    return std::nullopt;
  }
  std::vector<std::string> values;
  for (std::size_t end = 0; end != std::string_view::npos; zones.remove_prefix(std::min(zones.size(), end + 2))) {
    end = zones.find("__");
    values.emplace_back(zones.substr(0, end));
  }
  Selector unlabelled;
  for (const std::string_view prefix : {kOld, kNew}) {
    for (const char* name : {"zone", "region"}) {
      unlabelled.all.push_back({std::string(prefix) + name, Operator::kDoesNotExist});
    }
  }
  return NodeSelector{{Selector{{{key, Operator::kIn, values}}},
                       Selector{{{key, Operator::kDoesNotExist}, {std::string(kNew) + level, Operator::kIn, values}}},
                       unlabelled}};
}

}  // namespace

Object ReadVolumeClaim(Json object) {
  const Json spec = object["spec"];
  VolumeClaim claim{ReadMeta(object), object["metadata"]["resourceVersion"].Text()};
  claim.traits = ReadTraits(spec, claim, spec["resources"]["requests"]["storage"]);
  claim.volumes = spec["selector"].present() ? ReadSelector(spec["selector"]) : Selector();
  claim.volume = spec["volumeName"].Text();
  claim.lost = object["status"]["phase"].String() == "Lost";
  return claim;
}

Object ReadVolume(Json object) {
  const Json spec = object["spec"];
  Volume volume{ReadMeta(object), object["metadata"]["resourceVersion"].Text()};
  volume.traits = ReadTraits(spec, volume, spec["capacity"]["storage"]);
  if (auto nodes = ReadNodeSelector(spec["nodeAffinity"]["required"])) {
    volume.nodes.push_back(std::move(*nodes));
  }
  for (const auto& [key, value] : volume.labels) {
    if (auto rule = ZoneRule(key, value)) {
      volume.nodes.push_back(std::move(*rule));
    }
  }
  volume.driver = spec["csi"]["driver"].Text();
  if (const Json claim = spec["claimRef"]; claim.present()) {
    volume.claim = claim["namespace"].Text() + "/" + claim["name"].Text();
    volume.claim_uid = claim["uid"].Text();
  }
  volume.available = object["status"]["phase"].String() == "Available" && volume.claim.empty() && !volume.deleted;
  return volume;
}

Object ReadStorageClass(Json object) {
  StorageClass read{ReadMeta(object), object["provisioner"].Text(),
                    object["volumeBindingMode"].String() == "WaitForFirstConsumer"};
  if (read.provisioner == "kubernetes.io/no-provisioner") {
    read.provisioner.clear();
  }
  NodeSelector allowed;
  for (const Json topology : object["allowedTopologies"].Items()) {
    Selector& term = allowed.any.emplace_back();
    for (const Json rule : topology["matchLabelExpressions"].Items()) {
      term.all.push_back({rule["key"].Text(), Operator::kIn, rule["values"].Texts()});
    }
    term.nothing = term.all.empty();
  }
  if (!allowed.any.empty()) {
    read.nodes = std::move(allowed);
  }
  return read;
}

Object ReadVolumeLimits(Json object) {
  VolumeLimits limits{ReadMeta(object)};
  for (const Json driver : object["spec"]["drivers"].Items()) {
    if (const Json count = driver["allocatable"]["count"]; count.present()) {
      limits.by_driver.emplace_back(driver["name"].Text(), IntegerOf(count));
    }
  }
  std::ranges::sort(limits.by_driver);
  return limits;
}

}  // namespace unidle::kube
