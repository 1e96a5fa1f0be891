#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <string_view>

namespace unidle {

// docs/ledger.md defines these. The free ones come first.
enum class Bucket : std::uint8_t {
  kDown,
  kNoDemand,
  kHeldBack,
  kStranded,
  kFragmented,
  kUnexplained,
  kIdle,
  kStalled,
  kUnderfilled,
  kWorking,
  kUnmeasured,
};
constexpr std::array<std::string_view, 11> kBucketNames = {"down",        "no_demand",   "held_back", "stranded",
                                                           "fragmented",  "unexplained", "idle",      "stalled",
                                                           "underfilled", "working",     "unmeasured"};

constexpr bool IsAllocated(Bucket bucket) { return bucket >= Bucket::kIdle; }

// The policy that kept a waiting job off GPUs that it fitted.
enum class HoldCause : std::uint8_t { kPartition, kReservation, kQuota, kQueueOrder, kUnknown };
constexpr std::array<std::string_view, 5> kHoldCauseNames = {"partition", "reservation", "quota", "queue_order",
                                                             "unknown"};

// An amount for each value of an enum.
template <typename Key, std::size_t kCount>
struct AmountsBy {
  std::array<double, kCount> values{};

  static constexpr std::array<Key, kCount> Keys() {
    std::array<Key, kCount> keys{};
    for (std::size_t i = 0; i < kCount; ++i) {
      keys[i] = static_cast<Key>(i);
    }
    return keys;
  }
  double& operator[](Key key) { return values[static_cast<std::size_t>(key)]; }
  double operator[](Key key) const { return values[static_cast<std::size_t>(key)]; }
  [[nodiscard]] double Sum() const { return std::accumulate(values.begin(), values.end(), 0.0); }
  void Add(const AmountsBy& other, double factor = 1) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kCount; ++i) {
      values[i] += other.values[i] * factor;
    }
  }
};

using Buckets = AmountsBy<Bucket, kBucketNames.size()>;
using HoldCauses = AmountsBy<HoldCause, kHoldCauseNames.size()>;

constexpr std::string_view NameOf(Bucket bucket) { return kBucketNames[static_cast<std::size_t>(bucket)]; }
constexpr std::string_view NameOf(HoldCause cause) { return kHoldCauseNames[static_cast<std::size_t>(cause)]; }

inline double KernelTime(const Buckets& buckets) { return buckets[Bucket::kUnderfilled] + buckets[Bucket::kWorking]; }
inline double Measured(const Buckets& buckets) {
  return buckets[Bucket::kIdle] + buckets[Bucket::kStalled] + KernelTime(buckets);
}
inline double Allocated(const Buckets& buckets) { return Measured(buckets) + buckets[Bucket::kUnmeasured]; }

}  // namespace unidle
