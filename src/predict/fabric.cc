#include <algorithm>
#include <cmath>

#include "predict/machine.h"

namespace unidle::predict {
namespace {

constexpr double kGigabit = 1e9 / 8;
constexpr double kStartSeconds = 8e-6;  // The smallest collective inside a node.

}  // namespace

double UsualNetworkBytesPerSecond(const GpuModel& gpu, int gpus_per_node) {
  if (gpu.linked_gpus < 8 || gpus_per_node < 4) {
    return 50 * kGigabit / gpus_per_node;
  }
  // As in the DGX of each generation.
  return (gpu.pcie_generation >= 5 ? 400 : (gpu.pcie_generation == 4 ? 200 : 50)) * kGigabit;
}

Fabric::Route Fabric::RouteOf(Group group) const {
  const GpuModel& gpu = *machine_.gpu;
  // A rack whose GPUs are all linked acts as one node.
  const double node = gpu.linked_gpus > 8 ? gpu.linked_gpus : machine_.gpus_per_node;
  const double span = static_cast<double>(group.size) * group.stride;
  Route route{.nodes = std::min<double>(group.size, std::ceil(span / node))};
  if (std::min(span, node) <= gpu.linked_gpus) {
    route.inner = gpu.link_gb_per_s * 1e9 * constants_.link;
  } else {
    // Past one pair, traffic crosses a switch or the processors twice.
    route.inner = 1 / Device(gpu, constants_).OverPcie(span > 2 ? 2 : 1) * constants_.link;
  }
  const double all_nodes = std::max(2.0, machine_.gpus / node);
  route.outer =
      machine_.network_bytes_per_s * constants_.network / (1 + constants_.congestion * std::log2(all_nodes / 2));
  return route;
}

// The members in one node use their adapters side by side, in as many rings.
double Fabric::RingSeconds(double bytes, Group group, const Route& route) {
  const double members = group.size / route.nodes;
  const double inner_s = members > 1 ? 1 / route.inner : 0;
  const double outer_s = route.nodes > 1 ? 1 / (members * route.outer) : 0;
  return bytes * (group.size - 1) / group.size * std::max(inner_s, outer_s);
}

double Fabric::AllGather(double bytes, Group group) const {
  if (group.size <= 1 || bytes <= 0) {
    return 0;
  }
  const Route route = RouteOf(group);
  return kStartSeconds + (route.nodes - 1) * constants_.hop_s + RingSeconds(bytes, group, route);
}

double Fabric::AllReduce(double bytes, Group group) const {
  if (group.size <= 1 || bytes <= 0) {
    return 0;
  }
  // Between nodes it goes up and down a tree.
  const Route route = RouteOf(group);
  return kStartSeconds + 2 * std::log2(route.nodes) * constants_.hop_s + 2 * RingSeconds(bytes, group, route);
}

double Fabric::AllToAll(double bytes, Group group) const {
  if (group.size <= 1) {
    return 0;
  }
  const Route route = RouteOf(group);
  const double near = bytes * (1 / route.nodes - 1.0 / group.size) / route.inner;
  const double far = route.nodes > 1 ? constants_.hop_s + bytes * (1 - 1 / route.nodes) / route.outer : 0;
  return kStartSeconds + std::max(near, far);
}

double Fabric::Send(double bytes, Group group) const {
  if (group.size <= 1) {
    return 0;
  }
  const Route route = RouteOf(group);
  return kStartSeconds + (route.nodes > 1 ? constants_.hop_s + bytes / route.outer : bytes / route.inner);
}

double Exposed(double seconds, double cover, const Constants& constants) {
  return seconds - std::min(seconds, cover) * (1 - constants.overlap_cost);
}

}  // namespace unidle::predict
