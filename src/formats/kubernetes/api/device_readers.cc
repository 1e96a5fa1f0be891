#include "base/escape.h"
#include "base/json_taming.h"
#include "base/text.h"
#include "formats/kubernetes/api/fields.h"
#include "formats/kubernetes/api/readers.h"

namespace unidle::kube {
namespace {

std::optional<std::int64_t> MilliIfGiven(Json quantity) {
  return quantity.present() ? std::optional(MilliOf(quantity)) : std::nullopt;
}

Amounts ReadMillis(Json object) {
  Amounts amounts;
  for (const auto& [name, value] : object.Members()) {
    amounts.emplace_back(name, MilliOf(value));
  }
  std::ranges::sort(amounts);
  return amounts;
}

// A selector that is not CEL is kept whole, so that it fails to parse and is named.
std::vector<std::string> ReadExpressions(Json selectors) {
  std::vector<std::string> expressions;
  for (const Json selector : selectors.Items()) {
    expressions.push_back(selector["cel"].present() ? selector["cel"]["expression"].Text() : selector.Source());
  }
  return expressions;
}

std::vector<std::string> ReadSources(Json array) {
  std::vector<std::string> sources;
  for (const Json item : array.Items()) {
    sources.push_back(item.Source());
  }
  return sources;
}

Attribute ReadAttribute(Json value) {
  if (value["bool"].present()) {
    return value["bool"].IsTrue();
  }
  if (value["int"].present()) {
    return ParseInteger(value["int"].Text()).value_or(0);
  }
  return value["version"].present() ? Attribute(Version{value["version"].Text()}) : Attribute(value["string"].Text());
}

Capacity ReadCapacity(Json capacity) {
  const Json policy = capacity["requestPolicy"];
  const Json range = policy["validRange"];
  Capacity read{.value = MilliOf(capacity["value"]),
                .usual = MilliIfGiven(policy["default"]),
                .least = MilliIfGiven(range["min"]),
                .most = MilliIfGiven(range["max"]),
                .step = MilliIfGiven(range["step"])};
  for (const Json value : policy["validValues"].Items()) {
    read.valid.push_back(MilliOf(value));
  }
  std::ranges::sort(read.valid);
  return read;
}

Device ReadDevice(Json device, std::string_view driver) {
  Device read{.name = device["name"].Text(),
              .taints = ReadTaints(device["taints"]),
              .shareable = device["allowMultipleAllocations"].IsTrue(),
              .unsupported = device["consumesCounters"].present() || device["bindingConditions"].present() ||
                             device["bindsToNode"].IsTrue()};
  for (const auto& [name, value] : device["attributes"].Members()) {
    read.attributes.emplace_back(Qualified(name, driver), ReadAttribute(value));
  }
  std::ranges::sort(read.attributes);
  auto capacities = device["capacity"].Members();
  std::ranges::sort(capacities, {}, [&](const auto& entry) { return Qualified(entry.first, driver); });
  for (const auto& [name, value] : capacities) {
    read.capacities.emplace_back(Qualified(name, driver), ReadCapacity(value));
    read.written_names.emplace_back(name);
  }
  return read;
}

void AddRequest(Json request, DeviceClaim& claim) {
  const Json exactly = request["exactly"];
  const std::string_view mode = exactly["allocationMode"].String();
  if (!exactly.present()) {
    claim.unsupported = "firstAvailable";
  } else if (exactly["adminAccess"].IsTrue()) {
    claim.unsupported = "adminAccess";
  } else if (!IsOneOf(mode, {"", "ExactCount", "All"})) {
    claim.unsupported = "the allocationMode " + Quoted(mode);
  }
  claim.requests.push_back({.name = request["name"].Text(),
                            .device_class = exactly["deviceClassName"].Text(),
                            .selectors = ReadExpressions(exactly["selectors"]),
                            .tolerations = ReadTolerations(exactly["tolerations"]),
                            .capacity = ReadMillis(exactly["capacity"]["requests"]),
                            .count = mode == "All" ? 0 : std::max(1, IntegerOf(exactly["count"], 1))});
}

Allocation ReadAllocation(Json allocation) {
  Allocation read{.nodes = ReadNodeSelector(allocation["nodeSelector"])};
  for (const Json result : allocation["devices"]["results"].Items()) {
    if (!result["adminAccess"].IsTrue()) {
      read.grants.push_back({result["request"].Text(), result["driver"].Text(), result["pool"].Text(),
                             result["device"].Text(), result["shareID"].present(),
                             ReadMillis(result["consumedCapacity"])});
    }
  }
  return read;
}

}  // namespace

Object ReadDeviceSlice(Json object) {
  const Json spec = object["spec"];
  DeviceSlice slice{ReadMeta(object),
                    spec["driver"].Text(),
                    spec["pool"]["name"].Text(),
                    ParseInteger(spec["pool"]["generation"].Text()).value_or(0),
                    IntegerOf(spec["pool"]["resourceSliceCount"], 1),
                    spec["nodeName"].Text(),
                    ReadNodeSelector(spec["nodeSelector"])};
  for (const Json device : spec["devices"].Items()) {
    slice.devices.push_back(ReadDevice(device, slice.driver));
    slice.devices.back().unsupported |= spec["perDeviceNodeSelection"].IsTrue();
  }
  return slice;
}

Object ReadDeviceClass(Json object) {
  return DeviceClass{ReadMeta(object), ReadExpressions(object["spec"]["selectors"]),
                     ReadSources(object["spec"]["config"])};
}

Object ReadDeviceClaim(Json object) {
  const Json devices = object["spec"]["devices"];
  const Json status = object["status"];
  DeviceClaim claim{ReadMeta(object), object["metadata"]["resourceVersion"].Text(),
                    object["metadata"]["finalizers"].Texts()};
  claim.configs = ReadSources(devices["config"]);
  for (const Json request : devices["requests"].Items()) {
    AddRequest(request, claim);
  }
  if (devices["constraints"].At(0).present()) {
    claim.unsupported = "constraints";
  }
  if (std::ranges::any_of(claim.configs, [](const std::string& config) { return config.contains(kTamedValue); })) {
    claim.unsupported = "a huge number, a broken string or deep nesting in the configuration";
  }
  if (status["allocation"].present()) {
    claim.allocation = ReadAllocation(status["allocation"]);
  }
  for (const Json consumer : status["reservedFor"].Items()) {
    claim.consumers.push_back({consumer["uid"].Text(), consumer.Source()});
  }
  return claim;
}

}  // namespace unidle::kube
