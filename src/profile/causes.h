#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/enum_array.h"

namespace unidle::profile {

// Every instant of a rank's span has exactly one cause. Where several kinds of GPU work overlap, the first listed wins.
enum class Cause : std::uint8_t {
  kCompute,
  kTransfer,
  kPeerWait,
  kUnsplit,
  kHostCopy,
  kDeviceCopy,
  // From here on the GPU is idle.
  kDataLoader,
  kCheckpoint,
  kSynchronization,
  kAllocator,
  kCopyCall,
  kCollectiveCall,
  kCpuOperator,
  kLaunch,
  kHostCode,
  kWarmUp,
  kQueued,
  kHeldUp,
  kProfiler,
  kOutsideSteps,
  kUnknown,
};

struct CauseName {
  std::string_view key;
  std::string_view label;
  std::string_view meaning;
};

inline constexpr auto kCauses = std::to_array<CauseName>({
    {"compute", "compute", "kernels running"},
    {"communication_transfer", "transfer", "collectives moving data"},
    {"communication_wait", "peer wait", "collectives waiting for a rank"},
    {"communication_unsplit", "collectives", "moving data or waiting"},
    {"copy_host_device", "host copies", "to and from the GPU"},
    {"copy_on_device", "device copies", "copies and memsets on the GPU"},
    {"data_loader", "data loader", "idle: waiting for a batch"},
    {"checkpoint", "checkpoint", "idle: saving"},
    {"synchronization", "host sync", "idle: the host waited for it"},
    {"allocator", "allocator", "idle: cudaMalloc or cudaFree"},
    {"copy_blocking", "blocking copy", "idle: a copy held the host up"},
    {"communication_host", "host collectives", "idle: collectives on the CPU"},
    {"cpu_operator", "CPU operators", "idle: tensor work on the CPU"},
    {"launch", "launching", "idle: the host is issuing work"},
    {"host_code", "host code", "idle: other code on the host"},
    {"warm_up", "warm-up", "idle: compiling or loading"},
    {"queued", "between kernels", "idle: work already queued"},
    {"held_up", "held up", "idle: launched work did not start"},
    {"profiler", "profiler", "idle: the profiler's own work"},
    {"outside_steps", "outside steps", "idle: not in a profiled step"},
    {"unknown", "unknown", "idle: the host was not traced"},
});

constexpr bool IsIdle(Cause cause) { return cause >= Cause::kDataLoader; }
constexpr const CauseName& NameOf(Cause cause) { return kCauses[static_cast<std::size_t>(cause)]; }

inline constexpr auto kAllCauses = [] {
  std::array<Cause, kCauses.size()> all{};
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i] = static_cast<Cause>(i);
  }
  return all;
}();

template <typename T>
using ByCause = EnumArray<Cause, T, kCauses.size()>;

}  // namespace unidle::profile
