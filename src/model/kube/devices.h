#pragma once

#include <variant>

#include "model/kube/pod.h"

// Dynamic resource allocation.
namespace unidle::kube {

struct Quantity {
  std::int64_t milli = 0;

  auto operator<=>(const Quantity&) const = default;
};

struct Version {
  std::string text;

  auto operator<=>(const Version&) const = default;
};

using Attribute = std::variant<bool, std::int64_t, std::string, Version, Quantity>;

// In thousandths.
struct Capacity {
  std::int64_t value = 0;
  // Its request policy.
  std::optional<std::int64_t> usual;
  std::vector<std::int64_t> valid;
  std::optional<std::int64_t> least;
  std::optional<std::int64_t> most;
  std::optional<std::int64_t> step;

  // What a request takes of it; nothing if the policy or its size rules that out.
  [[nodiscard]] std::optional<std::int64_t> Consumed(std::optional<std::int64_t> asked) const;
  bool operator==(const Capacity&) const = default;
};

// Names of attributes and capacities always have their domain, as in "gpu.nvidia.com/memory".
std::string Qualified(std::string_view name, std::string_view driver);

struct Device {
  std::string name;
  Named<Attribute> attributes;
  Named<Capacity> capacities;
  std::vector<std::string> written_names;  // Of the capacities, as the driver has them.
  std::vector<Taint> taints;
  bool shareable = false;
  bool unsupported = false;

  bool operator==(const Device&) const = default;
};

struct DeviceSlice : Meta {
  std::string driver;
  std::string pool;
  std::int64_t generation = 0;
  std::int64_t slices_in_pool = 1;
  std::string node;
  std::optional<NodeSelector> nodes;  // Where it names no node. With neither, all nodes reach it.
  std::vector<Device> devices;

  bool operator==(const DeviceSlice&) const = default;
};

struct DeviceClass : Meta {
  std::vector<std::string> selectors;  // CEL.
  std::vector<std::string> configs;    // JSON.

  bool operator==(const DeviceClass&) const = default;
};

struct DeviceRequest {
  std::string name;
  std::string device_class;
  std::vector<std::string> selectors;
  std::vector<Toleration> tolerations;
  Amounts capacity;  // In thousandths.
  int count = 1;     // 0 is all.

  auto operator<=>(const DeviceRequest&) const = default;
};

struct Grant {
  std::string request;
  std::string driver;
  std::string pool;
  std::string device;
  bool shared = false;
  Amounts consumed;  // In thousandths, where it is shared.

  bool operator==(const Grant&) const = default;
};

struct Allocation {
  std::vector<Grant> grants;  // Less those for an administrator's access, which take nothing.
  std::optional<NodeSelector> nodes;

  bool operator==(const Allocation&) const = default;
};

struct Consumer {
  std::string uid;
  std::string source;  // JSON.

  bool operator==(const Consumer&) const = default;
};

struct DeviceClaim : Meta {
  std::string version;
  std::vector<std::string> finalizers;
  std::vector<DeviceRequest> requests;
  std::vector<std::string> configs;  // JSON.
  std::string unsupported;
  std::optional<Allocation> allocation;
  std::vector<Consumer> consumers;

  [[nodiscard]] bool IsReservedFor(const Pod& pod) const {
    return std::ranges::count(consumers, pod.uid, &Consumer::uid) > 0;
  }
  bool operator==(const DeviceClaim&) const = default;
};

}  // namespace unidle::kube
