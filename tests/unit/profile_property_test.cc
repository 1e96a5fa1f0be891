// Seeded random timelines, checked against a count of every nanosecond.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "profile/collectives.h"
#include "profile/rank.h"

namespace unidle::profile {
namespace {

constexpr Nanos kLength = 400;

Timeline RandomTimeline(std::mt19937& random) {
  const auto below = [&](std::size_t count) { return static_cast<Nanos>(random() % count); };
  const auto time = [&](std::size_t longest) {
    const Nanos from = below(kLength - longest);
    return Interval{from, from + below(longest)};
  };
  Timeline timeline;
  const auto one_of = [&](std::initializer_list<const char*> names) {
    return timeline.names.Intern(names.begin()[below(names.size())]);
  };
  for (Nanos i = below(25); i >= 0; --i) {
    timeline.work.push_back({.time = time(40),
                             .name = one_of({"gemm", "ncclKernel"}),
                             .correlation = static_cast<std::uint32_t>(below(20)),
                             .device = static_cast<std::uint8_t>(below(2)),
                             .kind = static_cast<WorkKind>(std::max<Nanos>(0, below(7) - 3))});
  }
  timeline.threads.resize(static_cast<std::size_t>(below(4)));
  for (HostThread& thread : timeline.threads) {
    for (Nanos i = below(12); i > 0; --i) {
      thread.calls.push_back({time(30),
                              one_of({"cudaLaunchKernel", "cudaMemcpyAsync", "cudaStreamSynchronize", "cudaFree"}),
                              static_cast<std::uint32_t>(below(20))});
      thread.operators.push_back({time(60), one_of({"aten::mm", "c10d::allreduce_"})});
      thread.annotations.push_back(
          {time(150), one_of({"ProfilerStep#1", "ProfilerStep#2", "step", "data", "gloo:barrier", "torch.save"})});
    }
  }
  timeline.Order();
  return timeline;
}

// The cause that the GPU's work gives an instant; kUnknown where there is none.
Cause WorkAt(const Timeline& timeline, Nanos instant) {
  Cause cause = Cause::kUnknown;
  for (const GpuWork& work : timeline.work) {
    if (work.time.Contains(instant)) {
      const Cause kernel = timeline.names[work.name] == "gemm" ? Cause::kCompute : Cause::kUnsplit;
      const Cause copy = work.kind == WorkKind::kOnDevice ? Cause::kDeviceCopy : Cause::kHostCopy;
      cause = std::min(cause, work.kind == WorkKind::kKernel ? kernel : copy);
    }
  }
  return cause;
}

void ExpectCounted(const Timeline& timeline, const RankProfile& rank) {
  ByCause<Nanos> counted;
  for (Nanos instant = rank.span.from; instant < rank.span.to; ++instant) {
    ++counted[WorkAt(timeline, instant)];
  }
  ByCause<Nanos> grouped;
  for (const Cause cause : kAllCauses) {
    EXPECT_GE(rank.causes[cause], 0);
    const bool is_split = cause == Cause::kTransfer || cause == Cause::kPeerWait;
    grouped[IsIdle(cause) ? Cause::kUnknown : (is_split ? Cause::kUnsplit : cause)] += rank.causes[cause];
  }
  for (const Cause cause : kAllCauses) {
    EXPECT_EQ(grouped[cause], counted[cause]) << NameOf(cause).key;
  }
  EXPECT_EQ(rank.busy, rank.span.length() - counted[Cause::kUnknown]);
}

TEST(Profile, EveryInstantHasOneCause) {
  for (unsigned seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Notes notes;
    const Timeline first = RandomTimeline(random);
    const Timeline second = RandomTimeline(random);
    std::vector<RankProfile> ranks{ProfileRank(first, notes), ProfileRank(second, notes)};
    SplitCollectives(ranks);
    ExpectCounted(first, ranks[0]);
    ExpectCounted(second, ranks[1]);
  }
}

}  // namespace
}  // namespace unidle::profile
